"""Step for step against Gymnasium: copy a state across, take one step in each, compare."""

import itertools
import math

import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

import jvec
from jvec.envs._angles import sin_cos

PI, ANGLE = math.pi, math.radians(12)

# For each part of the state: the range of random states, then values at and around boundaries.
CAR = [
    ((-1.2, 0.6), [-1.2, -1.199, -1.15, 0.4, 0.449, 0.451, 0.499, 0.501, 0.599, 0.6]),
    ((-0.07, 0.07), [-0.07, -0.0695, -0.002, 0, 0.002, 0.0695, 0.07]),
]
STATES = {
    "CartPole-v1": [
        ((-2.4, 2.4), [-2.4001, -2.3999, 0, 2.3999, 2.4001]),
        ((-3, 3), [-1, 0, 1]),
        ((-ANGLE, ANGLE), [-ANGLE - 1e-5, -ANGLE + 1e-5, 0, ANGLE - 1e-5, ANGLE + 1e-5]),
        ((-3, 3), [-1, 0, 1]),
    ],
    "Pendulum-v1": [
        ((-30, 30), [-3 * PI, -PI, 0, PI, 2 * PI, 80]),
        ((-8, 8), [-8, -7.9, 0, 7.9, 8]),
    ],
    "Acrobot-v1": [
        ((-PI, PI), [-PI, 0, 2.1, PI]),
        ((-PI, PI), [-PI, 0, PI]),
        ((-6, 6), [-4 * PI, 0, 4 * PI]),
        ((-12, 12), [-9 * PI, 0, 9 * PI]),
    ],
    "MountainCar-v0": CAR,
    "MountainCarContinuous-v0": CAR,
}
OPTIONS = [
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
]


def cases(id, kind):
    """States and actions, as float32 can hold them. Continuous actions go out of bounds too."""
    space = jvec.make(id).action_space
    if isinstance(space, jvec.Discrete):
        choices = np.arange(space.n)
    else:
        choices = np.float32([[-3], [-1], [-0.3], [0], [0.6], [1], [2], [2.5]])
    if kind == "random":
        low, high = np.transpose([span for span, _ in STATES[id]])
        states = np.random.default_rng(0).uniform(low, high, (400, len(low)))
    else:
        states = list(itertools.product(*(edges for _, edges in STATES[id])))
    states, actions = zip(*itertools.product(np.float32(states), choices), strict=True)
    return np.array(states), np.array(actions)


def compare(id, options, states, actions, tolerance):
    reference, expected = gymnasium.make(id, **options).unwrapped, []
    for state, action in zip(states, actions, strict=True):
        reference.reset(seed=0)
        reference.state = state.astype(np.float64)
        expected.append(reference.step(action)[:3])
    obs, reward, terminated = map(np.array, zip(*expected, strict=True))

    env = jvec.make(id, **options)
    state = jvec.reset(env, 0, len(states))
    _, step = jvec.step(env, state.replace(world=type(state.world)(*states.T)), actions)
    np.testing.assert_allclose(step.next_obs, obs, tolerance, tolerance)
    np.testing.assert_allclose(step.reward, reward, tolerance, tolerance)
    np.testing.assert_array_equal(step.terminated, terminated)
    assert set(terminated) == ({False} if id == "Pendulum-v1" else {False, True})


@pytest.mark.parametrize("kind", ["random", "boundary"])
@pytest.mark.parametrize(("id", "options"), [(id, {}) for id in STATES] + OPTIONS)
def test_steps_in_float32(id, options, kind):
    # At its speed limits, Acrobot's Runge-Kutta stages reach thousands of radians a second, where
    # float32 has few digits left for an angle. The float64 test holds those states to 1e-6.
    tolerance = 1e-5 if id != "Acrobot-v1" else 5e-5 if kind == "random" else 1e-2
    compare(id, options, *cases(id, kind), tolerance)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("kind", ["random", "boundary"])
@pytest.mark.parametrize("id", STATES)
def test_steps_in_float64(id, kind):
    compare(id, {}, *cases(id, kind), tolerance=1e-6)  # the reference rounds obs to float32


@pytest.mark.parametrize("id", STATES)
def test_reset_distribution(id):
    reference = gymnasium.make(id).unwrapped
    reference.reset(seed=0)
    expected = np.array([(reference.reset(), reference.state)[1] for _ in range(10_000)])
    ours = np.transpose(jax.device_get(jvec.reset(jvec.make(id), 0, 10_000).world))
    for got, wanted in zip(ours.T, expected.T, strict=True):
        assert stats.ks_2samp(got, wanted).pvalue > 1e-3
        ends = np.quantile(wanted, [0, 1])
        np.testing.assert_allclose(np.quantile(got, [0, 1]), ends, atol=2e-3 * np.ptp(ends))
    varying = ours[:, ours.std(0) > 0]
    assert np.abs(np.corrcoef(varying.T) - np.eye(varying.shape[1])).max() < 0.04


@pytest.mark.parametrize("id", STATES)
def test_spaces_and_limit(id):
    env, reference = jvec.make(id), gymnasium.make(id)
    assert env.max_steps == reference.spec.max_episode_steps
    for name in ("action_space", "observation_space"):
        space = getattr(reference, name)
        expected = (
            jvec.Discrete(space.n) if hasattr(space, "n") else jvec.Box(space.low, space.high)
        )
        assert getattr(env, name) == expected


@pytest.mark.parametrize("largest", [1e-3, 4, 10_000])
def test_the_polynomial_sine_and_cosine(largest):
    angles = np.linspace(-largest, largest, 200_001, dtype=np.float32)
    exact = np.sin(angles.astype(np.float64)), np.cos(angles.astype(np.float64))
    np.testing.assert_allclose(jax.jit(sin_cos)(angles), exact, rtol=0, atol=4e-7)
    slopes = jax.jit(lambda x: jax.jvp(sin_cos, [x], [np.ones_like(angles)])[1])(angles)
    np.testing.assert_allclose(slopes, (exact[1], -exact[0]), rtol=0, atol=1e-3)
