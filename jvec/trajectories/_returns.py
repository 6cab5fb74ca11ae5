"""Advantages and discounted returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jvec import Step
from jvec.extend import is_traced, small_scan
from jvec.trajectories._axes import breaks, check_leading, check_step, expand
from jvec.typing import Reward

# Masks select and never multiply, because 0 * NaN is NaN. They are applied to the inputs, before
# any arithmetic, so that gradients stay clean too.


def gae(
    traj: Step, values: Any, next_values: Any, *, gamma: ArrayLike = 0.99, lam: ArrayLike = 0.95
) -> tuple[Any, Any]:
    """Generalised advantage estimates and value targets (advantages + values).

    `values` is V(obs) and `next_values` is V(next_obs). They and the results are shaped like
    `traj.reward`. A truncated step and the rollout's last step bootstrap from `next_values`; a
    terminated step does not. Rewards after an agent's death count, discounted, towards its last
    step. Both results are 0 where an agent was not alive.

    With turns, rewards that a player gets while it waits likewise count towards its last move, and
    both results are 0 out of turn. `gamma` applies on every step, and `lam` on each own move. A
    waiting player's value is read only where the rollout or the episode is cut off.
    """
    traj = _essentials(traj)
    _check_values("values", values, traj.reward)
    _check_values("next_values", next_values, traj.reward)
    return _gae(traj, values, next_values, _as_rate("gamma", gamma), _as_rate("lam", lam))


@jax.jit
def _gae(traj: Step, values: Any, next_values: Any, gamma: Array, lam: Array) -> tuple[Any, Any]:
    ends = breaks(traj.done, traj.episode)

    def estimate(
        reward: Array, terminated: Array, alive: Array, turn: Array | None, now: Array, then: Array
    ) -> Array:
        survives, is_last = alive & ~terminated, expand(ends, reward)
        if turn is None:
            error = reward + gamma * _masked(survives, then) - now
            return _sum_backwards(error, survives & ~is_last, gamma * lam)
        # On a step out of turn `now` is 0, so the sum there is the return itself.
        moves_next = jnp.roll(turn, -1, axis=0)
        error = reward + gamma * _masked(survives & (moves_next | is_last), then) - now
        decay = gamma * jnp.where(moves_next, lam, 1)
        return _masked(turn, _sum_backwards(error, survives & ~is_last, decay))

    rewards, turns = _credited(traj, ends, gamma), traj.acting
    values = jax.tree.map(_masked, _movers(traj), values)
    turns = jax.tree.map(lambda _: None, rewards) if turns is None else turns
    flags = traj.terminated, traj.alive, turns
    advantages = jax.tree.map(estimate, rewards, *flags, values, next_values)
    return advantages, jax.tree.map(jnp.add, advantages, values)


def discounted_returns(traj: Step, next_values: Any = None, *, gamma: ArrayLike = 0.99) -> Any:
    """The discounted sum of each agent's rewards from each step on, shaped like `traj.reward`.

    Where a truncation or the rollout's end cuts the sum short, `next_values`, which is
    V(next_obs), stands for the rest; without it the rest counts as 0. Rewards after an agent's
    death count too, as do those out of turn. The result is 0 where an agent did not act.
    """
    traj = _essentials(traj)
    if next_values is not None:
        _check_values("next_values", next_values, traj.reward)
    return _discounted_returns(traj, next_values, _as_rate("gamma", gamma))


@jax.jit
def _discounted_returns(traj: Step, next_values: Any, gamma: Array) -> Any:
    ends = breaks(traj.done, traj.episode)

    def total(reward: Array, terminated: Array, alive: Array, then: Array) -> Array:
        survives, is_last = alive & ~terminated, expand(ends, reward)
        gain = reward + gamma * _masked(survives & is_last, then)
        return _sum_backwards(gain, survives & ~is_last, gamma)

    if next_values is None:
        next_values = jax.tree.map(jnp.zeros_like, traj.reward)
    rewards = _credited(traj, ends, gamma)
    returns = jax.tree.map(total, rewards, traj.terminated, traj.alive, next_values)
    return returns if traj.acting is None else jax.tree.map(_masked, traj.acting, returns)


def _movers(traj: Step) -> Any:
    if traj.acting is None:
        return traj.alive
    return jax.tree.map(jnp.logical_and, traj.alive, traj.acting)


def _credited(traj: Step, ends: Array, gamma: Array) -> Any:
    """Each live step's reward. An agent's last also has what it was paid later in the episode."""

    def credit(reward: Array, terminated: Array, alive: Array) -> Array:
        reward = _masked(jnp.ones((), bool), reward)
        return _masked(alive, _sum_backwards(reward, terminated & ~expand(ends, reward), gamma))

    if sum(reward.size for reward in jax.tree.leaves(traj.reward)) == ends.size:  # one agent
        return jax.tree.map(_masked, traj.alive, traj.reward)
    return jax.tree.map(credit, traj.reward, traj.terminated, traj.alive)


def _sum_backwards(terms: Array, goes_on: Array, decay: Array) -> Array:
    """`sums[t] = terms[t] + decay * sums[t + 1]`, or just `terms[t]` where not `goes_on[t]`.

    `decay` is a scalar, or is shaped like `terms`.
    """

    def add(later: Array, row: Any) -> tuple[Array, Array]:
        total = row[0] + (decay if row[2] is None else row[2]) * jnp.where(row[1], later, 0)
        return total, total

    terms = terms.astype(jnp.result_type(terms, decay))
    rows = terms, goes_on, decay if jnp.ndim(decay) else None
    return small_scan(add, jnp.zeros_like(terms[0]), rows, reverse=True)[1]


def _masked(mask: Array, x: Array) -> Array:
    """`x` or 0, in at least float32: half precision loses a long sum."""
    is_double = x.dtype == np.float64
    return jnp.where(mask, x if is_double else x.astype(jnp.float32), 0)


def _essentials(traj: Step) -> Step:
    """Drop the large fields, so that they are not copied to the device or compiled against."""
    check_step(traj, "reward", "terminated", "alive")
    check_leading("traj.acting", traj.acting, np.shape(traj.done))
    return traj.replace(obs=None, action=None, next_obs=None, info=None, extras=None)


def _check_values(name: str, values: Any, reward: Reward) -> None:
    wanted, got = jax.tree.map(np.shape, (reward, values))
    if got != wanted:
        raise ValueError(
            f"{name} must be shaped like traj.reward, {wanted}, got {got!r:.200}. "
            "Give one value for each step, world and agent."
        )


def _as_rate(name: str, value: Any) -> Any:
    if np.ndim(value) != 0:
        raise ValueError(f"{name} must be a scalar, got shape {np.shape(value)}")
    if is_traced(value):
        return value
    if np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return float(value)
