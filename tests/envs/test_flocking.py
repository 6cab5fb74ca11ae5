"""Flocking has no reference: it is held to its documented rules, and to their symmetries."""

import cmath
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec.envs.swarm.flocking import Flocking, World

from helpers import assert_same, index

N = 6
# No parameter is at its default or equal to another, so that none can stand in for another.
ENV = Flocking(
    num_agents=N,
    personal_space=0.6,
    sight=1.1,
    spacing=1.2,
    min_speed=0.4,
    max_speed=1.7,
    turn_rate=2.5,
    response_time=0.25,
    noise=0.0,
    dt=0.15,
    crowding_cost=1.5,
)


@jax.jit
def advance(env, worlds, actions):
    def one(key, world, action):
        world, reward, _ = env.step(key, world, action)
        return world, reward, env.observe(world), env.info(world)["order"]

    return jax.vmap(one)(jax.random.split(jax.random.key(0), len(actions)), worlds, actions)


@pytest.fixture(scope="module")
def cases():
    """256 worlds, with actions of which some are out of bounds."""
    rng = np.random.default_rng(0)
    x, y, heading, pace = rng.random((4, 256, N), np.float32)
    actions = rng.uniform(-1.5, 1.5, (256, N, 2)).astype(np.float32)
    return World(x * ENV.size, y * ENV.size, heading * math.tau, pace), actions


def huddle(shape, heading=0.0):
    """Every agent in the very same place, flying the same way."""
    return World(*(np.full(shape, value, np.float32) for value in (1, 1, heading, 0.5)))


def sense(world, i):
    """Agent i's observation, from the docs, with complex numbers for vectors."""
    places, to_own_frame = world.x + 1j * world.y, cmath.exp(-1j * world.heading[i])
    images = [ENV.size * complex(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)]
    flock, crowd = np.zeros(4, complex), np.zeros(2, complex)
    for j in set(range(N)) - {i}:
        offset = min((places[j] - places[i] + image for image in images), key=abs) * to_own_frame
        heading = cmath.exp(1j * world.heading[j]) * to_own_frame
        if abs(far := offset / ENV.sight) < 1:
            terms = [1, far, heading, world.pace[j] - world.pace[i]]
            flock += (1 - abs(far) ** 2) ** 2 * np.array(terms)
        if abs(near := offset / ENV.personal_space) < 1:
            crowd += (1 - abs(near) ** 2) ** 2 * np.array([1, near])
    company, centre, heading, gap = flock / (1 + flock[0])
    crowding, push = crowd / (1 + crowd[0])
    vectors = [centre.real, centre.imag, heading.real, heading.imag]
    return [world.pace[i], company.real, *vectors, gap.real, crowding.real, push.real, push.imag]


def assert_same_on_circle(got, expected, period):
    gap = (np.asarray(got) - expected + period / 2) % period - period / 2
    np.testing.assert_allclose(gap, 0, atol=1e-5)


def test_motion_follows_the_rules(cases):
    before, actions = cases
    after = jax.device_get(advance(ENV, *cases)[0])
    turn, throttle = np.moveaxis(actions.clip(-1, 1), -1, 0)
    heading, wanted = before.heading + 0.15 * 2.5 * turn, (throttle + 1) / 2
    pace = wanted + (before.pace - wanted) * math.exp(-0.15 / 0.25)
    place = before.x + 1j * before.y + 0.15 * (0.4 + 1.3 * pace) * np.exp(1j * heading)
    np.testing.assert_allclose(after.pace, pace, atol=1e-6)
    for got, expected, period in [
        (after.x, place.real, ENV.size),
        (after.y, place.imag, ENV.size),
        (after.heading, heading, math.tau),
    ]:
        assert expected.min() < 0 < period < expected.max()  # both seams were crossed
        assert 0 <= got.min() <= got.max() <= period
        assert_same_on_circle(got, expected, period)


def test_observations_and_rewards_follow_the_rules(cases):
    worlds, reward, obs, order = jax.device_get(advance(ENV, *cases))
    expected = np.array([[sense(index(worlds, k), i) for i in range(N)] for k in range(256)])
    np.testing.assert_allclose(obs, expected, atol=1e-5)
    np.testing.assert_allclose(reward, expected[..., 4] - 1.5 * expected[..., 7], atol=1e-5)
    np.testing.assert_allclose(order, abs(np.exp(1j * worlds.heading).mean(1)), atol=1e-5)
    alone = expected[..., 1] == 0
    assert alone.sum() > 20
    assert (expected[..., 7] > 0.1).sum() > 20
    assert not reward[alone].any()


