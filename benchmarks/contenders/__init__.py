"""The same work, written for each library. A module imports only what its environment holds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Work(NamedTuple):
    run: Callable[[], Sequence[Any]]
    """Do the work to the end, and return the arrays kept."""
    compile: Callable[[], None] = lambda: None
    """Trace, lower and compile from nothing."""
    close: Callable[[], None] = lambda: None
    program: tuple[Any, ...] = ()
    """A JAX function and its arguments, to compile for another device."""
