"""The diagnostic tasks give the returns that can be worked out for them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jvec
from jvec.envs.diagnostics import catch, deep_sea, memory_chain

from helpers import constant, index, play


def play_plans(env, plans):
    """Each world follows one row of actions. Fields are `[time, plan, ...]`."""

    def one(key, plan):
        return jax.lax.scan(lambda s, a: jvec.step(env, s, a), jvec.reset(env, key), plan)[1]

    keys = jax.random.split(jax.random.key(0), len(plans))
    return jax.device_get(jax.jit(jax.vmap(one, out_axes=1))(keys, np.int32(plans)))


def every_plan(choices, length):
    return np.array(list(itertools.product(range(choices), repeat=length)))


def episode_returns(traj):
    """Of a trajectory that must hold exactly one episode of each world."""
    assert np.all(traj.terminated[-1])
    assert not np.any(traj.done[:-1])
    return np.asarray(traj.episode_return[-1])


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 4 * stats.sem(samples)


def assert_uniform(samples, choices):
    counts = np.bincount(samples)
    assert len(counts) == choices
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(("options", "shape"), [({}, (10, 5)), ({"rows": 6, "columns": 8}, (6, 8))])
def test_catch_optimal_and_random_returns(options, shape):
    env, (rows, columns) = jvec.make("Catch-v0", **options), shape

    def chase(key, obs):
        return 1 + jnp.sign(obs[:-1].any(0).argmax() - obs[-1].argmax())

    best = play(env, rows - 1, 4096, chase)
    assert best.obs.shape[2:] == shape
    assert np.all(episode_returns(best) == 1)
    assert_uniform(np.argmax(best.obs[0, :, 0], -1), columns)
    assert_mean(episode_returns(play(env, rows - 1, 4096)), 2 / columns - 1)


def test_catch_under_every_plan():
    plans = every_plan(3, 5)
    traj = play_plans(jvec.make("Catch-v0", rows=6, columns=4), plans)
    ball, paddle, worlds = traj.obs[0, :, 0].argmax(-1), 2, np.arange(len(plans))
    for t in range(5):
        paddle = np.clip(paddle + plans[:, t] - 1, 0, 3)
        board = np.zeros((len(plans), 6, 4), bool)
        board[worlds, t + 1, ball] = board[worlds, 5, paddle] = True
        np.testing.assert_array_equal(traj.next_obs[t], board, strict=True)
    assert not traj.reward[:-1].any()
    np.testing.assert_array_equal(episode_returns(traj), np.where(paddle == ball, 1, -1))
    assert set(traj.reward[-1]) == {-1, 1}


@pytest.mark.parametrize(
    ("options", "size", "cost"),
    [
        ({}, 10, 0.01),
        ({"size": 5, "mapping_seed": 7, "unscaled_move_cost": 0.2}, 5, 0.2),
        ({"size": 4, "randomize_actions": False}, 4, 0.01),
        ({"size": 1}, 1, 0.01),
    ],
)
def test_deep_sea_under_every_plan(options, size, cost):
    """Each plan has a world and a key of its own, and all must meet the same mapping."""
    env, plans = jvec.make("DeepSea-v0", **options), every_plan(2, size)
    traj = play_plans(env, plans)
    col, rights = np.zeros(len(plans), int), 0
    for row in range(size):
        board = np.zeros((len(plans), size, size), bool)
        board[np.arange(len(plans)), row, col] = True
        np.testing.assert_array_equal(traj.obs[row], board, strict=True)
        right = plans[:, row] == env.action_mapping[row, col]
        col, rights = np.maximum(col + 2 * right - 1, 0), rights + right
    assert not traj.next_obs[-1].any()

    returns = episode_returns(traj)
    np.testing.assert_allclose(returns, (rights == size) - cost * rights / size, atol=1e-6)
    assert (returns > 0).sum() == 1
    assert returns.max() == pytest.approx(1 - cost)
    assert returns.mean() == pytest.approx(2.0**-size - cost / 2, abs=1e-6)  # the random policy's


def test_deep_sea_mapping_depends_on_its_seed_alone():
    env = jvec.make("DeepSea-v0")
    # What numpy.random.RandomState(42).binomial(1, 0.5) gives, which is bsuite's draw.
    assert env.action_mapping[0].tolist() == [0, 1, 1, 1, 0, 0, 0, 1, 1, 1]
    assert 0.3 < np.mean(env.action_mapping != env.replace(mapping_seed=1).action_mapping) < 0.7
    assert env.replace(randomize_actions=False).action_mapping.all()
    traj = play_plans(env, np.tile(env.action_mapping.diagonal(), (16, 3)))  # three episodes
    np.testing.assert_allclose(traj.episode_return[9::10], 0.99, atol=1e-6)


def test_stochastic_deep_sea():
    env = jvec.make("DeepSea-v0", size=5, deterministic=False, randomize_actions=False)
    plans = np.repeat([[1] * 5, [0] * 5], 20_000, axis=0)
    traj = play_plans(env, plans)
    returns, goes_right = episode_returns(traj), plans[:, 0] == 1
    assert_mean(returns[goes_right], 0.8**4 - 0.01)

    col = traj.obs[-1, :, -1].argmax(-1)
    odds = stats.binom.pmf(range(5), 4, 0.8)  # a failed move stays in its column
    assert stats.chisquare(np.bincount(col[goes_right]), 20_000 * odds).pvalue > 1e-3
    noise = traj.reward + 0.002 * goes_right
    noise[-1] -= col == 4
    for corner in (0, 4):
        assert stats.kstest(noise[-1, col == corner], "norm").pvalue > 1e-3
    np.testing.assert_allclose(noise[-1, col % 4 > 0], 0, atol=1e-7)
    np.testing.assert_allclose(noise[:-1], 0, atol=1e-7)


class Recall(jvec.Policy):
    def act(self, key, obs, memory):
        memory = jnp.where(obs[2:] != 0, obs[2:] > 0, memory)
        return memory[obs[1].astype(int)].astype(int), memory, None


@pytest.mark.parametrize(
    ("options", "length", "bits"), [({}, 5, 1), ({"memory_length": 2, "num_bits": 3}, 2, 3)]
)
def test_memory_chain_optimal_and_random_returns(options, length, bits):
    env = jvec.make("MemoryChain-v0", **options)
    best = jax.device_get(play(env, length + 1, 4096, Recall(), memory=np.zeros(bits, bool)))
    assert np.all(episode_returns(best) == 1)
    context, query = best.obs[0, :, 2:] > 0, best.obs[-1, :, 1].astype(int)
    assert_uniform(context @ 2 ** np.arange(bits) * bits + query, 2**bits * bits)

    returns = episode_returns(play(env, length + 1, 4096))
    assert set(returns) == {-1, 1}
    assert_mean(returns, 0)


def test_default_memory_chain_cannot_be_solved_without_memory():
    """Whatever was done before, the last observation is the same for either answer."""
    plans = np.repeat(every_plan(2, 6), 64, axis=0)
    traj = play_plans(jvec.make("MemoryChain-v0"), plans)
    assert len(np.unique(traj.obs[-1], axis=0)) == 1
    assert not traj.reward[:-1].any()
    returns, bit = episode_returns(traj), traj.obs[0, :, 2] > 0
    np.testing.assert_array_equal(returns, np.where(plans[:, -1] == bit, 1, -1))
    for answer in (0, 1):
        assert_mean(returns[plans[:, -1] == answer], 0)


def test_memory_chain_observations():
    env = jvec.make("MemoryChain-v0", memory_length=4, num_bits=3)
    world = memory_chain.World(np.int32(0), np.array([True, False, False]), np.int32(2))
    _, traj = jvec.rollout(env, constant(0), jvec.reset(env, 0).replace(world=world), 5)
    expected = [
        [1, 0, 1, -1, -1],
        [1, 0, 1, -1, -1],
        [0.75, 0, 0, 0, 0],
        [0.5, 0, 0, 0, 0],
        [0.25, 2, 0, 0, 0],
        [0, 0, 0, 0, 0],
    ]
    np.testing.assert_array_equal([*traj.obs, traj.next_obs[-1]], expected)
    assert traj.reward.tolist() == [0, 0, 0, 0, 1]


def test_memory_length_can_differ_between_worlds():
    def first_end(length):
        env = memory_chain.MemoryChain(memory_length=length)
        return play(env, 12, policy=constant(0)).done.argmax()

    assert jax.vmap(first_end)(np.int32([1, 3, 11])).tolist() == [1, 3, 11]


@pytest.mark.parametrize(
    ("id", "name", "value"),
    [
        ("Catch-v0", "rows", 1),
        ("Catch-v0", "columns", 0),
        ("DeepSea-v0", "size", 0),
        ("DeepSea-v0", "mapping_seed", -1),
        ("DeepSea-v0", "unscaled_move_cost", -0.1),
        ("MemoryChain-v0", "memory_length", 0),
        ("MemoryChain-v0", "num_bits", 0),
    ],
)
def test_impossible_options_are_refused(id, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        jvec.make(id, **{name: value})


@pytest.mark.parametrize(
    ("id", "options"),
    [("DeepSea-v0", {"deterministic": False}), ("MemoryChain-v0", {"num_bits": 3})],
)
@pytest.mark.slow
def test_check_env_with_options(id, options):
    jvec.testing.check_env(jvec.make(id, **options))


@pytest.mark.parametrize(
    ("id", "worlds"),
    [
        ("Catch-v0", catch.World([0, 9, 0, 0], [0, 0, 4, 0], [2, 2, 2, 3])),
        ("DeepSea-v0", deep_sea.World([0, 4, 4, 10], [0, 0, 4, 9])),
        ("MemoryChain-v0", memory_chain.World([0, 0, 3, 6], [[0], [1], [1], [1]], [0] * 4)),
    ],
)
def test_pictures_differ_when_worlds_do(id, worlds):
    worlds = type(worlds)(*map(np.array, worlds))
    frames = np.stack([jvec.make(id).render(index(worlds, i)) for i in range(4)])
    assert (frames.dtype, frames.shape[3:]) == (np.uint8, (3,))
    assert len({frame.tobytes() for frame in frames}) == 4
