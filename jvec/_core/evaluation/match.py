"""Two policies head to head, on paired seeds with the seats swapped."""

import dataclasses
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jvec import random
from jvec._core.evaluation.results import Evaluation
from jvec._core.support.arguments import MAX_COUNT, as_count, is_traced
from jvec._core.world.checks import check_action
from jvec._core.world.env import Env, name_of
from jvec._core.world.policy import Policy, PolicyLike, as_policy, random_policy
from jvec._core.world.shapes import agents_of
from jvec._core.world.state import select
from jvec._core.world.turns import seat_view, who_acts
from jvec.typing import Action, Memory, Obs, PyTree, World


class Rate(NamedTuple):
    rate: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.interval[0]:.1%} to {self.interval[1]:.1%})"


@dataclasses.dataclass(frozen=True)
class MatchSummary:
    """A match's win, draw and loss rates, each with a `.rate` and a Wilson score `.interval`.

    A seed's two games are not independent, so the intervals count them as one.
    """

    count: int
    """The number of seeds. There are twice as many games."""
    samples: int
    """The intervals' sample size: the seeds, or the distinct openings if they decided the games."""
    wins: Rate
    draws: Rate
    losses: Rate
    score: Rate
    """The win rate plus half of the draw rate."""
    mean_return: float
    confidence: float
    caveats: tuple[str, ...]

    def __str__(self) -> str:
        rates = f"wins {self.wins}, draws {self.draws}, losses {self.losses}"
        sample = "seed" if self.samples == self.count else "distinct opening"
        totals = (
            f"score {self.score}, mean return {self.mean_return:.4g}; {self.confidence:.0%} "
            f"intervals over {self.samples:,} {sample}{'s' * (self.samples != 1)}, from both seats"
        )
        return "\n".join([rates, totals, *self.caveats])


class Match(struct.PyTreeNode):
    """The result of `evaluate(..., versus=)`. The higher return wins a game."""

    games: tuple[Evaluation, Evaluation]
    """The evaluations with the policy in seat 0, and in seat 1."""
    moves: Array
    """`[seed, seat, 2]`: digests of each game's random opening, and of all its moves."""

    @property
    def returns(self) -> Array:
        """`[seed, seat]`: the policy's return from each seat."""
        return jnp.stack([game.returns[..., seat] for seat, game in enumerate(self.games)], -1)

    @property
    def opponent_returns(self) -> Array:
        """`[seed, seat]`: the opponent's return in those same games."""
        return jnp.stack([game.returns[..., 1 - seat] for seat, game in enumerate(self.games)], -1)

    def summary(self, *, confidence: float = 0.95) -> MatchSummary:
        """Return the win, draw and loss rates, with confidence intervals.

        No game is left out: an illegal move makes the figures NaN.
        """
        if is_traced(self) or self.returns.ndim != 2:
            raise ValueError("statistics are for one match, outside jit")
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
        lead = np.asarray(self.returns, np.float64) - np.asarray(self.opponent_returns, np.float64)
        shares = lead > 0, lead == 0, lead < 0, (np.sign(lead) + 1) / 2
        samples = self._count_samples(lead)
        rates = [_wilson(np.where(np.isnan(lead), np.nan, x), samples, confidence) for x in shares]
        caveats = [caveat for game in self.games for caveat in game.caveats()]
        if samples == 1 < len(lead):
            caveats.append(
                "Every seed gave the same two games. For a narrower interval, open with random "
                "moves, or explore."
            )
        figures: Any = *rates, float(np.mean(self.returns)), confidence, tuple(caveats)
        return MatchSummary(len(lead), samples, *figures)

    def _count_samples(self, lead: np.ndarray) -> int:
        """Where neither the policies nor the game draw anything, a repeated opening is no news."""
        moves, lengths = np.asarray(self.moves), [game.lengths for game in self.games]
        games = np.column_stack([moves.reshape(len(lead), -1), np.nan_to_num(lead), *lengths])
        openings = len(np.unique(moves[..., 0], axis=0))
        return openings if openings == len(np.unique(games, axis=0)) else len(lead)


