"""Every environment, and everything that a rollout can be asked, in a kernel and in XLA."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import wrappers

from cuda_emulator import compile_for_threads
from helpers import CountingPolicy, Squad, Walk, assert_same, index, one_id_for_each_class, play


def assert_steps_agree(env, policy=None, steps=40, memory=None, tolerance=1e-5):
    """Each step starts from the kernel's state, so that rounding does not build up."""
    policy, state = policy or jvec.random_policy(env), jvec.reset(env, 0, 19, memory=memory)
    for _ in range(steps):
        expected = jvec.rollout(env, policy, state, 1, backend="xla")
        state, _ = got = jvec.rollout(env, policy, state, 1, backend="kernel")
        assert_same(got, expected, tolerance)
    assert state.episode.min() > 0


@pytest.mark.parametrize("id", one_id_for_each_class(mujoco=False))
@pytest.mark.slow
def test_every_class(id):
    """tests/envs/test_mujoco.py holds each back end to the reference, for the MuJoCo tasks."""
    env = jvec.make(id, max_steps=17)
    policy, state = jvec.random_policy(env), jvec.reset(env, 0, 19)

    def two_steps(state, backend="kernel"):
        return jvec.rollout(env, policy, state, 2, backend=backend)

    on_cpu = jax.jit(two_steps).lower(state).compile()
    on_gpu = compile_for_threads(two_steps, state)
    assert " while(" not in on_cpu.as_text()  # so the time loop is in the kernel
    for _ in range(20):
        got = on_cpu(state)
        assert_same(got, two_steps(state, "xla"))
        assert_same(on_gpu(state), got, 0)  # the same operations must give the same bits
        state = got[0]
    assert state.episode.min() > 0


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("id", ["Acrobot-v1", "MPE/simple_tag_v4", "MinAtar/Breakout-v1"])
def test_x64(id):
    assert_steps_agree(jvec.make(id, max_steps=7), steps=9, tolerance=1e-12)


def test_wrappers():
    env = jvec.Randomize(
        jvec.make("Pendulum-v1", max_steps=9),
        lambda key: {"m": jax.random.uniform(key, minval=0.5, maxval=2)},
    )
    env = wrappers.FrameStack(wrappers.ActionRepeat(wrappers.RescaleAction(env), 2), 3)
    assert_steps_agree(wrappers.TransformReward(env, jnp.tanh), steps=12)


def test_an_assignment_found_by_loops_of_unknown_length():
    assert_steps_agree(jvec.make("MPE/simple_formation_v2", N=6, max_steps=3), steps=5)


def test_agents_that_die():
    assert_steps_agree(Squad(), steps=9)


class Network(jvec.Policy):
    """Too large for a kernel. Its memory counts its calls."""

    weights: jax.Array

    def act(self, key, obs, memory):
        hidden = nn.tanh(obs["position"] @ self.weights)
        return hidden[:3] + jax.random.normal(key, (3,)), memory + 1, hidden.sum() + memory


def network():
    return Network(jax.random.normal(jax.random.key(0), (3, 300)))


def test_a_network_runs_around_a_kernel_of_the_step():
    assert "each step of Walk is a kernel" in jvec.explain(Walk(), network(), memory=0.0)
    assert_steps_agree(Walk(), network(), steps=9, memory=0.0, tolerance=1e-4)


def test_memory_inside_the_kernel():
    assert_steps_agree(jvec.make("CartPole-v1"), CountingPolicy(), steps=15, memory=0)


def test_a_world_that_is_not_a_number_harms_no_neighbour():
    env = jvec.make("Pendulum-v1")
    policy, state = jvec.random_policy(env), jvec.reset(env, 0, 20)
    broken = state.world._replace(theta=state.world.theta.at[3].set(np.nan))
    clean = jvec.rollout(env, policy, state, 5, backend="kernel")[1]
    traj = jvec.rollout(env, policy, state.replace(world=broken), 5, backend="kernel")[1]
    assert np.isnan(traj.reward[:, 3]).all()
    assert_same(index(traj, np.s_[:, 4:]), index(clean, np.s_[:, 4:]), 0)


CHAOTIC = pytest.mark.parametrize("id", ["Acrobot-v1", "MPE/simple_spread_v4"])


