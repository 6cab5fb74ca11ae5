"""Breakout, Freeway and SpaceInvaders against minatar, and the actions of all five games."""

import collections
import itertools

import jax
import numpy as np
import pytest
from minatar import environments
from minatar.gym import BaseEnv
from scipy import stats

import jvec
from jvec.envs.minatar import _game
from jvec.envs.minatar.breakout import Board
from jvec.envs.minatar.freeway import Road
from jvec.envs.minatar.space_invaders import Sky

from helpers import assert_same

MODULES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}
NOOP, LEFT, UP, RIGHT, DOWN, FIRE = range(6)
DIAGONALS = [(-1, -1), (1, -1), (1, 1), (-1, 1)]  # by the reference's `ball_dir`
PACES = np.array([-1, 1, -2, 2, -3, 3, -4, 4, -5, 5])  # by digit; negative is leftwards


class Dealt:
    """Stands in for the reference's generator, and answers with one of our draws."""

    def __init__(self, draws):
        self.draws = draws

    def paces(self):
        return PACES[[int(digit) for digit in reversed(f"{self.draws[1]:04}{self.draws[0]:04}")]]

    def randint(self, *bounds):
        if bounds == (2,):
            return self.draws[0]
        assert bounds == (1, 6, 8)
        return abs(self.paces())

    def rand(self, *shape):
        return (self.paces() > 0).astype(float) if shape else self.draws[0] / 2**24


def masks(grid):
    return grid.astype(int) @ (1 << np.arange(grid.shape[-1]))


def board(game):
    ball = game.ball_x, game.ball_y, *DIAGONALS[game.ball_dir], game.last_x, game.last_y
    return Board(game.pos, *ball, masks(game.brick_map[1:4].ravel()), game.strike)


def road(game):
    cars, _, wait, pace = np.array(game.cars).T
    clock = environments.freeway.time_limit - game.terminate_timer
    packed = np.uint32(np.array([cars, 2 * abs(pace) - 2 + (pace > 0), wait]) @ 16 ** np.arange(8))
    return Road(game.pos, game.move_timer, *packed, clock)


def by_lane(digits):
    return np.asarray(digits)[:, None] >> 4 * np.arange(8) & 15


def sky(game):
    grids = map(masks, (game.alien_map, game.f_bullet_map, game.e_bullet_map))
    timers = game.alien_move_timer, game.alien_shot_timer, game.shot_timer
    return Sky(game.pos, *grids, game.alien_dir, game.enemy_move_interval, *timers)


COPY = {"Breakout": board, "Freeway": road, "SpaceInvaders": sky}


def stack(trees):
    def join(*leaves):
        joined = np.array(leaves)
        return joined.astype({"i": np.int32, "f": np.float32}.get(joined.dtype.kind, joined.dtype))

    return jax.tree.map(join, *trees)


def reference(name, **options):
    return BaseEnv(MODULES[name], **options)


def outcome(name, game, reward, terminated):
    return COPY[name](game), float(reward), bool(terminated), game.state()


def compare_steps(name, cases, **options):
    """`cases` yields a reference game, a move and draws. Returns what the steps did."""
    given, expected = [], []
    for game, move, draws in cases:
        given.append((COPY[name](game), move, np.array(draws, int)))
        game.random, game.terminal = Dealt(draws), False
        expected.append(outcome(name, game, *game.act(move)))

    def step(env, *case):
        game, reward, terminated = env._play(*case)
        return game, reward, terminated, env._screen(game)

    env, given, expected = jvec.make(f"MinAtar/{name}-v0", **options), stack(given), stack(expected)
    assert_same(jax.jit(jax.vmap(step, (None, 0, 0, 0)))(env, *given), expected, 0)
    return given[0], *expected[:3]