def _wilson(shares: np.ndarray, count: int, confidence: float) -> Rate:
    rate = float(shares.mean())
    pull = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = np.clip((rate + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return Rate(rate, (float(low), float(high)))


class Table(NamedTuple):
    """The memory of a game between two policies."""

    t: Array
    moves: Array  # as in `Match.moves`
    memories: tuple[Memory, ...]  # of each of the policies


class _Seated(Policy):
    """Each policy chooses for both seats, and its choice counts in its own."""

    env: Env
    policies: tuple[Policy, ...]  # the two rivals, and then any that opens the game
    seat: Array  # of the first
    random_moves: int

    def perceive(self, env: Env, world: World, obs: Obs) -> PyTree:
        views = seat_view(env, obs, self.seat), seat_view(env, obs, 1 - self.seat), obs
        seen = [x.perceive(env, world, own) for x, own in zip(self.policies, views, strict=False)]
        return seen, who_acts(env, world, jnp.ones(2, bool))

    def act(self, key: Array, obs: Obs, memory: Table) -> tuple[Action, Table, None]:
        (seen, acting), keys = obs, random.split(key, 3)
        actions, memories = [], list(memory.memories)
        for i, policy in enumerate(self.policies):
            own_key = keys[i ^ self.seat] if i < 2 else keys[2]  # a seat's noise stays with it
            action, memories[i], _ = policy.act(own_key, seen[i], memories[i])
            actions.append(check_action(self.env, action, name="the policy's action"))
        action = select(jnp.arange(2) == self.seat, *actions[:2])
        is_opening = memory.t < self.random_moves
        if len(actions) > 2:
            action = select(is_opening, actions[2], action)
        digest = _digest(memory.moves[1], action, acting)
        moves = jnp.stack([jnp.where(is_opening, digest, memory.moves[0]), digest])
        return action, Table(memory.t + 1, moves, tuple(memories)), None


def _digest(so_far: Array, action: Action, acting: Array | None) -> Array:
    """A hash of the moves up to this step's. A waiting seat's choice is no move."""
    for leaf in jax.tree.leaves(action):
        numbers = leaf.reshape(2, -1).astype(jnp.float32)
        words = jnp.where(True if acting is None else acting[:, None], numbers, 0).view(jnp.uint32)
        places = np.arange(1, 2 * words.size, 2, dtype=np.uint32).reshape(words.shape)
        so_far += ((words ^ words >> 16) * places).sum(dtype=jnp.uint32) + 1
        so_far = (so_far ^ so_far >> 15) * np.uint32(0x9E3779B1)
    return so_far


def play_match(
    play: Callable[..., tuple[Evaluation, Array]],
    env: Env,
    rivals: tuple[PolicyLike, PolicyLike],
    memories: tuple[Memory, Memory],
    random_moves: int,
) -> Match:
    """`play(policy, memory)` evaluates one seating, and gives the last `Table.moves` too."""
    if getattr(agents := agents_of(env), "shape", None) != (2,):
        raise ValueError(
            f"a match needs two alike agents, whose seats can be swapped; {name_of(env)} has "
            f"rewards of shape {jax.tree.map(np.shape, agents)}"
        )
    policies = tuple(as_policy(rival, env) for rival in rivals)
    if as_count("random_moves", random_moves, minimum=0, maximum=MAX_COUNT):
        policies += (random_policy(env, legal=True),)
    table = Table(jnp.int32(0), jnp.zeros(2, np.uint32), (*memories, None))
    games, moves = zip(
        *(play(_Seated(env, policies, jnp.int32(seat), random_moves), table) for seat in (0, 1)),
        strict=True,
    )
    return Match(games, jnp.stack(moves, -2))
