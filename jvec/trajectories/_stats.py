"""Statistics of the episodes that ended in a trajectory."""

import dataclasses
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Step
from jvec.extend import Node, any_agent, is_traced, numeric_info, with_entries
from jvec.trajectories._axes import check_step, expand
from jvec.typing import PyTree


class EpisodeStats(Node):
    """Statistics of finished episodes; NaN if there are none. Combine them with `+` or `sum`.

    The statistics of returns are per agent, shaped like one world's reward.
    """

    mean_return: Any
    std_return: Any
    """The population standard deviation."""
    min_return: Any
    max_return: Any
    mean_length: Array
    truncated_fraction: Array
    """The share of episodes that were cut off."""
    _count: Array
    """uint32 `[2]`, the high and low words: a long run ends more than 2**32 episodes."""

    @property
    def count(self) -> Any:
        """The number of episodes: an exact integer, or a float32 while it is traced."""
        if is_traced(self._count):
            return _as_float(self._count)
        words = np.asarray(self._count).astype(np.int64)
        count = (words[..., 0] << 32) + words[..., 1]
        return int(count) if count.ndim == 0 else count

    def pooled(self) -> "EpisodeStats":
        """Combine statistics that `scan` or `vmap` has stacked, over all the stacked axes."""
        return _pool(self)

    def __add__(self, other: "EpisodeStats") -> "EpisodeStats":
        if not isinstance(other, EpisodeStats):
            return NotImplemented
        mine, theirs = (jax.tree.map(np.shape, _leaves(x).mean_return) for x in (self, other))
        if mine != theirs:
            raise ValueError(f"statistics of returns shaped {mine} and {theirs} do not combine")
        return _merge(self, other)

    def __radd__(self, other: int) -> "EpisodeStats":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # sum's start

    def __str__(self) -> str:
        if is_traced(self) or np.ndim(self.mean_length) > 0:
            return repr(self)
        if self.count == 0:
            return "0 episodes"
        returns = ", ".join(
            f"{jax.tree_util.keystr(path, simple=True, separator='.')} {_show(mean)}".strip()
            for path, mean in jax.tree.leaves_with_path(self.mean_return)
        )
        return (
            f"{self.count:,} episode{'s' * (self.count != 1)}: mean return {returns}, "
            f"mean length {_show(self.mean_length)}, {self.truncated_fraction:.0%} truncated"
        )