def test_breakout_from_every_position_of_ball_and_paddle():
    def cases():
        game, random = reference("Breakout").game.env, np.random.default_rng(0)
        for x, y, direction in itertools.product(range(10), range(9), range(4)):
            paddles = itertools.product(range(10), range(6)) if y == 8 else [(x, NOOP)]
            for (paddle, move), density, strike in itertools.product(
                paddles, [0, 0.5] if y == 8 else [0, 0.1, 0.5, 0.9, 1, "last"], [False, True]
            ):
                game.ball_x, game.ball_y, game.ball_dir = x, y, direction
                game.pos, game.strike = paddle, strike
                game.brick_map[:] = 0
                if density == "last":
                    dx, dy = DIAGONALS[direction]
                    game.brick_map[np.clip(y + dy, 1, 3), np.clip(x + dx, 0, 9)] = 1
                else:
                    game.brick_map[1:4] = random.random((3, 10)) < density
                yield game, move, []

    before, after, reward, terminated = compare_steps("Breakout", cases())
    saved = (before.y == 8) & (before.dy == 1) & ~terminated
    assert (saved & (after.dx == before.dx)).any()
    assert (saved & (after.dx != before.dx) & (after.x != before.x)).any()
    assert (before.touching & after.touching & (reward == 0)).any()
    assert ((reward == 1) & (after.bricks == 0)).any()
    assert set(terminated[after.bricks > before.bricks]) == {False, True}


def test_freeway_from_every_position_of_chicken_and_car():
    def cases():
        game, random = reference("Freeway").game.env, np.random.default_rng(0)
        for row, column, move, rest, _ in itertools.product(
            range(1, 10), range(10), range(6), [0, 0, 1, 3], range(3)
        ):
            game.pos, game.move_timer = row, rest
            game.terminate_timer = random.choice([0, 1, 2500])
            game.cars = [
                [(column + lane) % 10, lane, random.choice([0, 1, abs(pace)]), pace]
                for lane, pace in enumerate(random.choice(PACES, 8), 1)
            ]
            yield game, move, random.integers(10_000, size=2)

    before, after, reward, terminated = compare_steps("Freeway", cases())
    hit = (before.chicken < 8) & (after.chicken == 9) & (reward == 0) & (before.rest > 0)
    old, new = by_lane(before.cars), by_lane(after.cars)
    lanes = np.flatnonzero(hit), before.chicken[hit] - 1
    assert set(zip(old[lanes], new[lanes], strict=True)) == {
        (3, 4), (5, 4), (4, 4), (4, 3), (4, 5)
    }  # fmt: skip
    assert {-9, 9} < set((new - old).ravel())
    assert set(by_lane(after.kinds)[reward == 1].ravel()) == set(range(10))
    assert set(after.clock[terminated]) == {2501}


@pytest.mark.parametrize("ramping", [True, False])
def test_space_invaders_from_crowded_and_nearly_empty_skies(ramping):
    def cases():
        game = reference("SpaceInvaders", difficulty_ramping=ramping).game.env
        random = np.random.default_rng(0)
        for _ in range(3000):
            top, left = random.integers(10, size=2)
            rows, columns = random.integers([[4], [6]], size=(2, random.choice([1, 2, 3, 8, 60])))
            game.alien_map[:] = 0
            game.alien_map[np.minimum(top + rows, 9), np.clip(left + columns - 2, 0, 9)] = 1
            game.e_bullet_map[:] = random.random((10, 10)) < 0.05
            game.f_bullet_map[:9] = random.random((9, 10)) < random.choice([0.05, 0.6])
            game.pos, game.alien_dir = random.integers(10), random.choice([-1, 1])
            game.enemy_move_interval = random.choice([6, 7, 12])
            timers = random.choice([0, 0, 1, 4], 3)
            game.alien_move_timer, game.alien_shot_timer, game.shot_timer = timers
            yield game, random.integers(6), []

    before, after, reward, terminated = compare_steps(
        "SpaceInvaders", cases(), difficulty_ramping=ramping
    )
    new_wave = reward == np.bitwise_count(before.aliens).sum(1)
    ramps = set(zip(before.interval[new_wave], after.interval[new_wave], strict=True))
    assert ramps == {(6, 6), (7, 7 - ramping), (12, 12 - ramping)}
    assert set(terminated[new_wave]) == {False, True}
    assert reward.max() > 1

    def under(masks):
        return masks >> after.cannon & 1 == 1

    bombed, turned = under(before.bombs[:, 8]), after.heading != before.heading
    rammed, overrun = under(before.aliens[:, 9]), under(after.aliens[:, 9])
    causes = np.array([bombed, rammed, overrun, turned & (before.aliens[:, 9] > 0)])
    assert (causes & terminated & (causes.sum(0) == 1)).any(1).all()  # each is enough alone

    columns = np.bitwise_or.reduce(before.aliens, 1)
    tie = under(columns << 1) & ~under(columns) & under(columns >> 1)
    assert (tie & (before.bomb_in == 0) & (before.march_in > 0)).any()


