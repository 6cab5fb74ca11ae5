"""Running one world's function in a kernel and in XLA, over the same batch."""

import jax
import jax.numpy as jnp
import numpy as np

from jvec._core.engine.backends import one_world
from jvec._kernel import Kernel
from jvec._kernel.cpu import machine


def kernel_of(function, batch):
    arguments = one_world(batch, 1)
    return Kernel(lambda _, x, __: (None, function(*x)), "map", None, arguments)


def in_kernel(function, *batch):
    """The plain results are zeros, so nothing can pass by falling back to them."""

    @jax.jit
    def run(batch):
        kernel, shape = kernel_of(function, batch), jax.tree.leaves(batch)[0].shape[:1]
        zeros = jax.tree.map(lambda x: jnp.zeros(shape + x.shape, x.dtype), kernel.outputs)
        return kernel.instead_of(zeros, shape, None, batch)

    return run(batch)


def assert_agrees(function, *batch, ulps=0, atol=0.0):
    """Integers and flags are equal, and floats within `ulps` units in the last place."""
    got, expected = in_kernel(function, *batch), jax.jit(jax.vmap(function))(*batch)
    assert_close(got, expected, ulps, atol)


def assert_close(got, expected, ulps=0, atol=0.0):
    for (path, a), b in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(expected), strict=True):
        a, b, where = np.asarray(a), np.asarray(b), jax.tree_util.keystr(path)
        if a.dtype.kind == "f":
            rtol = ulps * np.finfo(a.dtype).eps
            np.testing.assert_allclose(a, b, rtol, atol, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where, strict=True)


def narrower(width):
    host = machine.host()
    if host.triple.startswith("x86"):
        return host._replace(cpu="haswell", features="", width=width)  # AVX2, and nothing newer
    return host._replace(width=width)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.tiny, 1e-20, 0.1, np.nextafter(dtype.type(0.5), 0), 0.5, 1, 1.5, 2.5, 3]
        sizes += [88.5, 127.5, 128, 255, 256, 65536, 2**23 + 1, 2**31, 2**32, 2**63, 2**64]
        sizes += [info.max, np.inf]
        return np.array([*sizes, *(-dtype.type(size) for size in sizes), np.nan], dtype)
    info, bits = np.iinfo(dtype), 8 * dtype.itemsize
    near = [0, 1, 2, 3, 7, bits - 1, bits, bits + 1, 100, info.max // 2 + 1, info.max - 1, info.max]
    negative = [-1, -2, -7, -bits, info.min + 1, info.min] * (dtype.kind == "i")
    return np.array(near + negative, dtype)