class _NanIfEmpty:
    """A statistic reads as NaN where no episode ended. Its leaf is 0, or `debug_nans` raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, stats: EpisodeStats, value: Any) -> None:
        vars(stats)[self._name] = value

    def __get__(self, stats: EpisodeStats | None, _: type) -> Any:
        if stats is None:
            return self
        value = vars(stats)[self._name]
        if not isinstance(stats._count, jax.Array | np.ndarray):  # only shapes, say
            return value
        xp: Any = jnp if is_traced(stats) else np
        is_empty = ~xp.asarray(stats._count).any(-1)
        if xp is np and not is_empty.any():
            return value
        return jax.tree.map(lambda x: xp.where(expand(is_empty, x), np.nan, x), value)


for _field in dataclasses.fields(EpisodeStats)[:-1]:
    setattr(EpisodeStats, _field.name, _NanIfEmpty(_field.name))


def _leaves(stats: EpisodeStats) -> Any:
    return types.SimpleNamespace(**vars(stats))


def episode_stats(traj: Step) -> EpisodeStats:
    """Statistics of the episodes that ended in `traj`, counting their steps in earlier calls too.

    Short episodes end more often and so are over-represented. That suits a training log;
    `jvec.evaluate` has no such bias.
    """
    check_step(traj, "alive", "truncated", "t", "episode_return", needs_time=False)
    return _episode_stats(traj.done, traj.alive, traj.truncated, traj.t, traj.episode_return)


def episode_info(traj: Step) -> dict[str, Array]:
    """The mean of each number in `info` at the last steps of episodes; NaN if none ended.

    A vector gives the mean of each entry, as "goals/0", and of all of them, as "goals".
    """
    check_step(traj, "alive", needs_time=False)
    ended = traj.done & any_agent(traj.alive, traj.done.ndim)

    def mean(x: Array) -> Array:
        return mean_where(ended, x.astype(jnp.float32).reshape(*ended.shape, -1).mean(-1))

    return jax.tree.map(mean, with_entries(numeric_info(traj.info, ended.ndim), ended.ndim))


def mean_where(mask: Array, x: Array) -> Array:
    """NaN if `mask` is all false; or infinity if `jax.debug_nans` would take that for a fault."""
    count, missing = mask.sum(dtype=jnp.float32), np.inf if jax.debug_nans.value else np.nan
    return jnp.where(count > 0, jnp.where(mask, x, 0).sum() / jnp.maximum(count, 1), missing)


@jax.jit
def _episode_stats(
    done: Array, alive: PyTree, truncated: Array, t: Array, returns: Any
) -> EpisodeStats:
    # With auto-reset off, a finished world stays `done` while it waits, but nobody is alive in it.
    ended = done & any_agent(alive, done.ndim)
    frames, count = tuple(range(done.ndim)), ended.sum(dtype=jnp.uint32)

    def mean(x: Array) -> Array:
        return jnp.where(expand(ended, x), x, 0).sum(frames) / jnp.maximum(count, 1).astype(x.dtype)

    def least(x: Array) -> Array:
        lowest = jnp.min(x, frames, where=expand(ended, x), initial=np.inf)
        return jnp.where(count > 0, lowest, 0)

    returns = jax.tree.map(lambda x: x.astype(jnp.promote_types(x.dtype, jnp.float32)), returns)
    return EpisodeStats(
        mean_return=jax.tree.map(mean, returns),
        std_return=jax.tree.map(lambda x: jnp.sqrt(mean((x - mean(x)) ** 2)), returns),
        min_return=jax.tree.map(least, returns),
        max_return=jax.tree.map(lambda x: -least(-x), returns),
        mean_length=mean(t.astype(jnp.float32) + 1),
        truncated_fraction=mean(truncated.astype(jnp.float32)),
        _count=jnp.stack([jnp.zeros_like(count), count]),
    )


@jax.jit
def _merge(first: EpisodeStats, second: EpisodeStats) -> EpisodeStats:
    a, b = _leaves(first), _leaves(second)
    size_a, size_b = _as_float(a._count), _as_float(b._count)
    share_a, share_b = (size / jnp.maximum(size_a + size_b, 1) for size in (size_a, size_b))

    def mean(x: Array, y: Array) -> Array:
        # Move from the larger side's mean, so that rounding does not build up over many merges.
        from_a, from_b = x + expand(share_b, x) * (y - x), y + expand(share_a, x) * (x - y)
        return jnp.where(expand(size_a >= size_b, x), from_a, from_b)

    def std(x: Array, y: Array, mean_x: Array, mean_y: Array) -> Array:
        between = expand(share_a * share_b, x) * (mean_x - mean_y) ** 2
        return jnp.sqrt(mean(x**2, y**2) + between)

    def unless_empty(both: Array, x: Array, y: Array) -> Array:
        return jnp.where(expand(size_b == 0, x), x, jnp.where(expand(size_a == 0, x), y, both))

    low = a._count[..., 1] + b._count[..., 1]
    high = a._count[..., 0] + b._count[..., 0] + (low < a._count[..., 1])
    both = EpisodeStats(
        mean_return=jax.tree.map(mean, a.mean_return, b.mean_return),
        std_return=jax.tree.map(std, a.std_return, b.std_return, a.mean_return, b.mean_return),
        min_return=jax.tree.map(jnp.minimum, a.min_return, b.min_return),
        max_return=jax.tree.map(jnp.maximum, a.max_return, b.max_return),
        mean_length=mean(a.mean_length, b.mean_length),
        truncated_fraction=mean(a.truncated_fraction, b.truncated_fraction),
        _count=jnp.stack([high, low], axis=-1),
    )
    return jax.tree.map(unless_empty, both, first, second)


@jax.jit
def _pool(stats: EpisodeStats) -> EpisodeStats:
    stacked = _leaves(stats).mean_length
    rows = jax.tree.map(lambda x: x.reshape(stacked.size, *x.shape[stacked.ndim :]), stats)
    first, rest = jax.tree.map(lambda x: x[0], rows), jax.tree.map(lambda x: x[1:], rows)
    return jax.lax.scan(lambda total, row: (_merge(total, row), None), first, rest)[0]


def _as_float(words: Array) -> Array:
    high, low = words[..., 0].astype(jnp.float32), words[..., 1].astype(jnp.float32)
    return high * 2.0**32 + low


def _show(x: Array) -> str:
    return np.array2string(np.asarray(x), formatter={"float_kind": "{:.5g}".format}, threshold=8)
