"""Step for step against mpe2: copy its world across before each step, and compare."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpe2 import simple_spread_v4
from scipy import stats

import jvec

from helpers import play

ID = "MPE/simple_spread_v4"


def copy_world(reference, like):
    world = reference.unwrapped.world
    return type(like)(
        position=np.array([agent.state.p_pos for agent in world.agents]),
        velocity=np.array([agent.state.p_vel for agent in world.agents]),
        landmarks=np.array([landmark.state.p_pos for landmark in world.landmarks]),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"continuous_actions": True},
        {"N": 1},
        {"N": 12, "local_ratio": 0.2},
        {"N": 2, "terminate_on_success": True},
    ],
    ids=str,
)
def test_steps(options):
    env, reference = jvec.make(ID, **options), simple_spread_v4.parallel_env(**options)
    generator, names, successes = np.random.default_rng(0), reference.possible_agents, 0
    for seed in range(6):
        reference.reset(seed=seed)
        world = reference.unwrapped.world
        for agent, landmark in zip(world.agents, world.landmarks, strict=True):
            agent.state.p_pos *= 0.2 if seed % 3 == 1 else 1  # a crowd, so that they collide
            if seed % 3 == 2:
                landmark.state.p_pos = agent.state.p_pos + 0.05
        state = jvec.reset(env, 0)
        while reference.agents:
            if env.continuous_actions:
                action = generator.uniform(-0.5, 1.5, (env.N, 5)).astype(np.float32)
            else:
                action = generator.integers(5, size=env.N)
            state = state.replace(world=copy_world(reference, state.world))
            np.testing.assert_allclose(jvec.global_state(env, state), reference.state(), atol=1e-5)
            state, step = jvec.step(env, state, action)
            *results, _ = reference.step(dict(zip(names, action, strict=True)))
            obs, reward, terminated, truncated = (
                [part[name] for name in names] for part in results
            )
            np.testing.assert_allclose(step.next_obs, obs, 1e-5, 1e-5)
            np.testing.assert_allclose(step.reward, reward, 1e-5, 1e-5)
            assert step.terminated.tolist() == terminated
            assert [step.truncated] * env.N == truncated
        successes += all(terminated)
    assert (successes > 0) == env.terminate_on_success


def test_reset_distribution():
    ours, reference = jvec.reset(jvec.make(ID), 0, 2000).world, simple_spread_v4.parallel_env()
    theirs = [(reference.reset(seed=seed), copy_world(reference, ours))[1] for seed in range(2000)]
    for got, wanted in zip(ours, zip(*theirs, strict=True), strict=True):
        assert stats.ks_2samp(np.ravel(got), np.ravel(wanted)).pvalue > 1e-3
    coordinates = np.hstack([ours.position, ours.landmarks]).reshape(2000, -1)
    assert np.abs(np.corrcoef(coordinates.T) - np.eye(12)).max() < 0.09


def test_episodes_last_25_steps():
    assert np.flatnonzero(play(jvec.make(ID), 50).truncated).tolist() == [24, 49]


def test_coincident_bodies_give_no_nan():
    env = jvec.make(ID)
    state = jvec.reset(env, 0)

    def total(world):
        _, step = jvec.step(env, state.replace(world=world), jnp.zeros(3, int))
        return step.reward.sum() + step.next_obs.sum()

    value, gradient = jax.value_and_grad(total)(jax.tree.map(jnp.zeros_like, state.world))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()
