"""Other libraries' environments by id: a package's name, a slash, and its own id."""

import dataclasses
import importlib
from typing import Any

from jvec import Env
from jvec.extend import printing_to_stderr

_TAKE_MAX_STEPS = "jaxmarl", "xminigrid"  # in their own constructors


def _adapter(package: str) -> Any:
    return importlib.import_module(f"jvec.interop._from_{package}")


def ids(package: str) -> list[str]:
    return sorted(f"{package}/{name}" for name in _adapter(package).native_ids())


def make(id: str, /, **options: Any) -> Env:
    """Options go to the library's constructor, unless they are parameters of the adapter."""
    package, _, name = id.partition("/")
    adapt = getattr(_adapter(package), f"from_{package}")
    parameters = set() if package in _TAKE_MAX_STEPS else {"max_steps"}
    with printing_to_stderr():
        if options and package in ("craftax", "gymnax"):
            parameters |= {field.name for field in dataclasses.fields(adapt(name).params)}
        later = {option: options.pop(option) for option in parameters & options.keys()}
        env: Env = adapt(name, **options).replace(**later)
    return env
