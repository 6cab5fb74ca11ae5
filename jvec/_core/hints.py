"""Telling a kernel what it may assume. XLA sees an ordinary `jit`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from jvec._kernel import SPARSE

_Function = TypeVar("_Function", bound=Callable[..., Any])


def sparse(function: _Function, **options: Any) -> _Function:
    """`jit` a function whose dense arrays hold many zeros that are known when it is compiled.

    A kernel writes its arrays out as scalars, and drops every product with such a zero. So a NaN
    may vanish there, and the caller must look for one itself.
    """

    @functools.wraps(function)
    def marked(*arguments: Any) -> Any:
        return function(*arguments)

    marked.__name__ = SPARSE + function.__name__
    return cast(_Function, jax.jit(marked, **options))
