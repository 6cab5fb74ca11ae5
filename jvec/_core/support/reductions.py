"""Reducing a short axis in a form that fuses with the arithmetic around it."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

_SHORT = 8  # elements


def reduce_last(ufunc: Any, x: Array) -> Array:
    """Reduce the last axis with a binary `ufunc`, such as `jnp.add` or `jnp.maximum`.

    A short axis is written out element by element, as a GPU launches each reduction on its own.
    """
    if 0 < x.shape[-1] <= _SHORT:
        return functools.reduce(ufunc, jnp.unstack(x, axis=-1))
    result: Array = ufunc.reduce(x, -1)
    return result
