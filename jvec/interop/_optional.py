"""Importing a neighbour that may not be installed."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra of jvec installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this adapter needs {module}, which could not be imported ({error}). "
            f'In a clone of jvec, install it with: pip install ".[{extra}]"',
            name=error.name,
        ) from error
