"""Functions that are marked `sparse`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jvec._core.engine.hints import sparse
from jvec._kernel.schedule import schedule, work

from kernel_checks import assert_agrees, in_kernel, kernel_of


@pytest.mark.parametrize("seed", range(3))
def test_products_with_mostly_zeros_equal_xlas(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.choice(np.float32([0, 0, 0, -0.0, 1, -1, 0.3]), (2, 30, 30))

    @sparse
    def function(x):
        y = jax.lax.fori_loop(0, 3, lambda _, y: jnp.tanh(a @ y - (b * y).sum(1)), x)
        matrix = (a * y).T @ (b * x)
        return jnp.where(x > 0, matrix, -(0 * matrix)) / (2 + y), -jnp.negative(x) - 0 * y, a[0] - x

    assert_agrees(function, rng.normal(size=(21, 30)).astype(np.float32), ulps=100, atol=1e-4)


def test_zeros_cost_nothing_inside_and_hide_no_nan_outside():
    def function(x):
        return (np.eye(40, dtype=np.float32) * 3 * x).sum(1)

    x = np.where(np.eye(40)[:2], np.nan, 1).astype(np.float32)
    assert np.isnan(in_kernel(function, x)).all()
    np.testing.assert_array_equal(in_kernel(sparse(function), x), 3 * x)
    scalars = kernel_of(sparse(function), (x,)).program.scalars
    assert work(schedule(scalars, scalars.outputs, {}, []).body) < 5 * 40  # not 40 * 40
