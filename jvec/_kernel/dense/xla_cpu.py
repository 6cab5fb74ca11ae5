"""A layer's product in the forms that XLA runs fastest on a CPU, for where no kernel runs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_NARROW = 5  # columns; at 8, one product is as fast as one for each


def multiply(x: Array, kernel: Array) -> Array:
    """`x @ kernel`, in float32."""
    if kernel.shape[1] <= _NARROW:
        return jnp.stack([x @ column for column in kernel.T], -1)
    return _whole(x, kernel)


@jax.custom_jvp
def _whole(x: Array, kernel: Array) -> Array:
    return x @ kernel


@_whole.defjvp
def _differentiate(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The kernel's gradient sums over the rows. XLA's fast product needs those axes to be last.

    XLA would fold a bare transpose back into the product, but not one that is divided. It cannot
    see that the divisor is 1. `lax.optimization_barrier` is dropped before that pass.
    """
    (x, kernel), (d_x, d_kernel) = primals, tangents
    moved = jnp.moveaxis(x, -1, 0)
    moved /= ((lax.bitcast_convert_type(moved, jnp.uint32) | 1) & 1).astype(x.dtype)
    return x @ kernel, d_x @ kernel + jnp.tensordot(moved, d_kernel, (0, 0))
