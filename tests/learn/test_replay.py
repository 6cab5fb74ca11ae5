"""`learn.replay`, on trajectories whose every step says which it is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jvec
from jvec.learn import replay

WORLDS, ROWS, LENGTH = 3, 7, 2


def history(seed, length):
    """`obs` is 10 * time + world, and `next_obs` is 5 more, so it is never a later `obs`."""
    rng, shape = np.random.default_rng(seed), (length, WORLDS)
    done = rng.random(shape) < 0.3
    terminated, t = done & (rng.random(shape) < 0.5), np.zeros(shape, np.int32)
    for row in range(1, length):
        t[row] = np.where(done[row - 1], 0, t[row - 1] + 1)
    obs = (10 * np.arange(length)[:, None] + np.arange(WORLDS)).astype(np.uint8)
    return jvec.Step(
        **{"obs": obs, "next_obs": obs + 5, "action": obs.astype(np.int32)},
        **{"reward": rng.normal(size=shape).astype("f"), "alive": np.ones(shape, bool)},
        **{"done": done, "terminated": terminated, "truncated": done & ~terminated, "t": t},
        episode=(done.cumsum(0) - done).astype(np.int32),
        **dict.fromkeys(("episode_return", "info", "extras")),
    )


def filled(traj, **options):
    buffer = replay.init(traj, WORLDS * ROWS, **options)
    for start in range(0, len(traj.done), LENGTH):
        buffer = replay.add(buffer, jax.tree.map(lambda x, at=start: x[at : at + LENGTH], traj))
    return buffer


def span(traj, obs, most):
    """The times from this step on, to the end of its episode or of the trajectory."""
    first, world = divmod(int(obs), 10)
    times = list(range(first, min(first + most, len(traj.done))))
    ends = [index for index, time in enumerate(times) if traj.done[time, world]]
    return times[: ends[0] + 1] if ends else times, world


@given(seed=st.integers(0, 999), adds=st.integers(1, 12), n_steps=st.sampled_from([1, 4]))
def test_transitions_stop_at_an_episodes_end_and_at_the_write_head(seed, adds, n_steps):
    traj = history(seed, adds * LENGTH)
    drawn = jax.device_get(replay.sample(filled(traj), seed, 500, n_steps=n_steps, gamma=0.5))
    assert drawn.obs.dtype == drawn.next_obs.dtype == np.uint8
    assert set(drawn.obs) == set(traj.obs[-ROWS:].ravel())
    for obs, action, reward, next_obs, discount in zip(*drawn[:5], strict=True):
        times, world = span(traj, obs, n_steps)
        assert (action, next_obs) == (obs, traj.next_obs[times[-1], world])
        assert reward == pytest.approx(
            traj.reward[times, world] @ 0.5 ** np.arange(len(times)), 1e-4
        )
        assert discount == (0 if traj.terminated[times[-1], world] else 0.5 ** len(times))


@given(seed=st.integers(0, 999), adds=st.integers(1, 12))
def test_sequences_stop_there_too(seed, adds):
    traj = history(seed, adds * LENGTH)
    drawn = jax.device_get(replay.sample_sequences(filled(traj), seed, 100, ROWS))
    for obs, mask in zip(drawn.steps.obs.T, drawn.mask.T, strict=True):
        times, world = span(traj, obs[0], ROWS)
        assert mask.tolist() == [index < len(times) for index in range(ROWS)]
        assert obs.tolist() == [*traj.obs[times, world], *[0] * (ROWS - len(times))]


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.bfloat16])
@pytest.mark.parametrize("has_turns", [False, True])
def test_narrow_rewards_are_summed_in_float32(dtype, has_turns):
    never, t = np.zeros((4, WORLDS), bool), np.arange(4, dtype=np.int32).repeat(WORLDS)
    traj = history(0, 4).replace(done=never, terminated=never, t=t.reshape(4, -1))
    traj = traj.replace(reward=jnp.ones(never.shape, dtype), episode=0 * traj.episode)
    traj = traj.replace(acting=~never if has_turns else None)
    drawn = replay.sample(filled(traj), 0, 50, n_steps=3, gamma=0.999)
    is_first = drawn.obs < 10
    assert drawn.reward[is_first][0] == pytest.approx(2.997001)
    assert drawn.discount[is_first][0] == pytest.approx(0.997003)

    returns = jvec.trajectories.discounted_returns(traj, gamma=0.999)
    advantages, _ = jvec.trajectories.gae(traj, *[0 * traj.reward] * 2, gamma=0.999, lam=1)
    assert returns[1, 0] == advantages[1, 0] == pytest.approx(2.997001)


def test_a_restart_that_ends_no_episode_is_not_crossed():
    piece = history(0, LENGTH).replace(done=np.zeros((LENGTH, WORLDS), bool))
    piece = piece.replace(t=np.int32([[0] * 3, [1] * 3]), episode=0 * piece.episode)
    buffer = replay.add(replay.add(replay.init(piece, WORLDS * ROWS), piece), piece)
    assert replay.sample_sequences(buffer, 0, 100, ROWS).mask.sum(0).max() == LENGTH


def test_priorities_set_the_odds_and_the_weights():
    size, traj = WORLDS * ROWS, history(0, 8)
    errors = np.linspace(-3, 7, size, dtype="f") + 0.1
    buffer = replay.set_priorities(
        filled(traj, prioritized=True), jnp.arange(size), errors, alpha=0.5
    )
    drawn, odds = replay.sample(buffer, 0, 50_000, beta=0.7), np.abs(errors.astype(float)) ** 0.5
    counts = np.bincount(drawn.index, minlength=size)
    assert stats.chisquare(counts, 50_000 * odds / odds.sum()).pvalue > 0.01
    np.testing.assert_allclose(drawn.weight, (odds.min() / odds[drawn.index]) ** 0.7, rtol=1e-5)

    newest = replay.add(buffer, jax.tree.map(lambda x: x[:LENGTH], traj))  # rows 1 and 2
    drawn, odds[3:9] = replay.sample(newest, 0, 50_000, beta=0.7), odds.max()
    np.testing.assert_allclose(drawn.weight, (odds.min() / odds[drawn.index]) ** 0.7, rtol=1e-5)


def test_a_donated_buffer_is_written_in_place():
    traj = history(0, LENGTH)
    buffer = replay.init(traj, 3000)
    address = buffer.steps.reward.unsafe_buffer_pointer()
    after = jax.jit(replay.add, donate_argnums=0)(buffer, traj)
    assert (after.steps.reward.unsafe_buffer_pointer(), after.size) == (address, 6)


def test_under_jit_an_empty_buffer_cannot_pass_for_data():
    empty = replay.init(history(0, LENGTH), 30)
    assert np.isnan(jax.jit(lambda buffer: replay.sample(buffer, 0, 4).reward)(empty)).all()


TRAJ = history(0, LENGTH)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: replay.init(TRAJ, 10**14), MemoryError, "A replay buffer of .* needs"),
        (lambda: replay.sample_sequences(filled(TRAJ), 0, 2**31 - 1, 7), MemoryError, "A draw"),
        (lambda: replay.init(TRAJ.obs, 9), TypeError, "must be a jvec.Step"),
        (lambda: replay.init(TRAJ.replace(t=None), 9), ValueError, r"needs traj\.t"),
        (lambda: replay.add(replay.init(TRAJ, 3), TRAJ), ValueError, "6 frames do not fit"),
        (
            lambda: replay.add(filled(TRAJ), TRAJ.replace(obs=TRAJ.reward)),
            ValueError,
            "obs .* uint8",
        ),
        (lambda: replay.sample(replay.init(TRAJ, 9), 0, 1), ValueError, "is empty"),
        (lambda: replay.sample(filled(TRAJ), 0, 1, n_steps=8), ValueError, "at most 7"),
        (lambda: replay.sample(filled(TRAJ), 0, 1, gamma=2), ValueError, "between 0 and 1"),
        (
            lambda: replay.set_priorities(filled(TRAJ), TRAJ.t, TRAJ.t),
            ValueError,
            "prioritized=True",
        ),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
