"""16-bit floats, against NumPy's rounding and XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernel_checks import edge_values, in_kernel

pytestmark = pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])


def assert_equal(got, expected):
    assert got.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.float32(got), np.float32(expected))


def test_every_value_widens_and_every_tie_rounds_as_in_numpy(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = wide[:-1] / 2 + wide[1:] / 2
        near = [np.nextafter(ties, np.float32(towards)) for towards in (-np.inf, np.inf)]
        given = np.concatenate([wide, ties, *near, edge_values("float32"), np.float32([65520])])
        expected = given.astype(dtype)
    assert_equal(in_kernel(lambda x: x.astype("float32"), every), wide)
    assert_equal(in_kernel(lambda x: x.astype(dtype), given), expected)


def test_each_operation_is_rounded(dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 45, 30)).astype(dtype)
    short, long = np.array([0.1, -np.inf, 3], dtype), np.arange(300).astype(dtype) / dtype(7)

    def function(x, y):
        return [x * y - x / y, x[:3] + short, x[0] * long, x.max(), x[::-1] * dtype(0.1)]

    got = in_kernel(function, x, y)
    for world in range(45):
        for a, b in zip(got, function(x[world], y[world]), strict=True):
            assert_equal(a[world], b)


def test_draws_are_the_same_bits(dtype):
    def draw(seed):
        return jax.random.uniform(jax.random.key(seed), 30, dtype)

    assert_equal(in_kernel(draw, np.arange(45)), jax.vmap(draw)(np.arange(45)))