def expert(name, game):
    """A move that is good enough to reach the later stages of a game."""
    if name == "Freeway":
        return UP
    if name == "Breakout":
        dx, dy = DIAGONALS[game.ball_dir]
        target = game.ball_x + dx * (dy < 0 or game.ball_y < 8 or game.brick_map.sum() % 2)
    elif game.e_bullet_map[5:9, game.pos].any():
        return LEFT if game.pos > 4 else RIGHT
    else:
        columns = np.flatnonzero(game.alien_map.any(0))
        target = columns[abs(columns - game.pos).argmin()]
        if game.shot_timer == 0 and abs(target - game.pos) < 3:
            return FIRE
    return [NOOP, RIGHT, LEFT][int(np.sign(target - game.pos))]


@pytest.mark.parametrize(
    ("name", "options", "least_return"),
    [
        ("Breakout", {}, 31),  # a second wall
        ("Freeway", {}, 10),
        ("Freeway", {"player_speed": 1, "duration": 400}, 5),
        ("SpaceInvaders", {}, 25),  # a second wave
        ("SpaceInvaders", {"shot_cool_down": 1}, 7 * 24),  # the end of the ramp
        ("SpaceInvaders", {"enemy_move_interval": 3, "enemy_shot_interval": 7}, 5),
    ],
)
def test_whole_episodes_agree_with_no_state_copied(name, options, least_return, monkeypatch):
    env = jvec.make(f"MinAtar/{name}-v1", **options)
    theirs = reference(name, use_minimal_action_set=True)
    for option, value in options.items():
        constant = ("time_limit", value - 1) if option == "duration" else (option, value)
        monkeypatch.setattr(getattr(environments, MODULES[name]), *constant)

    reset_keys, step_keys = jax.random.split(jax.random.key(0), (2, 6000))
    starts = np.array(jax.vmap(lambda key: _game._draw(key, env._START_DRAWS))(reset_keys))
    draws = np.array(jax.vmap(lambda key: _game._draw(key, (2**24, *env._STEP_DRAWS)))(step_keys))
    game, ended, given, expected, returns = theirs.game.env, True, [], [], []
    for start, drawn in zip(starts, draws, strict=True):
        if ended:
            game.random, theirs.game.last_action = Dealt(start), NOOP
            theirs.reset()
            returns.append(0)
        given.append((bool(ended), theirs.action_set.index(expert(name, game))))
        theirs.game.random, game.random = Dealt(drawn), Dealt(drawn[1:])
        _, reward, ended, _, _ = theirs.step(given[-1][1])
        expected.append(outcome(name, game, reward, ended))
        returns[-1] += reward

    def step(world, given):
        reset_key, step_key, (fresh, action) = given
        world = jax.lax.cond(fresh, lambda: env.reset(reset_key), lambda: world)
        world, reward, terminated = env.step(step_key, world, action)
        return world, (world.game, reward, terminated, env.observe(world))

    first = jax.jit(env.reset)(reset_keys[0])
    _, got = jax.lax.scan(step, first, (reset_keys, step_keys, stack(given)))
    assert_same(got, stack(expected), 0)
    assert len(returns) > 1
    assert max(returns) >= least_return


@pytest.mark.parametrize("name", COPY)
def test_starts_are_distributed_as_the_reference(name):
    theirs, count = reference(name), 2000
    theirs.seed(0)
    screens = np.array([theirs.reset()[0] for _ in range(count)])
    env = jvec.make(f"MinAtar/{name}-v1")
    ours = np.array(jvec.observe(env, jvec.reset(env, 0, count)))
    lit = screens.mean(0)
    assert (abs(ours.mean(0) - lit) <= 5 * np.sqrt(2 * lit * (1 - lit) / count)).all()


