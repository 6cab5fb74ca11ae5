"""Keeping episodes whose numbers blew up out of training, and counting them.

`mark` each step of a rollout, pass the rollout to `leave_out`, and `count` what that returns.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import any_agent, reduce_last, sanitize_action, select, small_scan
from jvec.typing import Metrics, PyTree

_LARGEST = 1e10  # MuJoCo's bound too. Sums of squares of larger numbers soon overflow float32
_CAUSES = "reward", "action", "observation"  # each can bring about those before it
_MARK = "jvec_blow_up"  # in `info`: 0, or else 1 + the index of a cause


def mark(step: jvec.Step, kept: jvec.Step, action_space: Any) -> jvec.Step:
    """Note in `kept`, the part of one world's `step` that is recorded, what went wrong in it."""
    movers = step.alive if step.acting is None else step.acting
    survivors = jax.tree.map(lambda alive, ends: alive & ~ends, step.alive, step.terminated)
    everyone = jax.tree.map(jnp.ones_like, step.alive)
    faults = (
        _has_blown_up(step.reward, everyone),
        sanitize_action(action_space, step.action, movers)[1],
        _has_blown_up(step.obs, step.alive) | _has_blown_up(step.next_obs, survivors),
    )
    codes = (jnp.where(fault, jnp.int32(code), 0) for code, fault in enumerate(faults, 1))
    return kept.replace(info=(kept.info or {}) | {_MARK: functools.reduce(jnp.maximum, codes)})


def leave_out(traj: jvec.Step) -> tuple[jvec.Step, Array]:
    """Blank the steps of a marked `[time, world]` rollout's episodes that blew up.

    Nobody is alive in those steps, and their floats are 0. Also return `[world]`: whether such an
    episode is still under way. It must be ended, as a world of NaN may never end by itself.
    """

    def worst_so_far(before: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        worst = jnp.maximum(before, row[0])
        return jnp.where(row[1], 0, worst), worst

    def worst_of_all(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        worst = jnp.where(row[1], row[0], later)
        return worst, worst

    marks, is_last = traj.info[_MARK], traj.done.at[-1].set(True)
    under_way, worst = small_scan(worst_so_far, jnp.zeros_like(marks[0]), (marks, traj.done))
    worst = small_scan(worst_of_all, under_way, (worst, is_last), reverse=True)[1]
    is_out = (worst > 0) | ~any_agent(traj.alive, 2)  # or it is the step that `abandon` costs

    def blank(x: Array) -> Array:
        return select(is_out, jnp.zeros((), x.dtype), x) if _is_float(x) else x

    def finite(x: Array) -> Array:
        return jnp.where(jnp.isfinite(x), x, 0) if _is_float(x) else x

    traj = jax.tree.map(blank, traj)
    alive, acting = jax.tree.map(lambda x: select(is_out, False, x), (traj.alive, traj.acting))
    blanked = traj.replace(
        alive=alive,
        acting=acting,
        next_obs=jax.tree.map(finite, traj.next_obs),  # a termination may show anything
        episode=jnp.where(is_out, -1, traj.episode),  # so that no n-step return runs into them
        info=traj.info | {_MARK: jnp.where(is_last, worst, 0)},
    )
    return blanked, under_way > 0


def abandon(worlds: jvec.State, mask: Array) -> jvec.State:
    """End these worlds' episodes. Their next step restarts them, so no more code is compiled."""
    return worlds.replace(truncated=worlds.truncated | mask)


def count(traj: jvec.Step) -> tuple[jvec.Step, Metrics]:
    """What `leave_out` returned, without its marks, and the metrics of the episodes left out."""
    info = dict(traj.info or {})
    marks = info.pop(_MARK, jnp.zeros_like(traj.t))
    counts = {name: (marks == code).sum(dtype=jnp.int32) for code, name in enumerate(_CAUSES, 1)}
    frames = jnp.where(marks > 0, traj.t.astype(jnp.float32) + 1, 0).sum()
    return traj.replace(info=info), {**counts, "episodes": sum(counts.values()), "frames": frames}


def _has_blown_up(tree: PyTree, counted: PyTree) -> Array:
    """Whether a float of a `counted` agent is NaN or too large."""

    def in_group(counted: Array, group: PyTree) -> list[Array]:
        floats = (x.astype(jnp.float32) for x in jax.tree.leaves(group) if _is_float(x))
        flags = (select(counted, ~(abs(x) < _LARGEST), False) for x in floats)
        return [reduce_last(jnp.logical_or, x.ravel()) for x in flags]

    found = jax.tree.leaves(jax.tree.map(in_group, counted, tree))
    return functools.reduce(jnp.logical_or, found, jnp.zeros((), bool))


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)
