"""Seaquest against minatar, step for step."""

import jax
import numpy as np
import pytest
from minatar.environments.seaquest import Env as Reference
from minatar_replay import Dice, assert_agree, record, replay, stack

import jvec
from jvec.envs.minatar._game import DOWN, FIRE, LEFT, NOOP, RIGHT, UP
from jvec.envs.minatar._swimmers import Swimmers
from jvec.envs.minatar.seaquest import Sea, Seaquest

RANGES = Seaquest._STEP_DRAWS
CALM = (0, 1, 0, 0, 0)  # draws: a fish and a diver, both from the left of row 1


def queue(entities, slots):
    """From the reference's `[column, row, rightward, wait, reload]`, oldest first."""
    fields = np.zeros((5, slots), np.int8)
    for slot, (column, row, rightward, *timers) in enumerate(reversed(entities)):
        fields[:, slot] = row, column, 1 if rightward else -1, *timers, *(0, -1)[len(timers) :]
    return Swimmers(*fields)


def convert(reference):
    torpedoes = np.zeros(10, np.uint32)
    for column, row, rightward in reference.e_bullets:
        torpedoes[row] |= 1 << column + (0 if rightward else 16)
    return Sea(
        *np.int32([reference.sub_y, reference.sub_x, 1 if reference.sub_or else -1]),
        *np.int32([reference.oxygen, reference.diver_count, reference.ramp_index]),
        queue(reference.f_bullets, 2),
        queue(reference.divers, 2),
        queue(reference.e_fish + reference.e_subs, 32),
        torpedoes,
        *np.int32([reference.shot_timer, reference.d_spawn_timer, reference.e_spawn_timer]),
    )


def tidy(games):
    """Each queue becomes a sorted list of codes, with 0 for an empty slot."""

    def codes(swimmers):
        packed = sum((field.astype(np.int64) + 2) << 8 * i for i, field in enumerate(swimmers))
        return np.sort(packed * (swimmers.heading != 0))

    queues = {name: codes(getattr(games, name)) for name in ("shots", "divers", "enemies")}
    return games._replace(**queues)


def act(reference, move, draws):
    rolls = list(zip(draws.tolist(), RANGES, strict=True))
    reference.random = Dice(rolls if reference.e_spawn_timer == 0 else rolls[3:])
    outcome = reference.act(move)
    reference.surface = reference.sub_y == 0  # only a death leaves these two apart
    return outcome


def reference_at(level, ramping=True, **fields):
    reference = Reference(ramping)
    for _ in range(level):
        reference._surface()
    vars(reference).update({"diver_count": 0, **fields})
    reference.surface = reference.sub_y == 0
    return reference


def hunt(seed, length, ramping):
    """Chase divers, shoot, and surface with a full crew or an empty tank."""
    rng = np.random.default_rng(seed)

    def policy(sea, t):
        if sea.sub_y > 0 and (sea.oxygen < 12 or (sea.diver_count == 6 and rng.random() < 0.3)):
            return UP
        if not sea.divers or rng.random() < 0.6:
            return rng.choice([NOOP, LEFT, RIGHT, DOWN, FIRE, FIRE, UP if sea.sub_y > 1 else DOWN])
        column, row = sea.divers[0][:2]
        if row != sea.sub_y:
            return DOWN if row > sea.sub_y else UP
        return RIGHT if column > sea.sub_x else LEFT

    draws = rng.integers(RANGES, size=(length, 5), dtype="i4")
    level = [0, 0, 3, 10, 16, 18, 19, 19][seed] if ramping else 0
    return record(reference_at(level, ramping), policy, draws, convert, act)


def test_start():
    start = jax.device_get(Seaquest().reset(jax.random.key(0)).game)
    assert all(jax.tree.leaves(jax.tree.map(np.array_equal, start, convert(Reference()))))


@pytest.mark.parametrize("ramping", [True, False])
def test_long_play(ramping):
    records = [hunt(seed, 1500, ramping) for seed in range(8 if ramping else 2)]
    ours = replay(Seaquest(difficulty_ramping=ramping), records)
    for played, expected in zip(ours, records, strict=True):
        assert_agree(played, expected, tidy)

    seen = stack(records)
    assert seen.rewards.sum() > 20
    assert seen.ends.sum() > 20
    assert (seen.games.crew.min(), seen.games.crew.max()) == (-1, 6)
    assert set(seen.games.level.ravel()) == set(range(20 if ramping else 1))
    assert (seen.games.shots.heading != 0).all(-1).any()
    assert (seen.games.divers.heading != 0).all(-1).any()


