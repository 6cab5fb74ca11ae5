"""`worth_running` skips work on one CPU, and never branches where that would synchronise."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec._core.engine.branching import worth_running
from jvec.extend import draw_once

from helpers import assert_same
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


def test_a_draw_that_is_made_once_is_the_same_draw_and_is_hashed_once():
    def draw(key):
        return jvec.random.bits(key, (64, 3))

    def read_twice(draw):
        return lambda key: (lambda bits: (bits // 3, bits.sum(1)))(draw(key))

    once, keys = functools.partial(draw_once, draw), jax.random.split(jax.random.key(0), 2)
    assert_same(jax.vmap(read_twice(once))(keys), jax.vmap(read_twice(draw))(keys), 0)
    mesh, spec = jax.sharding.Mesh(jax.devices()[:2], "keys"), jax.sharding.PartitionSpec("keys")
    on_each = jax.shard_map(jax.vmap(once), mesh=mesh, in_specs=spec, out_specs=spec)
    assert_same(jax.jit(on_each)(keys), jax.vmap(draw)(keys), 0)
    program = jax.jit(read_twice(once)).lower(keys[0]).compile().as_text()
    assert 20 <= program.count(" xor(") < 40  # a hash has twenty rounds
