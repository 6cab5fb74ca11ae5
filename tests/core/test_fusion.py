"""The hints for XLA's CPU backend change no value, do their work, and stay off other platforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import _fusion


def lowered(function, *arguments, platforms=("cpu",)):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=platforms).as_text()


@pytest.mark.usefixtures("x64")
def test_once_changes_no_value():
    floats = [0.0, -0.0, 1 / 3, -1e30, np.inf, np.nan]
    arrays = [np.array(floats, dtype) for dtype in (np.float32, np.float64)]
    arrays += [np.array([True, False]), np.array([1.5], np.float16)]
    for dtype in (np.uint8, np.int8, np.int32, np.uint32, np.int64):
        arrays.append(np.array([np.iinfo(dtype).min, 0, 7, np.iinfo(dtype).max], dtype))
    for got, expected in zip(jax.jit(_fusion.once)(arrays), arrays, strict=True):
        assert (got.dtype, got.tobytes()) == (expected.dtype, expected.tobytes())


def test_once_passes_derivatives_through():
    def cube(x):
        return _fusion.once(x * x) * x

    assert jax.jit(jax.vmap(jax.grad(jax.grad(cube))))(jnp.arange(3.0)).tolist() == [0, 6, 12]


def test_a_draw_with_many_readers_is_hashed_once():
    def count_rotations(readers):
        def read(key):
            draw = jvec.random.bits(key)
            return [draw + i for i in range(1, readers + 1)]

        keys = jax.random.split(jax.random.key(0), 64)
        return jax.jit(jax.vmap(read)).lower(keys).compile().as_text().count(" shift-left(")

    assert count_rotations(3) == count_rotations(1) > 0


@pytest.mark.parametrize("platforms", [("cuda",), ("tpu",), ("cpu", "cuda")], ids="+".join)
def test_accelerators_get_no_hint(platforms):
    def hinted(x, flag):
        return _fusion.once(x), jax.vmap(_fusion.batch_last)(x), _fusion.worth_running(flag)

    text = lowered(hinted, jnp.ones(4), False, platforms=platforms)
    assert "dense<true>" in text
    assert "divide" not in text


def test_accelerators_get_their_own_sine():
    env = jvec.make("Pendulum-v1")
    state = jvec.reset(env, 0, 4)
    assert "stablehlo.sine" not in lowered(jvec.observe, env, state)
    assert "stablehlo.sine" in lowered(jvec.observe, env, state, platforms=("cuda",))
