"""Devices and chunks never change a result."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jvec
from jvec._core.engine.devices import count_cores

from helpers import Counter, Squad, Walk, assert_same, constant, count_compiles, play

pytestmark = pytest.mark.slow

CPUS = jax.devices("cpu")
WALK = Walk(fence=1.5)
COLLECTIVES = re.compile("all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")
AXIS_TYPES = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


class Recurrent(jvec.Policy):
    weights: jax.Array

    def act(self, key, obs, memory):
        memory = jnp.tanh(self.weights @ (obs["position"] + memory))
        return memory + jvec.random.uniform(key, 3), memory, (memory.sum(), 1)


POLICY, MEMORY = Recurrent(np.eye(3, dtype=np.float32)[::-1]), np.zeros(3, np.float32)
SETUPS = {"walk": (WALK, POLICY), "squad": (Squad(), jvec.random_policy(Squad()))}


def mesh_of(shape, axis_type):
    return jax.make_mesh(
        shape, ("a", "b")[: len(shape)], (axis_type,) * len(shape), devices=CPUS[: np.prod(shape)]
    )


def keys_of(count):
    return jax.random.split(jax.random.key(0), count)


def expected_of(count):
    return jvec.rollout(WALK, POLICY, jvec.reset(WALK, 0, count, memory=MEMORY), 7)


@settings(max_examples=8)
@given(
    st.sampled_from(list(SETUPS)),
    st.lists(st.integers(1, 6), max_size=2).map(tuple),
    st.none() | st.integers(1, 8),
    st.none() | st.integers(1, 7),
)
@example("walk", (17,), 6, None)
@example("squad", (4,), 6, None)
@example("squad", (4, 32), 6, 5)
@example("walk", (17,), None, 5)
@example("walk", (2, 3), None, 1)
@example("walk", (), 2, 1)
@example("walk", (261,), 2, 67)
@pytest.mark.slow
def test_every_combination_gives_the_single_device_rollout(setup, batch_shape, devices, chunk_size):
    env, policy = SETUPS[setup]
    state = jvec.reset(env, 0, batch_shape, memory=MEMORY)
    options = {"devices": devices and CPUS[:devices], "chunk_size": chunk_size}
    assert_same(jvec.rollout(env, policy, state, 6, **options), jvec.rollout(env, policy, state, 6))


def test_a_large_odd_batch_equals_the_same_worlds_in_an_even_one():
    keys = keys_of(132)
    odd, even = (play(WALK, 7, policy=POLICY, key=k, memory=MEMORY) for k in (keys[:131], keys))
    assert_same(odd, jax.tree.map(lambda x: np.asarray(x)[:, :131], even))


@pytest.mark.parametrize(
    ("batch_shape", "devices", "chunk_size"),
    [
        ((12,), CPUS[:6], None),
        ((4, 32), CPUS, 3),
        ((2, 3), CPUS[2:], None),
        ((8,), mesh_of((2, 2), AxisType.Auto), None),
        ((2, 6), mesh_of((2, 3), AxisType.Explicit), None),
    ],
)
def test_an_even_batch_stays_sharded_without_collectives(batch_shape, devices, chunk_size):
    def run(state):
        return jvec.rollout(WALK, POLICY, state, 7, devices=devices, chunk_size=chunk_size)

    state, traj = run(jvec.reset(WALK, 0, batch_shape, memory=MEMORY))
    assert_same((state, traj), expected_of(batch_shape))
    count = len(devices) if isinstance(devices, list) else devices.size
    for leaf in jax.tree.leaves((state, traj)):
        assert [shard.data.size for shard in leaf.addressable_shards] == [leaf.size / count] * count
    compiles = count_compiles()
    run(state)
    assert compiles == []
    assert not COLLECTIVES.search(jax.jit(run).lower(state).compile().as_text())


@pytest.mark.parametrize("devices", [CPUS[:6], mesh_of((2, 3), AxisType.Explicit)], ids=type)
def test_an_uneven_batch_compiles_once_and_shows_no_padding(devices):
    state = jvec.reset(WALK, 0, 17, memory=MEMORY)
    batches = jvec.collect(
        WALK, POLICY, state, frames_per_batch=119, total_frames=357, devices=devices, chunk_size=2
    )
    state, traj = next(batches)
    compiles = count_compiles()
    assert [traj.num_frames for _, traj in batches] == [119, 119]
    assert compiles == []
    assert batches.frames == 357
    assert_same((state, traj), expected_of(17))
    assert jvec.trajectories.episode_stats(traj).count == expected_of(17)[1].done.sum()


@AXIS_TYPES
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_state_that_the_user_sharded(axis_type, chunk_size):
    keys = jax.device_put(keys_of(12), NamedSharding(mesh_of((4,), axis_type), P("a")))
    start = jvec.reset(WALK, keys, memory=MEMORY)
    state, traj = jvec.rollout(WALK, POLICY, start, 7, chunk_size=chunk_size)
    assert_same((state, traj), expected_of(12))
    for leaf in jax.tree.leaves((start, state, traj.obs, traj.done)):
        assert leaf.addressable_shards[0].data.size == leaf.size / 4
    compiles = count_compiles()
    jvec.rollout(WALK, POLICY, state, 7, chunk_size=chunk_size)
    assert compiles == []


@AXIS_TYPES
def test_under_jit_with_a_mesh_in_context(axis_type):
    mesh = mesh_of((4,), axis_type)

    @jax.jit
    def run(keys):
        state = jvec.reset(WALK, keys, memory=MEMORY)
        stepped, step = jvec.step(WALK, state, jvec.observe(WALK, state)["position"])
        return (
            jvec.reset_where(WALK, stepped, step.reward > 3),
            jvec.rollout(WALK, POLICY, state, 7, chunk_size=2),
            jvec.evaluate(WALK, POLICY, keys, memory=MEMORY, num_envs=5),
        )

    expected, keys = run(keys_of(12)), keys_of(12)
    with jax.set_mesh(mesh):
        assert_same(run(jax.device_put(keys, NamedSharding(mesh, P("a")))), expected)


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_inside_the_users_shard_map(chunk_size):
    env = jvec.wrappers.ActionRepeat(WALK, 2)

    def run(keys):
        state = jvec.reset(env, keys, memory=MEMORY)
        state, traj = jvec.rollout(env, POLICY, state, 7, chunk_size=chunk_size)
        return (state, jvec.evaluate(env, POLICY, keys, memory=MEMORY, num_envs=2)), traj

    mesh = mesh_of((4,), AxisType.Auto)
    sharded = jax.shard_map(run, mesh=mesh, in_specs=P("a"), out_specs=(P("a"), P(None, "a")))
    assert_same(jax.jit(sharded)(keys_of(12)), run(keys_of(12)))


def test_a_policy_for_each_device_on_the_same_worlds():
    def run(weights):
        return play(WALK, 7, 3, Recurrent(weights[0]), memory=MEMORY).reward[None]

    weights = jnp.stack([jnp.eye(3), -jnp.eye(3)])
    sharded = jax.shard_map(
        run, mesh=mesh_of((2,), AxisType.Auto), in_specs=P("a"), out_specs=P("a")
    )
    assert_same(jax.jit(sharded)(weights), jnp.concatenate([run(weights[:1]), run(weights[1:])]))


@pytest.mark.parametrize(("seeds", "num_envs", "devices"), [(17, None, 6), (4, 2, 6), (24, 5, 3)])
def test_evaluate(seeds, num_envs, devices):
    worlds = jvec.reset(WALK, 1, seeds).world
    expected = jvec.evaluate(WALK, POLICY, range(seeds), memory=MEMORY, worlds=worlds)
    options = {"num_envs": num_envs, "devices": CPUS[:devices]}
    result = jvec.evaluate(WALK, POLICY, range(seeds), memory=MEMORY, worlds=worlds, **options)
    assert_same(result, expected)
    assert result.summary().count == seeds


def test_gradients_and_vmap_pass_through_devices_and_chunks():
    def slopes(**options):
        def total(scale):
            return play(Walk(scale=scale), 4, 5, **options).reward.sum()

        return jax.jit(jax.vmap(jax.grad(total)))(jnp.array([0.5, 1.0]))

    assert_same(slopes(devices=CPUS[:2], chunk_size=2), slopes())


def test_checked_mode_names_the_world_in_the_whole_batch():
    state = jvec.reset(Counter(), 0, 7).replace(world=jnp.arange(7))
    with pytest.raises(ValueError, match=r"world \[6\] at step 0"):
        jvec.rollout(
            Counter(), lambda key, obs: obs // 6 * 2, state, 1, devices=CPUS[:3], checked=True
        )


def test_chunks_bound_working_memory():
    def wide(key, obs):
        return jnp.sort(jvec.random.uniform(key, 2048))[:3]

    def scratch_bytes(chunk_size):
        options = {"chunk_size": chunk_size, "backend": "xla"}  # a kernel needs no such memory
        run = jax.jit(lambda state: jvec.rollout(WALK, wide, state, 2, **options))
        return run.lower(jvec.reset(WALK, 0, 1000)).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(30) < scratch_bytes(None) / 10


def test_the_sequential_mode_shows_concrete_values_with_jit_disabled():
    seen = []

    def policy(key, obs):
        if not isinstance(obs, jax.core.Tracer):
            seen.append(int(obs))
        return 0

    state = jvec.reset(Counter(), 0, 2).replace(world=jnp.array([10, 20]))
    with jax.disable_jit():
        jvec.rollout(Counter(), policy, state, 2, chunk_size=1)
    assert seen == [10, 11, 20, 21]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": []}, "devices is empty"),
        ({"devices": [CPUS[0], CPUS[1], CPUS[0]]}, "more than once"),
        ({"devices": 2}, "list of devices"),
        ({"devices": [0, 1]}, "list of devices"),
        ({"chunk_size": 0}, "chunk_size must be at least 1"),
        ({"chunk_size": 1.5}, "chunk_size must be an integer"),
    ],
)
def test_bad_arguments(options, message):
    env, policy = Counter(), constant(0)
    state = jvec.reset(env, 0, 2)
    with pytest.raises((ValueError, TypeError), match=message):
        jvec.rollout(env, policy, state, 1, **options)
    with pytest.raises((ValueError, TypeError), match=message):
        jvec.collect(env, policy, state, frames_per_batch=2, total_frames=2, **options)
    if "devices" in options:
        with pytest.raises((ValueError, TypeError), match=message):
            jvec.evaluate(env, policy, [0], **options)


def test_use_cpu_cores():
    assert jvec.use_cpu_cores(len(CPUS)) == CPUS
    with pytest.raises(RuntimeError, match="too late: JAX has already started with 8"):
        jvec.use_cpu_cores(3)
    program = "import jvec; print(len(jvec.use_cpu_cores()))"
    assert (
        int(subprocess.check_output([sys.executable, "-c", program], timeout=120)) == count_cores()
    )
