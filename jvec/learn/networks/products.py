"""Faster matmul and convolution on CPU. Other platforms use XLA's own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from jvec.typing import Shape

_NARROW = 5  # columns; at 8, one product is as fast as one for each


def multiply(vector: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    """`vector @ kernel`, as the `dot_general` of a dense layer under `vmap`."""
    on_cpu = _by_columns if kernel.shape[1] <= _NARROW else _whole
    return jax.lax.platform_dependent(vector, kernel, cpu=on_cpu, default=jnp.matmul)


def _by_columns(vector: Array, kernel: Array) -> Array:
    return jnp.stack([vector @ column for column in kernel.T])


@jax.custom_jvp
def _whole(vector: Array, kernel: Array) -> Array:
    return vector @ kernel


@_whole.defjvp
def _differentiate(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The kernel's gradient sums over the batch. XLA's fast product needs that axis to be last."""
    (vector, kernel), (d_vector, d_kernel) = primals, tangents
    return vector @ kernel, d_vector @ kernel + _batch_last.bind(vector) @ d_kernel


def _move_last(arrays: Any, axes: Any) -> tuple[Array, int]:
    """XLA would fold a bare transpose back into the product, but not one that is divided.

    It cannot see that the divisor is 1. `lax.optimization_barrier` is dropped before that pass.
    """
    moved = jnp.moveaxis(arrays[0], axes[0], -1)
    word = lax.bitcast_convert_type(moved, f"uint{8 * moved.dtype.itemsize}")
    return moved / ((word | 1) & 1).astype(moved.dtype), moved.ndim - 1


# The identity, which a `vmap` around it copies so that its own axis varies fastest.
_batch_last = core.Primitive("jvec_batch_last")
_batch_last.def_impl(lambda x: x)
_batch_last.def_abstract_eval(lambda x: x)
ad.deflinear2(_batch_last, lambda cotangent, _: [cotangent])
mlir.register_lowering(_batch_last, lambda _, x: [x])
batching.primitive_batchers[_batch_last] = _move_last


def convolve(images: Array, kernel: Array, strides: Shape, *others: Any, **options: Any) -> Array:
    """On CPU, a product of patches: XLA's gradient for the kernel is 50 times slower there."""

    def by_patches(images: Array, kernel: Array) -> Array:
        down, across = (images.shape[1 + axis] - kernel.shape[axis] + 1 for axis in (0, 1))
        patches = [
            images[:, top : top + down : strides[0], left : left + across : strides[1]]
            for top, left in np.ndindex(kernel.shape[:2])
        ]
        return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])

    def natively(images: Array, kernel: Array) -> Array:
        return jax.lax.conv_general_dilated(images, kernel, strides, *others, **options)

    return jax.lax.platform_dependent(images, kernel, cpu=by_patches, default=natively)
