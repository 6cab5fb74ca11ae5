"""Telling a kernel what it may assume. XLA sees an ordinary `jit`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from jvec._kernel import SPARSE, is_lowering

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


def zeros_are_free() -> jax.Array:
    """Return a boolean constant that is true in a kernel, and false under XLA.

    Use it in a `sparse` function to select between two ways of computing the same sum.
    """
    result: jax.Array = _zeros_are_free.bind()
    return result


_zeros_are_free = core.Primitive("jvec_zeros_are_free")
_zeros_are_free.def_impl(lambda: np.False_)
_zeros_are_free.def_abstract_eval(lambda: jax.core.ShapedArray((), bool))
mlir.register_lowering(
    _zeros_are_free, lambda _: [mlir.ir_constant(np.array(is_lowering()))], cacheable=False
)
