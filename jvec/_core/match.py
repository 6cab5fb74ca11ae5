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
from jvec._core.arguments import MAX_COUNT, as_count, is_traced
from jvec._core.checks import check_action
from jvec._core.env import Env, name_of
from jvec._core.evaluation import Evaluation
from jvec._core.parameters import prepare
from jvec._core.policy import Policy, PolicyLike, as_policy, random_policy
from jvec._core.state import select
from jvec._core.transition import agents_of
from jvec.typing import Action, Memory, Obs, PyTree, World


class Rate(NamedTuple):
    rate: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.interval[0]:.1%} to {self.interval[1]:.1%})"


@dataclasses.dataclass(frozen=True)
class MatchSummary:
    """Shares of the games, each with its `.rate` and Wilson's `.interval`.

    A seed's two games are not independent, so the intervals count them as one.
    """

    count: int
    """Seeds. There are twice as many games."""
    wins: Rate
    draws: Rate
    losses: Rate
    score: Rate
    """Wins, and half of the draws."""
    mean_return: float
    confidence: float
    caveats: tuple[str, ...]

    def __str__(self) -> str:
        rates = f"wins {self.wins}, draws {self.draws}, losses {self.losses}"
        totals = (
            f"score {self.score}, mean return {self.mean_return:.4g}; {self.confidence:.0%} "
            f"intervals over {self.count:,} seed{'s' * (self.count != 1)}, from both seats"
        )
        return "\n".join([rates, totals, *self.caveats])


class Match(struct.PyTreeNode):
    """The result of `evaluate(..., versus=)`. The higher return wins a game."""

    games: tuple[Evaluation, Evaluation]
    """With the policy in seat 0, and in seat 1."""

    @property
    def returns(self) -> Array:
        """`[seed, seat]`: the policy's return from each seat."""
        return jnp.stack([game.returns[..., seat] for seat, game in enumerate(self.games)], -1)

    @property
    def opponent_returns(self) -> Array:
        """`[seed, seat]`: the opponent's return in those same games."""
        return jnp.stack([game.returns[..., 1 - seat] for seat, game in enumerate(self.games)], -1)

    def summary(self, *, confidence: float = 0.95) -> MatchSummary:
        """No game is left out: an illegal move makes the figures NaN."""
        if is_traced(self) or self.returns.ndim != 2:
            raise ValueError("statistics are for one match, outside jit")
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
        lead = np.asarray(self.returns, np.float64) - np.asarray(self.opponent_returns, np.float64)
        shares = lead > 0, lead == 0, lead < 0, (np.sign(lead) + 1) / 2
        rates = [_wilson(np.where(np.isnan(lead), np.nan, x), confidence) for x in shares]
        caveats = [caveat for game in self.games for caveat in game.caveats()]
        outcomes = np.column_stack([lead, *(game.lengths for game in self.games)])
        if len(lead) > 1 and (outcomes == outcomes[0]).all():
            caveats.append(
                "Every seed gave the same results in as many steps. If they were the same two "
                "games, the intervals mean nothing: open with random moves, or explore."
            )
        figures: Any = len(lead), *rates, float(np.mean(self.returns)), confidence, tuple(caveats)
        return MatchSummary(*figures)


def _wilson(shares: np.ndarray, confidence: float) -> Rate:
    rate, count = float(shares.mean()), len(shares)
    pull = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = np.clip((rate + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return Rate(rate, (float(low), float(high)))


class _Seated(Policy):
    """Each policy chooses for both seats, and its choice counts in its own."""

    env: Env
    policies: tuple[Policy, ...]  # the two rivals, and then any that opens the game
    seat: Array  # of the first
    random_moves: int

    def perceive(self, env: Env, world: World, obs: Obs) -> PyTree:
        return [policy.perceive(env, world, obs) for policy in self.policies]

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, None]:
        (t, *memories), actions, keys = memory, [], random.split(key, 3)
        for i, policy in enumerate(self.policies):
            own_key = keys[i ^ self.seat] if i < 2 else keys[2]  # a seat's noise stays with it
            action, memories[i], _ = policy.act(own_key, obs[i], memories[i])
            actions.append(check_action(self.env, action, name="the policy's action"))
        action = select(jnp.arange(2) == self.seat, *actions[:2])
        if len(actions) > 2:
            action = select(t < self.random_moves, actions[2], action)
        return action, (t + 1, *memories), None


def play_match(
    play: Callable[..., Evaluation],
    env: Env,
    rivals: tuple[PolicyLike, PolicyLike],
    memories: tuple[Memory, Memory],
    random_moves: int,
) -> Match:
    """`play(policy, memory=)` evaluates one seating."""
    env, policies = prepare(env), tuple(map(as_policy, rivals))
    if getattr(agents := agents_of(env), "shape", None) != (2,):
        raise ValueError(
            f"a match needs two alike agents, whose seats can be swapped; {name_of(env)} has "
            f"rewards of shape {jax.tree.map(np.shape, agents)}"
        )
    if as_count("random_moves", random_moves, minimum=0, maximum=MAX_COUNT):
        policies += (random_policy(env, legal=True),)
    memory = np.int32(0), *memories, None
    first, second = (
        play(_Seated(env, policies, jnp.int32(seat), random_moves), memory=memory)
        for seat in (0, 1)
    )
    return Match((first, second))
