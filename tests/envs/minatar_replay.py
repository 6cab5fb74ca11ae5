"""Play a MinAtar game and ours side by side, with the same moves and the same draws.

Only the first state is copied across. From there ours runs by itself, so an entity that it lost or
a timer that it got wrong stays wrong. Both play on after a death, which is how the tests reach the
top levels.
"""

from typing import Any, NamedTuple

import jax
import numpy as np


class Dice:
    """Stands in for NumPy's generator. `rolls` are `(draw, range)` pairs, in order of use."""

    def __init__(self, rolls):
        self.fractions = [(draw + 0.5) / size for draw, size in rolls]

    def rand(self):
        return self.fractions.pop(0)

    def randint(self, low, high=None):
        low, high = (0, low) if high is None else (low, high)
        return low + int(self.rand() * (high - low))


class Record(NamedTuple):
    """The reference's play. All but `start` have a leading time axis."""

    start: Any
    moves: np.ndarray
    draws: np.ndarray
    games: Any
    screens: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def record(reference, policy, draws, convert, act):
    """`convert(reference)` gives our state; `act(reference, move, draws)` takes a step."""
    start, steps = convert(reference), []
    for t, drawn in enumerate(draws):
        move = policy(reference, t)
        reward, end = act(reference, move, drawn)
        reference.terminal = False
        steps.append((np.int32(move), drawn, convert(reference), reference.state(), reward, end))
    return Record(start, *stack(steps))


def replay(env, records):
    """Our `games, screens, rewards, ends` for each record, from one compiled call."""

    def step(game, inputs):
        game, reward, end = env._play(game, *inputs)
        return game, (game, env._screen(game), reward, end)

    batch = stack([(each.start, (each.moves, each.draws)) for each in records])
    played = jax.device_get(jax.jit(jax.vmap(lambda *case: jax.lax.scan(step, *case)[1]))(*batch))
    return [jax.tree.map(lambda x, i=i: x[i], played) for i in range(len(records))]


def assert_agree(played, expected, tidy):
    """`tidy(games)` drops whatever in our state has no meaning."""
    games, screens, rewards, ends = played
    np.testing.assert_array_equal(rewards, expected.rewards)
    np.testing.assert_array_equal(ends, expected.ends)
    np.testing.assert_array_equal(screens, expected.screens, strict=True)
    ours, theirs = jax.tree.leaves_with_path(tidy(games)), jax.tree.leaves(tidy(expected.games))
    for (path, a), b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=jax.tree_util.keystr(path))
