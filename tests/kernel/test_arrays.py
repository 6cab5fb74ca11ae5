"""Indexing, reductions, control flow and random draws against XLA, unrolled and in loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import random_programs
from jax import lax

import jvec

from kernel_checks import assert_agrees, assert_close, in_kernel

WORLDS = 45  # two whole vectors and a part, at the widest
SIZES = pytest.mark.parametrize("shape", [(3, 4), (19, 23)], ids=["unrolled", "looped"])
DTYPES = pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])


def grids(shape, dtype="float32", seed=0):
    """Small integers, with ties, whose sums are exact."""
    return np.random.default_rng(seed).integers(-3, 4, (WORLDS, *shape)).astype(dtype)


def wild_indices(size, *shape, seed=1):
    """In range, just out of it, and as far out as they can be."""
    pool = [*range(-size - 2, size + 2), *range(size), -(2**31), 2**31 - 1, 2**30, -(2**30)]
    return np.random.default_rng(seed).choice(pool, (WORLDS, *shape)).astype(np.int32)


@SIZES
@DTYPES
def test_reads_at_any_index(shape, dtype):
    table = grids(shape, dtype, seed=5)[0]

    def read(x, i, many):
        return {
            "element": x[i[0], i[1]],
            "row": x[i[0]],
            "columns": x[:, many],
            "fill": x.at[many, many[::-1]].get(mode="fill"),
            "window": lax.dynamic_slice(x, i, (2, 3)),
            "along": jnp.take_along_axis(x, jnp.resize(many, (len(x), 1)), 1, mode="clip"),
            "constant": jnp.asarray(table)[i[0], many],
            "narrow": x[i[0].astype(jnp.int8), i[1].astype(jnp.uint8)],
            "unsigned": lax.dynamic_index_in_dim(x, i[0].astype(jnp.uint32)),
            "roll": jnp.roll(x, i[0] % 50, 1),
        }

    assert_agrees(read, grids(shape, dtype), wild_indices(shape[0], 2), wild_indices(shape[0], 5))


@SIZES
@DTYPES
def test_writes_at_any_index(shape, dtype):
    def write(x, new, i, many):
        return {
            "element": x.at[i[0], i[1]].set(new[0, 0]),
            "row": x.at[i[0]].set(new[1]),
            "column": x.at[:, i[1]].max(new[:, 0]),
            "repeats": jnp.int8(x).at[many, many[::-1]].add(jnp.int8(new[0, 0])),
            "clip": x.at[many[0]].min(new[0], mode="clip"),
            "known": jnp.int8(x).at[np.array([0, 2, 0, 99])].multiply(jnp.int8(new[0])),
            "window": lax.dynamic_update_slice(x, new[:2, :3], i),
            "each row": jax.vmap(lambda row, j: row.at[j].set(row[0]))(x, jnp.resize(many, len(x))),
        }

    x, new = grids(shape, dtype), grids(shape, dtype, seed=2)
    assert_agrees(write, x, new, wild_indices(shape[0], 2), wild_indices(shape[0], 5))


@SIZES
def test_rearrangements(shape):
    def move(x):
        return [
            x.T[::-1, 1::2],
            jnp.concatenate([x, 2 * x, np.ones(shape, np.float32)], 1),
            lax.pad(x, x[0, 0], [(1, -1, 2), (-2, 3, 0)]),
            jnp.broadcast_to(x[:, None], (shape[0], 2, shape[1])) + np.arange(2)[:, None],
            jnp.tril(x),
            jnp.full(200, x[1, 2]),
            x[:0],
            x[:0].sum(0),
            lax.optimization_barrier(x),
            x,
        ]

    assert_agrees(move, grids(shape))


@SIZES
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_reductions(shape, dtype):
    def reduce(x):
        functions = jnp.sum, jnp.argmax, jnp.argmin, jnp.any, jnp.all
        results = {f"{f.__name__} {a}": f(x, a) for f in functions for a in (None, 0, 1)}
        return results | {
            "product": jnp.clip(x, -1, 1).prod(0),
            "cumsum": jnp.cumsum(x, 1),
            "cummax": lax.cummax(x, 0, reverse=True),
            "pool": lax.reduce_window(x, x.dtype.type(0), lax.add, (2, 3), (1, 2), "SAME"),
            "matrix": x @ x.T,
            "batched": jnp.einsum("ab,ab->a", x, x),
            "flags": (x > 2).T @ (x < -2),
        }

    x = grids(shape, dtype)
    if dtype == "float32":
        x[::3, 1, 2], x[::5, 0, 1], x[::4, 2, 0] = np.nan, np.nan, np.inf
    assert_agrees(reduce, x)
    # On large arrays, XLA's own maximum loses NaN.
    extremes = in_kernel(lambda x: (x.max(), x.min(0)), x)
    assert_close(extremes, (x.max((1, 2)), x.min(1)))


@pytest.mark.parametrize("length", [1, 5, 8, 53])
def test_sorts_are_stable(length):
    def sort(x):
        return jnp.sort(x), jnp.argsort(x), jnp.argsort(x, 0, descending=True), lax.top_k(x[0], 1)

    x = grids((2, length))
    x[1::4, 1, -1], x[::3, 1, 0] = np.nan, -0.0
    assert_agrees(sort, x)


@SIZES
def test_control_flow(shape):
    def flow(x, n):
        def halve(carry):
            n, a, b, steps = carry
            n = lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
            inner = lax.fori_loop(0, n % 3, lambda i, total: total + a[0, i], b[0, 0])
            return n, b, a.at[0, 0].set(inner % 5), steps + 1

        def visit(total, row):
            return jnp.sort(total + row)[::-1], total.sum()

        branches = [lambda: x * 2, lambda: jnp.cumsum(x, 0), lambda: x[::-1] + x.sum()]
        return {
            "while": lax.while_loop(lambda c: c[0] > 1, halve, (n, x, -x, 0)),
            "scan": lax.scan(visit, x[0], x, reverse=True),
            "long": lax.scan(lambda c, _: (c + n, c % 7), 0, length=400),
            "switch": lax.switch(n - 5, branches),
            "rare": lax.cond(n == 44, lambda: jnp.tanh(x).sum(1) > 0, lambda: x[:, 0] > 0),
        }

    assert_agrees(flow, grids(shape), np.arange(WORLDS, dtype=np.int32))


def test_control_flow_inside_a_scatter():
    def collatz(n):
        """It never ends from 0, which is what the elements that are not written hold."""

        def step(carry):
            n, steps = carry
            return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

        return lax.while_loop(lambda carry: carry[0] != 1, step, (n, 0))[1]

    def write(n, i):
        x = jnp.zeros(30, jnp.int32).at[i].set(n)
        ways = [lambda x: x + 100, jnp.negative, lambda x: (x + jnp.arange(3)).sum()]
        return x.at[i].apply(collatz), x.at[2:].apply(lambda x: lax.switch(x % 3, ways, x))

    n, i = np.int32([6, 7, 27, 1, 5]), np.int32([0, 29, 7, 3, 30])
    steps, switched = map(np.asarray, in_kernel(write, n, i))
    np.testing.assert_array_equal(steps, np.eye(31, 30)[i] * np.c_[[8, 16, 111, 0, 0]])
    expected = np.tile([0, 0] + [100] * 28, (5, 1))
    expected[range(4), i[:4]] = 6, -7, 127, -1
    np.testing.assert_array_equal(switched, expected)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (random_programs.greater, np.maximum),
        (random_programs.gcd, np.gcd),
        (random_programs.xor_three_ways, np.bitwise_xor),
    ],
)
def test_control_flow_inside_a_reduction(function, reference):
    def reduce(x):
        pairs = lax.reduce_window(x[0], np.uint32(0), function, (2,), (1,), "VALID")
        return pairs, [lax.reduce(x, np.uint32(0), function, (axis,)) for axis in (0, 1)]

    x = 6 * (grids((2, 19), "uint32") + 3)
    expected = reference(x[:, 0, 1:], x[:, 0, :-1]), [reference.reduce(x, axis) for axis in (1, 2)]
    assert_close(in_kernel(reduce, x), expected)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_convolutions(dtype):
    def convolve(x, weights):
        layout = "NHWC", "HWIO", "NCWH"
        padding, strides, spacings, dilations = [(2, 0), (-1, 3)], (2, 1), (1, 2), (1, 3)
        return (
            lax.conv_general_dilated(x, weights, strides, padding, spacings, dilations, layout),
            lax.conv(x, weights.T[:, :, :2].repeat(3, 1)[:, :5], (1, 1), "SAME"),
        )

    assert_agrees(convolve, grids((2, 5, 6, 2), dtype), grids((3, 2, 2, 3), dtype, 1))


def test_long_sums_are_within_a_few_units_of_the_truth():
    def sums(x):
        table = x.reshape(-1, 2)
        return x.sum(), x @ x, x.cumsum(), table.mean(0), table.T @ table, x[::-1].cumsum()

    x = np.float32([np.full(10_000, 0.1), np.random.default_rng(0).random(10_000)])
    truth = jax.tree.map(lambda *rows: np.float32(rows), *map(sums, x.astype(float)))
    assert_close(in_kernel(sums, x), truth, ulps=4)


def keys():
    return jax.random.split(jax.random.key(0), WORLDS)


@pytest.mark.parametrize("module", [jax.random, jvec.random], ids=["jax", "jvec"])
def test_draws_are_the_same_bits(module):
    def draw(key):
        return {
            "bits": module.bits(key, (40,)),
            "split": jax.random.key_data(module.split(module.fold_in(key, 3), 3)),
            "uniform": module.uniform(key, (3,), minval=-0.05, maxval=0.7),
            "uniform's bits": lax.bitcast_convert_type(module.uniform(key, (3,)), jnp.uint32),
            "randint": module.randint(key, (2,), -5, 1000),
            "bernoulli": module.bernoulli(key, 0.3, (30,)),
            "categorical": module.categorical(key, jnp.array([0.0, 1.0, -jnp.inf, 0.5])),
            "box": jvec.Box(-2, 3, (4,)).sample(key),
            "permutation": jax.random.permutation(key, 9),
            "choice": jax.random.choice(key, 6, (2,), replace=False),
            "choice with replacement": jax.random.choice(key, 6, (2,)),
        }

    got, expected = in_kernel(draw, keys()), jax.jit(jax.vmap(draw))(keys())
    for name in got:
        # Unoptimised, XLA does not fuse a product with a sum.
        is_rounded = (
            jax.config.read("jax_disable_most_optimizations") and got[name].dtype.kind == "f"
        )
        np.testing.assert_allclose(got[name], expected[name], 0, 3e-7 * is_rounded, err_msg=name)


def test_weighted_choices_sum_their_weights_as_xla_does():
    def draw(key, weights):
        return jax.random.choice(key, 1000, (100,), p=weights), weights.cumsum()

    assert_agrees(draw, keys(), np.random.default_rng(0).random((WORLDS, 1000), np.float32))


def test_continuous_draws_agree_to_rounding():
    def draw(key):
        names = "normal", "exponential", "gumbel", "laplace"
        draws = {name: getattr(jax.random, name)(key, (3,)) for name in names}
        return draws | {"gamma": jax.random.gamma(key, 2.5), "count": jax.random.poisson(key, 3.0)}

    assert_agrees(draw, keys(), ulps=16, atol=1e-6)