def test_freeway_draws_every_lane_afresh_and_independently():
    env = jvec.make("MinAtar/Freeway-v1", sticky_action_prob=0)
    state = jvec.reset(env, 0, 5000)
    first = state.world.game
    about_to_cross = first._replace(chicken=first.chicken * 0 + 1, rest=first.rest * 0)
    state = state.replace(world=state.world._replace(game=about_to_cross))
    second = jvec.step(env, state, np.ones(5000, np.int32))[0].world.game
    lanes = np.hstack([by_lane(first.kinds), by_lane(second.kinds)]).T
    for one, other in itertools.combinations(lanes, 2):
        pairs = collections.Counter(zip(one, other, strict=True))
        assert len(pairs) == 100
        assert stats.chisquare(list(pairs.values())).pvalue > 1e-5


def moves_made(env, actions, last_moves, monkeypatch):
    """The moves that reach the rules, which are replaced by a spy."""
    monkeypatch.setattr(type(env), "_play", lambda self, game, move, draws: (game, move, False))
    keys = jax.random.split(jax.random.key(0), len(actions))
    worlds = _game.World(None, np.int32(last_moves))
    worlds, moves, _ = jax.jit(jax.vmap(env.step))(keys, worlds, np.int32(actions))
    np.testing.assert_array_equal(worlds.last_move, moves)
    return np.array(moves)


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("name", MODULES)
def test_spaces_action_sets_and_sticky_actions(name, version, monkeypatch):
    env = jvec.make(f"MinAtar/{name}-v{version}")
    theirs = reference(name, use_minimal_action_set=version == 1)
    assert env.action_space.n == theirs.action_space.n
    assert env.observation_space.shape == theirs.observation_space.shape
    assert env.observation_space.dtype == theirs.observation_space.dtype
    assert env.max_steps is None

    pairs = list(itertools.product(range(theirs.action_space.n), theirs.action_set)) * 1000
    actions, last_moves = np.array(pairs).T
    moves, asked = (
        moves_made(env, actions, last_moves, monkeypatch),
        np.take(theirs.action_set, actions),
    )
    assert ((moves == asked) | (moves == last_moves)).all()
    stuck = (moves != asked)[asked != last_moves]
    assert stats.binomtest(stuck.sum(), stuck.size, theirs.game.sticky_action_prob).pvalue > 1e-3


@pytest.mark.parametrize(("probability", "move"), [(0, RIGHT), (1, LEFT)])
def test_actions_never_or_always_stick(probability, move, monkeypatch):
    env = jvec.make("MinAtar/Breakout-v0", sticky_action_prob=probability)
    assert set(moves_made(env, [RIGHT] * 1000, [LEFT] * 1000, monkeypatch)) == {move}


def test_the_last_action_does_not_outlive_its_episode():
    env = jvec.make("MinAtar/Breakout-v0", sticky_action_prob=1, max_steps=1)
    state = jvec.reset(env, 0)
    state = state.replace(world=state.world._replace(last_move=np.int32(LEFT)))
    paddles = jvec.rollout(env, lambda key, obs: RIGHT, state, 2)[1].next_obs[:, 9, :, 0]
    assert paddles.argmax(1).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("Breakout", "sticky_action_prob", 1.1),
        ("Freeway", "duration", 0),
        ("SpaceInvaders", "enemy_move_interval", 0),
    ],
)
def test_impossible_options_are_refused(name, option, value):
    with pytest.raises(ValueError, match=option):
        jvec.make(f"MinAtar/{name}-v1", **{option: value})


@pytest.mark.parametrize("name", COPY)
def test_pictures_show_the_observation(name):
    env = jvec.make(f"MinAtar/{name}-v1")
    world = jvec.reset(env, 0).world
    centres = (25.6 * (np.arange(10) + 0.5)).astype(int)
    cells = env.render(world)[np.ix_(centres, centres)]
    lit = np.array(jax.jit(env.observe)(world)).any(-1)
    np.testing.assert_array_equal((cells != cells[9, 0]).any(-1), lit)
