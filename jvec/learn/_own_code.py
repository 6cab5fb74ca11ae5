"""The user's own code, named as "module:name". A stored name never imports anything unasked."""

import importlib
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jvec import Env
from jvec.extend import Captured, is_key, load_object
from jvec.typing import PyTree

_ALLOWED: set[str] = set()


class NeedsCode(Exception):
    """Raised when a stored run names a user's class or function that cannot be loaded as it is."""

    def __init__(self, name: str, module: str | None = None) -> None:
        super().__init__(name)
        self.module = module  # to import, if that would do


def allow(module: str) -> None:
    """Import a module that the user named, and let stored runs use what it defines."""
    importlib.import_module(module)
    _ALLOWED.add(module)


def load_named(path: str) -> Any:
    """Load a "module:name" that the user gave, and let stored runs use that module."""
    found = load_object(path)
    _ALLOWED.add(path.partition(":")[0])
    return found


def load_stored(path: str) -> Any:
    """Load a "module:name" that was read from a file, or raise `NeedsCode`.

    The object must be defined in an allowed package, and not merely imported into it.
    """
    module, _, name = path.partition(":")
    if not any(f"{module}.".startswith(f"{allowed}.") for allowed in _ALLOWED):
        raise NeedsCode(name, module)
    found = load_object(path)
    if _package(getattr(found, "__module__", None) or "") != _package(module):
        raise NeedsCode(path)
    return found


def path_of(code: Any) -> str | None:
    """The "module:name" of a class or function of the user's. A local one has none."""
    module, name = getattr(code, "__module__", None) or "", getattr(code, "__qualname__", "")
    if _package(module) == "jvec" or getattr(sys.modules.get(module), name, None) is not code:
        return None
    if module == "__main__":
        module = Path(getattr(sys.modules[module], "__file__", "")).stem
    return f"{module}:{name}" if module else None


def _package(module: str) -> str:
    return module.partition(".")[0]


class Source(NamedTuple):
    """The call that made an environment. It can make one again whose parts have no names."""

    id: str
    options: Mapping[str, Any]


_SOURCES: dict[Hashable, Source] = {}


def remember(env: Env, source: Source) -> None:
    if _SOURCES.setdefault(identity := _identity(env), source).id != source.id:
        _SOURCES[identity] = source


def source_of(env: Env) -> Source | None:
    """Return the id and options that `env` was made from, or None if they were not recorded."""
    return _SOURCES.get(_identity(env)) if _SOURCES else None


def structure_key(tree: PyTree) -> Hashable:
    """A tree's structure, as a key that is quick to look up.

    A structure's own hash leaves out the static fields, so those of one class would all collide.
    """
    structure = jax.tree.structure(tree)
    return structure, str(structure)


def _identity(env: Env) -> Hashable:
    """Equal for copies. Its structure holds the functions among the static fields."""

    def is_captured(node: Any) -> bool:  # what its functions read is no part of how it was made
        return isinstance(node, Captured)

    env = jax.tree.map(lambda x: Captured() if is_captured(x) else x, env, is_leaf=is_captured)
    plain = (jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(env))
    return structure_key(env), *(hash(np.asarray(x).tobytes()) for x in plain)
