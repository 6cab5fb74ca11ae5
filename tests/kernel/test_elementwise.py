"""Each elementwise operation against XLA, on the values where processors and XLA differ."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from kernel_checks import assert_agrees, assert_close, edge_values, in_kernel

pytestmark = pytest.mark.usefixtures("x64")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def exact_operations(x, y):
    kind = x.dtype.kind
    names = ["eq", "ne", "lt", "le", "gt", "ge", "max", "min"]
    names += ["add", "sub", "mul", "div", "rem"] * (kind != "b")
    names += ["bitwise_and", "bitwise_or", "bitwise_xor"] * (kind != "f")
    names += ["shift_left", "shift_right_logical", "shift_right_arithmetic"] * (kind in "iu")
    results = {name: getattr(lax, name)(x, y) for name in names}
    names = ["neg", "sign"] * (kind != "b") + ["abs"] * (kind in "if")
    names += ["bitwise_not"] * (kind != "f") + ["population_count", "clz"] * (kind in "iu")
    names += ["floor", "ceil", "round", "is_finite", "sqrt"] * (kind == "f")
    results |= {name: getattr(lax, name)(x) for name in names}
    results |= {f"to {dtype}": x.astype(dtype) for dtype in DTYPES}
    if kind == "f":
        results |= {"rint": jnp.rint(x), "nextafter": jnp.nextafter(x.clip(1, 9), y)}
        results |= {"copysign": jnp.copysign(x, y), "clamp": lax.clamp(y, x, x.dtype.type(2))}
        results["sign of max"] = jnp.signbit(jnp.nan_to_num(lax.max(x, y)))
    if kind in "iu":
        results |= {"floor_divide": x // y, "mod": x % y, "by 7": x // 7, "cube": x**3}
        results["bytes"] = lax.bitcast_convert_type(x, jnp.uint8)
        results["from bytes"] = lax.bitcast_convert_type(results["bytes"] + 1, x.dtype)
    return results


def pairs(dtype):
    values = edge_values(dtype)
    return np.array(list(itertools.product(values, values)), dtype).T


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalars(dtype):
    assert_agrees(exact_operations, *pairs(dtype))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", *FLOATS])
def test_arrays_long_enough_for_loops(dtype):
    assert_agrees(exact_operations, *(np.resize(x, (-(-len(x) // 37), 37)) for x in pairs(dtype)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32", "int64"])
def test_constants_fold_as_they_would_run(dtype):
    x, y = pairs(dtype)
    folded = in_kernel(lambda _: exact_operations(jnp.asarray(x), jnp.asarray(y)), np.zeros(1))
    assert_close(jax.tree.map(lambda a: a[0], folded), jax.jit(exact_operations)(x, y))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32"])
def test_identities_with_one_constant(dtype):
    values = edge_values(dtype)
    constants = [np.array(c).astype(dtype) for c in (0, 1, -1, 8 * values.itemsize)]

    def with_constants(x):
        both_ways = [(x, jnp.asarray(c))[::way] for c in constants for way in (1, -1)]
        # XLA miscounts the leading zeros of a negative constant.
        return [exact_operations(*pair) | {"clz": None} for pair in both_ways]

    assert_agrees(with_constants, values)


def test_a_nan_survives_zero():
    def products(x):
        return 0 * x, x * 0 + 1, jnp.zeros(3) @ jnp.full(3, x), x - x, jnp.maximum(x, jnp.inf)

    assert np.isnan(in_kernel(products, np.full(3, np.nan, np.float32))).all()


def test_a_product_with_two_readers_is_rounded_once():
    def fraction(x):
        scaled = x * 10
        return scaled - jnp.floor(scaled)

    tenths = np.arange(1000, dtype=np.float32) / 10
    assert in_kernel(fraction, tenths).min() == 0


def test_equal_products_cancel():
    def differences(x, same):
        """Each product is written out anew, so it has one reader."""
        return [
            jnp.sqrt(x * x - x * x),
            jnp.sqrt(x * x - same * same),
            jnp.sqrt(jnp.maximum(x * x, -1) - x * x),
            x * x + jax.jit(lambda x: -(x * x))(x),
            jnp.minimum(x * 10 - jnp.floor(x * 10), 0),
        ]

    tenths = np.arange(990, dtype=np.float32) / 10
    for x in (tenths, tenths.reshape(-1, 30)):
        np.testing.assert_array_equal(in_kernel(differences, x, x), 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeros_have_the_signs_that_xla_gives(dtype):
    def functions(x):
        names = "sin", "tan", "tanh", "expm1", "log1p", "sinh", "arcsinh", "arctanh", "cbrt", "sqrt"
        results = {name: getattr(jnp, name)(x) for name in names} | {"elu": jax.nn.elu(x)}
        results |= {"from zero": 0 - 2 * x, "some zeros": (x + jnp.arange(2, dtype=dtype))[0]}
        for length in (1, 3, 200):
            zeros, ones = lax.optimization_barrier((jnp.full(length, x), jnp.full(length, x + 1)))
            results[f"sums of {length}"] = zeros @ ones, zeros.sum(), zeros.cumsum()
        return jax.tree.map(jnp.signbit, results)

    assert_agrees(functions, np.array([0.0, -0.0], dtype))


def test_division_by_a_constant_floors_as_in_xla():
    assert_agrees(lambda x: jnp.floor(x / 0.1).astype(int), np.arange(999, dtype=np.float32) / 10)


def test_denormals_are_zero_on_every_thread():
    tiny = np.full(400_000, np.finfo(np.float32).tiny / 4, np.float32)
    assert_agrees(lambda x: (x > 0, x * 2**20, jnp.exp(x - 100)), tiny)
    assert tiny[0] * np.float32(2**20) > 0  # and the caller's own arithmetic is as it was


FUNCTIONS = ["exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "cbrt"]


def test_elementary_functions_are_within_four_units_of_the_truth():
    rng = np.random.default_rng(0)
    wide = rng.choice([-1, 1], 40_000) * 10 ** rng.uniform(-12, 9, 40_000)
    quarter_turns = np.arange(2000) * np.pi / 2
    x = np.concatenate([wide, rng.uniform(-4, 4, 40_000), quarter_turns, edge_values("float32")])
    x = x.astype(np.float32)
    got = in_kernel(lambda x: {name: getattr(jnp, name)(x) for name in FUNCTIONS}, x)
    with np.errstate(all="ignore"):
        truth = {name: getattr(np, name)(x.astype(float)).astype(x.dtype) for name in FUNCTIONS}
    assert_close(got, truth, ulps=4, atol=np.finfo(np.float32).tiny)


@pytest.mark.parametrize("dtype", FLOATS)
def test_compound_functions(dtype):
    def functions(x, y):
        special = jax.scipy.special
        results = {name: getattr(jnp, name)(x) for name in ["arcsin", "arccos", "arctan", "sinh"]}
        results |= {name: getattr(jax.nn, name)(x) for name in ["sigmoid", "softplus", "elu"]}
        results |= {name: getattr(special, name)(x) for name in ["erf", "erfinv"]}
        results |= {name: getattr(jnp, name)(x, y) for name in ["arctan2", "power", "hypot", "mod"]}
        return results | {"rsqrt": lax.rsqrt(x), "log2": jnp.log2(x)}

    values = np.array([0, 1e-3, 0.3, 0.9, 1, 2.5, 30, np.inf, np.nan], dtype)
    x, y = np.array(list(itertools.product([*values, *-values], repeat=2))).T
    assert_agrees(functions, x, y, ulps=16)