def test_nothing_is_lost_in_the_fullest_sea():
    """No spawn is turned away, and the level climbs as fast as it can, from every phase."""
    rng, records = np.random.default_rng(0), []
    for delay in range(0, 60, 3):
        draws = rng.integers(RANGES, size=(170, 5), dtype="i4")
        draws[:, 0] = delay % 2  # all from one side
        draws[:, 2] *= delay % 4 < 2  # and in half of the runs, all in one lane
        # Turn at a wall, so that each shot has nine columns to cross.
        moves = [NOOP] * delay + [DOWN, UP] * 19 + [LEFT] * 5 + [RIGHT] + [FIRE] * 170
        reference = reference_at(0, diver_count=-1)
        records.append(record(reference, lambda _, t, m=moves: m[t], draws, convert, act))
    for played, expected in zip(replay(Seaquest(), records), records, strict=True):
        assert_agree(played, expected, tidy)
    # The thirtieth arrives on the step that the first leaves.
    assert (stack(records).games.enemies.heading != 0).sum(-1).max() == 29


def scene(move=NOOP, level=0, draws=CALM, **fields):
    """One step. The player starts at (5, 5), facing left."""
    fields = {name: [*map(list, x)] if isinstance(x, list) else x for name, x in fields.items()}
    reference = reference_at(level, **{"sub_y": 5, **fields})
    return record(reference, lambda *_: move, np.int32([draws]), convert, act)


R, L = True, False
SHOT = [(2, 3, R)]  # flies into (3, 3)


def case(reward, terminated, holds=lambda sea: True, **arguments):
    """A `scene`, and what the reference must make of it for the case to test what it says."""
    return arguments, reward, terminated, holds


