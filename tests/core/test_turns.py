"""Turns, matches, forks and fixed opponents."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jvec
from jvec import trajectories, wrappers
from jvec.learn import replay

from helpers import Counter, Relay, Walk, assert_same, constant, index, play

GAME = jvec.make("TicTacToe-v0")


class InOrder(jvec.Policy):
    """Takes the free cell that it ranks highest."""

    ranks: jax.Array

    def act(self, key, obs, memory):
        is_free = ~obs[..., :2].any(-1).reshape(*obs.shape[:-3], 9)
        return jnp.where(is_free, self.ranks, -99).argmax(-1), memory, None


LOWEST, HIGHEST = InOrder(-jnp.arange(9)), InOrder(jnp.arange(9))


def test_actions_out_of_turn_are_ignored():
    state = jvec.reset(Relay(), 0)
    assert jvec.acting(Relay(), state).tolist() == [True, False]
    state, step = jvec.step(Relay(), state, [1, 99])
    assert (step.acting.tolist(), step.reward.tolist()) == ([True, False], [0, 0])
    assert (state.world["last"], jvec.acting(Relay(), state).tolist()) == (1, [False, True])
    assert np.isnan(jvec.step(Relay(), state, [1, 99])[1].reward).all()
    assert jvec.acting(Counter(), jvec.reset(Counter(), 0)) is None
    assert play(Counter(), 1).acting is None


@pytest.mark.parametrize(
    "env", [GAME, wrappers.TransformAction(GAME, abs)], ids=["plain", "mapped"]
)
def test_an_illegal_move_is_an_invalid_action(env):
    state, _ = jvec.step(env, jvec.reset(env, 0, 2), [[0, 0], [0, 0]])
    after, step = jvec.step(env, state, [[0, 0], [0, 1]])
    assert np.isnan(step.reward).tolist() == [[True, True], [False, False]]
    assert_same(index(after.world, 0), index(after.world, 1))  # the lowest legal move was made
    with pytest.raises(Exception, match=r"an illegal move.* in world \[0\]"):
        jvec.step(env, state, [[0, 0], [0, 1]], checked=True)


@pytest.mark.parametrize("size", [2, 9, 32, 82])
def test_every_legal_move_is_as_likely(size):
    legal = np.random.default_rng(size).random(size) < 0.6
    legal[-1] = True
    keys = jax.random.split(jax.random.key(0), 20_000)
    drawn = jax.jit(jax.vmap(jvec.random.among, (0, None)))(keys, np.stack([legal, legal & False]))
    counts = np.bincount(drawn[:, 0], minlength=size)
    assert (counts[~legal].sum(), drawn[:, 1].max()) == (0, 0)
    assert stats.chisquare(counts[legal]).pvalue > 1e-3


def test_wrappers_keep_to_the_turns():
    traj = play(wrappers.FrameStack(wrappers.StickyActions(GAME, 1.0), 2), 20, 8)
    assert np.isfinite(traj.reward).all()
    assert (traj.acting[..., 1] == traj.t % 2).all()
    sticky = wrappers.StickyActions(Relay(), 1.0)
    state = jvec.reset(sticky, 0)
    for action, made in [([1, 0], 1), ([1, 0], 0), ([0, 1], 1)]:
        state, _ = jvec.step(sticky, state, action)
        assert state.world.inner["last"] == made
    with pytest.raises(ValueError, match="it has turns"):
        jvec.reset(wrappers.ActionRepeat(GAME, 2), 0)


def test_check_env_wants_a_player_with_a_move():
    class Stalls(Relay):
        def acting(self, world):
            return jnp.arange(2) == world["t"]

    class Stuck(Relay):
        def action_mask(self, world):
            return jnp.full((2, 2), world["t"] < 1)

    others = "purity", "jit", "agreement", "key_reuse", "vmap"
    for env, fault in [(Stalls(), "nobody's turn"), (Stuck(), "no legal action")]:
        with pytest.raises(jvec.testing.EnvCheckError, match=fault):
            jvec.testing.check_env(env, skip=others)


@pytest.fixture(scope="module")
def relay():
    """Both always play 1. Seat 0 is paid on steps 1 and 3, and seat 1 on step 2."""
    return play(Relay(), 5, 1, constant(jnp.ones(2, int)))


def test_rewards_out_of_turn_count_towards_the_last_move(relay):
    returns = trajectories.discounted_returns(relay, gamma=0.5)[:4, 0]
    assert returns.tolist() == [[0.625, 0], [0, 0.5], [0.5, 0], [0, 0]]

    values = jnp.where(relay.acting, 8.0, np.nan)  # those of waiting players must not be read
    following = jnp.concatenate([values[1:], jnp.full((1, 1, 2), 4.0)])
    advantages, targets = trajectories.gae(relay, values, following, gamma=0.5, lam=0.5)
    # Step 0: 0.5 * 1 + 0.25 * (0.5 * 8 + 0.5 * 0.5). Step 4 is cut off, and bootstraps.
    assert targets[:, 0].tolist() == [[1.5625, 0], [0, 1.5], [0.5, 0], [0, 0], [2, 0]]
    assert_same(advantages, jnp.where(relay.acting, targets - 8, 0))


def test_replay_spans_a_players_own_moves(relay):
    relay = relay.replace(next_obs=jnp.broadcast_to(jnp.arange(5.0)[:, None, None], (5, 1, 2)))
    buffer = replay.add(replay.init(relay, 8), relay)

    def transitions(n_steps):
        drawn = index(replay.sample(buffer, 0, 200, n_steps=n_steps, gamma=0.5), ...)
        parts = drawn.reward, drawn.discount, drawn.next_obs
        return {
            (int(drawn.index[i]), int(seat)): [float(x[i, seat]) for x in parts]
            for i, seat in np.argwhere(drawn.alive)
        }

    ends = {(2, 0): [0.5, 0, 3], (3, 1): [0, 0, 3]}  # step 4 still waits for its reply
    assert transitions(1) == {(0, 0): [0.5, 0.25, 1], (1, 1): [0.5, 0.25, 2]} | ends
    assert transitions(2) == {(0, 0): [0.625, 0, 3], (1, 1): [0.5, 0, 3]} | ends


def test_forks_have_futures_of_their_own():
    env, stay = Walk(), constant(jnp.zeros(3))
    state = jvec.reset(env, 0, 3)
    copies = jvec.fork(state, 1, (2, 4))
    assert_same(index(copies.world, (1, 2)), state.world)
    futures = [jvec.rollout(env, stay, each, 1)[1].reward.ravel() for each in (state, copies)]
    assert len(set(np.concatenate(futures))) == 3 + 24
    alone = jvec.fork(jax.tree.map(lambda x: x[2], state), 1, (2, 4))
    assert_same(alone, index(copies, np.s_[:, :, 2]))
    assert (jvec.fork(state, 2, (2, 4)).streams.low != copies.streams.low).all()
    with pytest.raises(ValueError, match="one key"):
        jvec.fork(state, jax.random.split(jax.random.key(0)), 2)


def wilson(wins, count):
    return pytest.approx(stats.binomtest(wins, count).proportion_ci(method="wilson"))


class Cards(jvec.Env):
    """Each seat sees its own card, and is paid its guess times the other's, for three steps."""

    max_steps: int | None = 3

    @property
    def action_space(self):
        return jvec.Box(-9, 9, (2,))

    def reset(self, key):
        return 2.0 * jvec.random.bernoulli(key, shape=(2,)) - 1

    def step(self, key, world, action):
        return world, action * world[::-1], False

    def observe(self, world):
        return world


