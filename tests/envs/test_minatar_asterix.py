"""Asterix against minatar, step for step."""

import jax
import numpy as np
import pytest
from minatar.environments.asterix import Env as Reference
from minatar_replay import Dice, assert_agree, record, replay, stack

import jvec
from jvec.envs.minatar._game import DOWN, FIRE, LEFT, NOOP, RIGHT, UP
from jvec.envs.minatar.asterix import Asterix, Board

RANGES = Asterix._STEP_DRAWS


def convert(reference):
    columns, taken, rightward, gold = np.zeros(10, np.int8), 0, 0, 0
    for column, row, right, is_gold in filter(None, reference.entities):
        columns[row] = column
        taken, rightward, gold = taken | 1 << row, rightward | right << row, gold | is_gold << row
    return Board(
        *np.int32([reference.player_y, reference.player_x]),
        *np.uint32([taken, rightward, gold]),
        columns,
        *np.int32([reference.spawn_timer, reference.move_timer]),
        np.int32(102 * reference.ramp_index + 100 - reference.ramp_timer),
    )


def tidy(games):
    taken = games.taken[..., None] >> np.arange(10) & 1
    return games._replace(
        rightward=games.rightward & games.taken,
        gold=games.gold & games.taken,
        columns=games.columns * taken,
    )


def act(reference, move, draws):
    reference.random = Dice(zip(draws.tolist(), RANGES, strict=True))
    return reference.act(move)


def random_play(seed, length, ramping):
    rng = np.random.default_rng(seed)
    moves, draws = rng.integers(6, size=length), rng.integers(RANGES, size=(length, 3), dtype="i4")
    return record(Reference(ramping), lambda _, t: moves[t], draws, convert, act)


def scene(move, things=(), draws=(0, 0, 0), **fields):
    """One step. Things are `(column, row, rightward, gold)`; the player starts at (5, 5)."""
    reference = Reference()
    vars(reference).update(fields)
    for thing in things:
        reference.entities[thing[1] - 1] = list(thing)
    return record(reference, lambda *_: move, np.int32([draws]), convert, act)


def test_start():
    start = jax.device_get(Asterix().reset(jax.random.key(0)).game)
    assert all(jax.tree.leaves(jax.tree.map(np.array_equal, start, convert(Reference()))))


@pytest.mark.parametrize("ramping", [True, False])
def test_long_play(ramping):
    records = [random_play(seed, 1300, ramping) for seed in range(8)]
    ours = replay(Asterix(difficulty_ramping=ramping), records)
    for played, expected in zip(ours, records, strict=True):
        assert_agree(played, expected, tidy)

    seen = stack(records)
    assert seen.rewards.sum() > 50
    assert seen.ends.sum() > 50
    assert seen.games.clock.max() == (9 * 102 if ramping else 0)
    if ramping:
        assert ((seen.games.taken == 0b0111111110) & (seen.games.spawn_wait == 0)).sum() > 50


FULL = [(2, row, True, False) for row in range(1, 9)]
# name: (arguments of `scene`, its fields, reward, terminated)
CASES = {
    "walks into gold": ((RIGHT, [(6, 5, True, True)]), {}, 1, False),
    "walks into an enemy": ((UP, [(5, 4, True, False)]), {}, 0, True),
    "gold arrives": ((NOOP, [(4, 5, True, True)]), {"move_timer": 0}, 1, False),
    "an enemy arrives": ((NOOP, [(6, 5, False, False)]), {"move_timer": 0}, 0, True),
    "swaps with gold": ((LEFT, [(4, 5, True, True)]), {"move_timer": 0}, 1, False),
    "swaps with an enemy": ((LEFT, [(4, 5, True, False)]), {"move_timer": 0}, 0, True),
    "outruns an enemy": ((RIGHT, [(4, 5, True, False)]), {"move_timer": 0}, 0, False),
    "catches leaving gold": (
        (RIGHT, [(9, 5, True, True)]),
        {"move_timer": 0, "player_x": 8},
        1,
        False,
    ),
    "meets a leaving enemy": (
        (LEFT, [(0, 5, False, False)]),
        {"move_timer": 0, "player_x": 1},
        0,
        True,
    ),
    "is spawned on": ((NOOP, [], (0, 1, 420)), {"spawn_timer": 0, "player_x": 0}, 0, True),
    "is handed gold": ((NOOP, [], (1, 0, 420)), {"spawn_timer": 0, "player_x": 9}, 1, False),
    "no lane is free": ((NOOP, FULL, (1, 0, 839)), {"spawn_timer": 0}, 0, False),
    "top wall": ((UP,), {"player_y": 1}, 0, False),
    "bottom wall": ((DOWN,), {"player_y": 8}, 0, False),
    "left wall": ((LEFT,), {"player_x": 0}, 0, False),
    "right wall": ((RIGHT,), {"player_x": 9}, 0, False),
    "fire does nothing": ((FIRE, [(6, 5, True, False)]), {}, 0, False),
}


def test_edge_cases():
    records = [scene(*arguments, **fields) for arguments, fields, *_ in CASES.values()]
    for name, played, expected in zip(CASES, replay(Asterix(), records), records, strict=True):
        assert (expected.rewards[0], expected.ends[0]) == CASES[name][2:], name
        assert_agree(played, expected, tidy)


def test_a_spawn_is_uniform_over_the_free_lanes_whichever_they_are():
    taken, places = np.arange(256, dtype=np.uint32) << 1, np.arange(RANGES[2], dtype=np.int32)
    start = convert(Reference())._replace(spawn_wait=np.int32(0))

    def spawned(taken, place):
        draws = jax.numpy.array([0, 0, place])
        return Asterix()._play(start._replace(taken=taken), NOOP, draws)[0].taken ^ taken

    lanes = np.asarray(jax.jit(jax.vmap(jax.vmap(spawned, (None, 0)), (0, None)))(taken, places))
    for before, chosen in zip(taken, lanes, strict=True):
        free = [1 << row for row in range(1, 9) if not before >> row & 1] or [0]
        np.testing.assert_array_equal(chosen, np.repeat(free, len(places) // len(free)))


def test_spawns_have_the_odds_of_the_reference():
    env = jvec.make("MinAtar/Asterix-v1")
    _, steps = jvec.rollout(env, lambda key, obs: NOOP, jvec.reset(env, 0, 4096), 11)
    assert not np.asarray(steps.next_obs)[:10, ..., 1:].any()
    things = np.asarray(steps.next_obs)[10][..., [1, 3]].mean(0)  # [row, column, (enemy, gold)]
    expected = np.zeros((10, 10, 2))
    expected[1:9, [1, 8]] = np.array([2 / 3, 1 / 3]) / 16  # the first spawn moves at once
    assert (abs(things - expected) <= 4 * np.sqrt(expected / 4096)).all()