@CHAOTIC
def test_batch_shape_chunks_and_devices_change_no_bit(id):
    env, keys = jvec.make(id, max_steps=30), jax.random.split(jax.random.key(0), 1200)
    whole = play(env, 70, key=keys)
    assert_same(play(env, 70, key=keys[1199]), index(whole, np.s_[:, 1199]), 0)
    square = play(env, 70, key=keys[:35].reshape(5, 7), chunk_size=4, devices=jax.devices()[:3])
    assert_same(index(square, np.s_[:, 2]), index(whole, np.s_[:, 14:21]), 0)


@CHAOTIC
def test_the_division_of_steps_changes_no_bit(id):
    env = jvec.make(id, max_steps=30)
    policy, start = jvec.random_policy(env), jvec.reset(env, 0, 21)
    end, whole = jvec.rollout(env, policy, start, 70)
    state, _ = jvec.rollout(env, policy, start, 35)
    assert_same(jvec.rollout(env, policy, state, 35), (end, index(whole, np.s_[35:])), 0)
    state = start
    for t in range(70):
        state, step = jvec.step(env, state, whole.action[t])
        assert_same(step, index(whole, t), 0)


def test_a_product_in_the_policy_changes_no_bit_of_the_step():
    class Spring(Walk):
        def step(self, key, world, action):
            return world | {"position": 0.7 * world["position"] - action}, 0.0, False

    state = jvec.reset(Spring(), 0, 40)
    traj = jvec.rollout(Spring(), lambda key, obs: 0.3 * obs["position"], state, 1)[1]
    assert_same(jvec.step(Spring(), state, traj.action[0])[1], index(traj, 0), 0)


@pytest.mark.parametrize("has_network", [False, True])
def test_parameters_for_each_world(has_network):
    scales = jnp.array([0.5, 1.0, 3.0])
    policy = network() if has_network else lambda key, obs: obs["noise"]

    def run(scale, backend="kernel"):
        state = jvec.reset(Walk(), 0, (2, 9), memory=0.0)
        return jvec.rollout(Walk(scale=scale), policy, state, 7, backend=backend)

    mapped = jax.jit(jax.vmap(run))
    assert "jvec_kernel" in mapped.lower(scales).as_text()
    assert_same(mapped(scales), jax.vmap(lambda scale: run(scale, "xla"))(scales), 1e-4)


def test_a_policy_may_close_over_tracers_and_keys():
    def run(gain, secret, backend):
        def policy(key, obs):
            return gain * jax.random.uniform(secret, (3,))

        return jvec.rollout(Walk(), policy, jvec.reset(Walk(), 0, 5), 7, backend=backend)

    run, arguments = jax.jit(run, static_argnums=2), (0.5, jax.random.key(1))
    assert_same(run(*arguments, "kernel"), run(*arguments, "xla"))


def test_a_policy_may_plan_with_rollouts_of_its_own():
    def policy(key, obs):
        return play(Walk(), 2, 3, key=key).action[0, 0]

    assert "one kernel" in jvec.explain(Walk(), policy)
    assert_steps_agree(Walk(), policy, steps=6)


@pytest.mark.filterwarnings("ignore:.* episodes are unfinished")
@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize("id", ["CartPole-v1", "Battle-v0"])
def test_evaluate(id, count):
    env = jvec.make(id)
    results = [
        jvec.evaluate(env, jvec.random_policy(env), range(count), step_cap=30, backend=backend)
        for backend in ("kernel", "xla")
    ]
    assert_same(*results)


def test_evaluate_a_network_from_given_worlds():
    worlds = jvec.reset(Walk(), 5, 40).world
    options = {"memory": 0.0, "worlds": worlds, "num_envs": 7}
    results = [
        jvec.evaluate(Walk(), network(), range(40), backend=backend, **options)
        for backend in ("kernel", "xla")
    ]
    assert_same(*results, 1e-4)


def test_xla_drops_its_own_step_beside_a_kernel():
    """It could not while the rollout carried anything that only that step computes."""

    class Marked(Walk):
        def step(self, key, world, action):
            world, reward, terminated = super().step(key, world, action)
            return world, reward, terminated | (jnp.arctan2(*action[:2]) > 9)

    def compiled(backend):
        run = jax.jit(lambda state: jvec.rollout(Marked(), network(), state, 5, backend=backend))
        return run.lower(jvec.reset(Marked(), 0, 8, memory=0.0)).compile().as_text()

    assert " atan2(" in compiled("xla")
    assert " atan2(" not in compiled("kernel")