class Echo(Cards):
    """Each seat is paid the other's action."""

    def step(self, key, world, action):
        return world, action[::-1], False


def still(key, obs):
    return 0.0


def peek(key, obs):
    return obs[::-1]


def test_a_seat_sees_only_its_own_card():
    match = jvec.evaluate(Cards(), peek, range(200), versus=peek)
    cards = jvec.reset(Cards(), jax.vmap(jax.random.key)(jnp.arange(200))).world
    expected = np.stack([3 * cards.prod(1)] * 2, 1)  # it can only guess that they are equal
    assert_same((match.returns, match.opponent_returns), (expected, expected))
    assert match.summary().draws.interval == wilson(200, 200)  # each deal is a sample

    env = wrappers.Versus(Echo(), peek, seat=0)
    state = jvec.reset(env, 0, 16)
    assert_same(jvec.step(env, state, np.zeros(16))[1].reward, state.world.inner[:, 1])


class Says(jvec.Policy):
    number: float

    def act(self, key, obs, memory):
        return jnp.full(2, self.number), memory, None


def test_a_new_pool_takes_effect_with_the_next_episode():
    def heard(env, state, length):
        state, traj = jvec.rollout(env, still, state, length)
        return state, np.asarray(traj.reward).T.tolist(), traj

    first = wrappers.Versus(Echo(), [Says(1.0), Says(2.0)])
    state, begun, _ = heard(first, jvec.reset(first, 0, 8), 1)
    assert {x for (x,) in begun} == {1, 2}

    second = first.replace(opponent=[Says(2.0), Says(3.0)])
    _, rewards, _ = heard(second, state, 3)
    assert [x[:2] for x in rewards] == [2 * x for x in begun]
    assert {x[2] for x in rewards} == {2, 3}

    # Opponent 1 is now in neither pool, and nobody takes over its games.
    _, rewards, traj = heard(second.replace(opponent=[Says(3.0), Says(4.0)]), state, 3)
    assert traj.truncated[0].tolist() == [x == [1] for x in begun]
    assert [x[0] for x in rewards] == [2 * (x == [2]) for x in begun]

    stored = state.replace(world=state.world._replace(opponent=jnp.arange(8) % 2))  # as released
    assert [x[0] for x in heard(first, stored, 3)[1]] == [1, 2] * 4


