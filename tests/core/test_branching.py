"""`worth_running` skips work on one CPU, and never branches where that would synchronise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec._core.engine.branching import worth_running

from kernel_checks import in_kernel


def lowered(function, *arguments, platforms=("cpu",)):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=platforms).as_text()


@pytest.mark.parametrize("needed", [False, True])
def test_one_flag_serves_a_batch_or_a_vector(needed):
    flags = np.array([False, needed, False])
    assert jax.jit(jax.vmap(worth_running))(flags).tolist() == [needed] * 3
    assert in_kernel(worth_running, flags).tolist() == [needed] * 3


@pytest.mark.parametrize("platforms", [("cuda",), ("tpu",), ("cpu", "cuda")], ids="+".join)
def test_accelerators_do_not_branch(platforms):
    assert "dense<true>" in lowered(worth_running, jnp.bool(False), platforms=platforms)


def test_accelerators_get_their_own_sine():
    env = jvec.make("Pendulum-v1")
    state = jvec.reset(env, 0, 4)
    assert "stablehlo.sine" not in lowered(jvec.observe, env, state)
    assert "stablehlo.sine" in lowered(jvec.observe, env, state, platforms=("cuda",))
