"""Importing what may not be there: an extra, a plugin, or a user's "module:name"."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from jvec._core.support.arguments import suggest


@contextlib.contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Keep another library's messages out of a command's output, which may be JSON."""
    original = sys.__stdout__
    vars(sys)["__stdout__"] = sys.stderr  # JaxMARL sets `sys.stdout` to this as it is imported
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        vars(sys)["__stdout__"] = original


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra of jvec installs it."""
    try:
        with printing_to_stderr():
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}, which could not be imported ({error}). "
            f'In a clone of jvec, install it with: pip install ".[{extra}]"',
            name=error.name,
        ) from error


def load_object(path: str) -> Any:
    """The class or function that "module:name" names."""
    module, _, name = path.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError(f'{path!r} should be "module:name", such as "walk:Walk" for walk.py')
    try:
        namespace = importlib.import_module(module)
    except (ImportError, SyntaxError) as error:
        raise ImportError(f"cannot import {module} for {path}: {error}") from error
    if not callable(found := getattr(namespace, name, None)):
        own = [x for x, value in vars(namespace).items() if callable(value) and x[0] != "_"]
        raise ValueError(f"{module} has no class or function {name!r}. {suggest(name, own)}")
    return found


@functools.cache
def plugins(group: str) -> dict[str, str]:
    """The "module:name" of each entry point that installed packages have in `group`, by name."""
    return {point.name: point.value for point in metadata.entry_points(group=group)}