def test_an_opponent_function_changes_between_episodes():
    env = wrappers.Versus(Echo(), constant(np.ones(2)))
    state, _ = jvec.step(env, jvec.reset(env, 0), 0.0)
    other = wrappers.Versus(Echo(), constant(np.full(2, 2.0)))
    state, step = jvec.step(other, state, 0.0)
    assert (step.reward, step.truncated, jvec.step(other, state, 0.0)[1].reward) == (0, True, 2)


def test_a_match_swaps_the_seats():
    """Counting up from 0 and down from 8, whoever starts fills a row first."""
    match = jvec.evaluate(GAME, LOWEST, range(40), versus=HIGHEST)
    assert (match.returns == np.array([1, -1])).all()
    summary = match.summary()
    assert (summary.wins.rate, summary.draws.rate, summary.score.rate) == (0.5, 0, 0.5)
    assert summary.draws.interval == wilson(0, 1)
    assert "same two games" in str(summary)

    mirror = jvec.evaluate(GAME, LOWEST, range(40), versus=LOWEST, random_moves=4)
    assert_same(mirror.returns[:, 0], -mirror.returns[:, 1])  # one opening for both games
    assert len(set(mirror.games[0].lengths.tolist())) > 1
    assert mirror.summary().caveats == ()
    opened = jvec.evaluate(GAME, LOWEST, range(40), versus=LOWEST, random_moves=1).summary()
    assert (opened.count, opened.samples) == (40, 9)
    assert "9 distinct openings" in str(opened)
    broken = mirror.replace(games=(mirror.games[0].replace(returns=np.full((40, 2), np.nan)),) * 2)
    assert np.isnan(broken.summary().wins.rate)
    with pytest.raises(ValueError, match="two alike agents"):
        jvec.evaluate(Counter(), constant(0), [0], versus=constant(0))


def test_versus_plays_the_other_seat_from_a_pool():
    env = wrappers.Versus(GAME, [LOWEST, HIGHEST], weights=[1, 3])
    assert (env.action_space, env.observation_space.shape) == (jvec.Discrete(9), (3, 3, 3))
    state = jvec.reset(env, 0, 512)
    seat, opponent = np.asarray(state.world.seat), np.asarray(state.world.opponent == env._ids[1])
    assert (seat.mean(), opponent.mean()) == pytest.approx((0.5, 0.75), abs=0.06)
    opened = jvec.observe(env, state)[..., 1].reshape(512, 9)
    assert (opened == (seat[:, None] & (np.arange(9) == 8 * opponent[:, None]))).all()

    _, traj = jvec.rollout(env, LOWEST, state, 4)
    first = np.where(traj.episode == 0, traj.reward, 0).sum(0)
    assert (first == 1 - 2 * seat).all()  # against either, the first to move wins
    assert np.isnan(jvec.step(env, state, np.zeros(512, int))[1].reward).sum() == opened[:, 0].sum()
    with pytest.raises(ValueError, match="one for each opponent"):
        wrappers.Versus(GAME, [LOWEST], weights=[1, 1])