CASES = {
    "a sub that swims into a shot still fires": case(
        1, False, lambda s: s.torpedoes.any(), f_bullets=SHOT, e_subs=[(4, 3, L, 0, 0)]
    ),
    "a sub that a shot flies into does not": case(
        1, False, lambda s: not s.torpedoes.any(), f_bullets=SHOT, e_subs=[(3, 3, L, 0, 0)]
    ),
    "a leaving sub fires nothing": case(
        0, False, lambda s: not s.torpedoes.any(), e_subs=[(9, 3, R, 0, 0), (0, 4, L, 0, 0)]
    ),
    "fish die before older subs": case(
        1,
        False,
        lambda s: s.enemies.reload.max() == 4,
        level=19,
        f_bullets=SHOT,
        e_subs=[(3, 3, L, 1, 5)],
        e_fish=[(3, 3, L, 2)],
    ),
    "the oldest of a stack dies": case(
        1,
        False,
        lambda s: 2 not in s.enemies.column,
        level=19,
        f_bullets=SHOT,
        e_fish=[(3, 3, L, 0), (3, 3, L, 1), (3, 3, L, 2)],
    ),
    "subs swim into a shot where no fish does": case(
        1,
        False,
        lambda s: s.enemies.reload.max() == 0,
        level=19,
        f_bullets=SHOT,
        e_subs=[(4, 3, L, 0, 5)],
        e_fish=[(4, 3, L, 1)],
    ),
    "a spent shot spares the next": case(
        1, False, f_bullets=SHOT, e_fish=[(3, 3, L, 2), (4, 3, L, 0)]
    ),
    "two kills at once": case(
        2, False, move=FIRE, f_bullets=SHOT, e_fish=[(3, 3, L, 2), (3, 5, R, 0)]
    ),
    "a shot off the screen misses a leaver": case(
        0, False, f_bullets=[(9, 3, R)], e_fish=[(9, 3, R, 0)]
    ),
    "a new shot lands where the old one was": case(
        1,
        False,
        lambda s: s.shots.heading.any(),
        move=FIRE,
        f_bullets=[(4, 5, L)],
        e_fish=[(4, 5, R, 3)],
    ),
    "the gun is cooling": case(
        0, False, lambda s: not s.shots.heading.any(), move=FIRE, shot_timer=1
    ),
    "swaps with a fish": case(0, True, move=LEFT, e_fish=[(4, 5, R, 0)]),
    "a sub arrives": case(0, True, e_subs=[(4, 5, R, 0, 3)]),
    "the stern is safe": case(0, False, e_fish=[(7, 5, L, 0)]),
    "swaps with a torpedo": case(0, True, move=RIGHT, e_bullets=[(6, 5, L)]),
    "a point-blank torpedo": case(0, True, e_subs=[(4, 5, R, 2, 0)]),
    "torpedoes cross": case(0, False, e_bullets=[(2, 3, R), (4, 3, L)]),
    "is spawned on": case(0, True, e_spawn_timer=0, sub_x=0, sub_y=1),
    "no spawn against the traffic": case(
        0, False, lambda s: not s.enemies.heading.any(), e_spawn_timer=0, e_fish=[(0, 1, L, 0)]
    ),
    "two divers at once": case(
        0, False, lambda s: s.crew == 2, divers=[(5, 5, R, 0), (6, 5, L, 0)]
    ),
    "the newer diver takes the last berth": case(
        0,
        False,
        lambda s: s.divers.heading.sum() == 1,
        diver_count=5,
        divers=[(5, 5, R, 0), (6, 5, L, 0)],
    ),
    "a full boat takes nobody": case(
        0, False, lambda s: s.divers.heading.any(), diver_count=6, divers=[(5, 5, R, 3)]
    ),
    "catches a leaving diver": case(
        0, False, lambda s: s.crew == 1, move=RIGHT, sub_x=8, divers=[(9, 5, R, 0)]
    ),
    "surfaces with nobody": case(0, True, lambda s: s.level == 0, move=UP, sub_y=1),
    "surfaces with one": case(
        0, False, lambda s: s.oxygen == 200, move=UP, sub_y=1, diver_count=1, oxygen=9
    ),
    "surfaces with six": case(
        6, False, lambda s: s.crew == -1, move=UP, sub_y=1, diver_count=6, oxygen=139
    ),
    "surfaces in debt": case(0, False, lambda s: s.crew == -13, move=UP, sub_y=1, diver_count=-12),
    "surfaces too late": case(0, True, move=UP, sub_y=1, diver_count=6, oxygen=0),
    "surfaces at the top level": case(
        0, False, lambda s: s.level == 19, move=UP, level=19, sub_y=1, diver_count=2
    ),
    "rests on the surface": case(0, False, lambda s: s.oxygen == 200, move=UP, sub_y=0),
    "the last breath": case(0, False, oxygen=1),
    "suffocates": case(0, True, oxygen=0),
    "the sea bed": case(0, False, lambda s: s.row == 8, move=DOWN, sub_y=8),
}


def test_edge_cases():
    records = [scene(**arguments) for arguments, *_ in CASES.values()]
    for name, played, expected in zip(CASES, replay(Seaquest(), records), records, strict=True):
        _, reward, terminated, holds = CASES[name]
        assert (expected.rewards[0], expected.ends[0]) == (reward, terminated), name
        assert holds(expected.games), name
        assert_agree(played, expected, tidy)


def test_spawns_have_the_odds_of_the_reference():
    env = jvec.make("MinAtar/Seaquest-v1")
    state = jvec.reset(env, 0, 4096)
    now = np.zeros(4096, np.int32)
    game = state.world.game._replace(enemy_wait=now, diver_wait=now)
    _, step = jvec.step(env, state.replace(world=state.world._replace(game=game)), now)
    things = np.asarray(step.next_obs)[..., [5, 6, 9]]  # fish, submarines, divers
    expected = np.zeros((10, 10, 3))
    expected[1:9, [0, 9]] = np.array([2 / 3, 1 / 3, 1]) / 16
    assert (abs(things.mean(0) - expected) <= 4 * np.sqrt(expected / 4096)).all()
    together = (things[..., :2].any(-1) & things[..., 2]).any((1, 2))
    assert together.mean() == pytest.approx(1 / 16, abs=0.015)