@pytest.mark.parametrize("change", ["shift", "quarter turn", "relabel", "mirror"])
def test_symmetries(cases, change):
    (x, y, heading, pace), actions = cases
    expected = jax.device_get(advance(ENV, *cases)[1:3])
    if change == "shift":
        x, y = (x + 1.3) % ENV.size, (y + 2.1) % ENV.size
    elif change == "quarter turn":
        x, y, heading = ENV.size - y, x, heading + math.pi / 2
    elif change == "relabel":
        (x, y, heading, pace, actions), expected = index(
            ((x, y, heading, pace, actions), expected), np.s_[:, [3, 0, 5, 1, 2, 4]]
        )
    else:
        y, heading, actions = ENV.size - y, math.tau - heading, actions * np.float32([-1, 1])
        expected = expected[0], expected[1] * np.float32([1, 1, 1, -1, 1, -1, 1, 1, 1, -1])
    assert_same(advance(ENV, World(x, y, heading, pace), actions)[1:3], expected)


def test_noise_turns_each_agent_apart(cases):
    worlds = huddle((256, N), heading=1.0)
    gusts = np.asarray(advance(ENV.replace(noise=0.2), worlds, 0 * cases[1])[0].heading) - 1
    np.testing.assert_allclose(np.quantile(gusts, [0, 0.5, 1]), [-0.2, 0, 0.2], atol=0.015)
    assert abs(np.corrcoef(gusts.T) - np.eye(N)).max() < 0.25


def test_gradients_are_right_and_finite_even_for_coincident_agents(cases, x64):
    def total(env, world, actions):
        def step(world, action):
            world, reward, _ = env.step(jax.random.key(0), world, action)
            return world, reward.sum() + env.observe(world).sum() + env.info(world)["order"]

        return jax.lax.scan(step, world, actions)[1].sum()

    def wide(tree):
        return jax.tree.map(np.float64, tree)

    both = jax.jit(jax.value_and_grad(total, (0, 1, 2)))
    env, rng = wide(ENV), np.random.default_rng(1)
    together = both(env, wide(huddle(N)), np.zeros((5, N, 2)))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(together))

    inputs = env, wide(index(cases[0], 0)), rng.uniform(-0.9, 0.9, (5, N, 2))
    leaves, structure = jax.tree.flatten(inputs)
    slopes = jax.tree.leaves(both(*inputs)[1])
    assert sum(not slope.any() for slope in slopes) == 1  # only max_steps
    for i, slope in enumerate(slopes):
        nudge = 1e-6 * rng.normal(size=slope.shape)
        above, below = (
            both(*structure.unflatten([*leaves[:i], leaves[i] + d, *leaves[i + 1 :]]))[0]
            for d in (nudge, -nudge)
        )
        np.testing.assert_allclose((above - below) / 2, np.sum(slope * nudge), 1e-5, 1e-12)


@pytest.mark.parametrize("count", [4, 256])
def test_a_huddle_is_seen_within_bounds_and_costs(count):
    env = Flocking(num_agents=count, noise=0.0)
    _, reward, obs, _ = advance(env, huddle((1, count)), np.zeros((1, count, 2), np.float32))
    assert obs.shape == (1, count, 10)
    assert env.observation_space.contains(obs[0])
    np.testing.assert_allclose(reward, -(count - 1) / count, atol=1e-5)


def test_starts_are_uniform_and_independent():
    world = jax.jit(jax.vmap(ENV.reset))(jax.random.split(jax.random.key(0), 4000))
    unit = np.hstack(np.array(world) / np.array([ENV.size, ENV.size, math.tau, 1])[:, None, None])
    assert abs(np.sort(unit, 0) - np.linspace(0, 1, 4000)[:, None]).max() < 0.04
    assert abs(np.corrcoef(unit.T) - np.eye(4 * N)).max() < 0.07


@pytest.mark.parametrize("count", [4, 32])
def test_the_script_beats_random(count):
    env = jvec.make("Flocking-v0", num_agents=count)
    result = jvec.compare(env, env.scripted_policy, jvec.random_policy(env), range(24))
    assert result.difference.interval[0] > 50


def test_the_program_does_not_grow_with_the_flock():
    def lines(count):
        def play(env, key):
            return jvec.rollout(env, env.scripted_policy, jvec.reset(env, key, 2), 128)

        return jax.jit(play).lower(Flocking(num_agents=count), 0).as_text().count("\n")

    assert lines(256) <= lines(8)


@pytest.mark.parametrize(
    ("name", "value"),
    [("num_agents", 3), ("num_agents", 257), ("sight", 0.1), ("spacing", 1), ("max_speed", 0.1)],
)
def test_impossible_options_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        jvec.make("Flocking-v0", **{name: value})


def test_frames_show_the_world(cases):
    first, second = (ENV.render(index(cases[0], k)) for k in range(2))
    assert (first.shape, first.dtype) == ((256, 256, 3), jnp.uint8)
    assert (first != second).any()
