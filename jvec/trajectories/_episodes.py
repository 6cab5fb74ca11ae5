"""Naming the episodes of a trajectory, and giving each a padded column of its own."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jvec import Step
from jvec.extend import any_agent, as_count, check_bytes, count_bytes, is_traced, select
from jvec.trajectories._axes import breaks, check_leading, check_step, find_step
from jvec.typing import PyTree


def episode_ids(traj: Step) -> Array:
    """Each step's episode as a uint32 pair `(world, episode)`: `[time, *batch, 2]`.

    `world` indexes the flattened batch. An episode keeps its id from one call to the next, and no
    other episode of the batch has it. One 32-bit number would overflow in a long run.
    """
    shape = check_step(traj, "episode")
    world = jnp.arange(math.prod(shape[1:]), dtype=jnp.uint32).reshape(shape[1:])
    episode = jnp.asarray(traj.episode).astype(jnp.uint32)
    return jnp.stack([jnp.broadcast_to(world, shape), episode], axis=-1)


class Episodes(struct.PyTreeNode):
    """A trajectory split into episodes, one in each column.

    Each starts at row 0 and is padded with zeros. Columns are ordered by world, and then by time.
    """

    steps: Any
    """The pytree that was split, `[time, episode, agent, ...]`."""
    mask: Array
    """`[time, episode]`: a real step, not padding."""
    complete: Array
    """`[episode]`: the column holds a whole episode, from its first step to its end."""
    dropped: Array
    """The number of steps that did not fit `max_episodes` or `max_length` under `jit`."""
    _row: Array
    _column: Array
    """Where each `[time, *batch]` step went; the column is -1 if it went nowhere."""

    @property
    def lengths(self) -> Array:
        """`[episode]`: the steps in each column; 0 in an unused one."""
        return self.mask.sum(axis=-2)

    def join(self, tree: PyTree = None) -> Any:
        """Put `[time, episode, ...]` arrays, by default `steps`, back as `[time, *batch, ...]`.

        Steps that are in no column come back as zeros.
        """
        tree = self.steps if tree is None else tree
        check_leading("tree", tree, self.mask.shape, "[time, episode]")
        return _gather(tree, self._row, self._column, self._column >= 0)


def split_episodes(
    tree: PyTree, *, max_episodes: int | None = None, max_length: int | None = None
) -> Episodes:
    """Split a trajectory, or a pytree that holds one, into `[max_length, max_episodes, ...]`.

    Parts of episodes at either end of the rollout get columns too. The steps of a finished world
    that waits for its reset get none. By default the sizes are the least that fit; under `jit`,
    where those are unknown, they allow for the worst case, which is an episode for every frame.
    Sizes that are too small raise, or under `jit` are reported in `dropped`.
    """
    traj = find_step(tree)
    if traj is None:
        raise TypeError("tree must be a jvec.Step with its `done`, or hold one: (traj, advantages)")
    shape = check_step(traj, "alive", "t")
    check_leading("tree", tree, shape)
    row, column = _locate(traj.done, traj.episode, traj.alive)
    if is_traced(column):
        needed = math.prod(shape), shape[0]
    else:
        needed = max(int(column.max()) + 1, 1), int(row.max()) + 1

    def size(name: str, given: int | None, needed: int) -> int:
        count = needed if given is None else as_count(name, given)
        if count < needed and not is_traced(column):
            raise ValueError(f"{name}={count} would drop steps: this trajectory needs {needed}")
        return count

    width = size("max_episodes", max_episodes, needed[0])
    length = size("max_length", max_length, needed[1])
    return _split(tree, traj.t, traj.done, row, column, length, width, not is_traced(column))


@jax.jit
def _locate(done: Array, episode: Array | None, alive: PyTree) -> tuple[Array, Array]:
    """Each step's row and column, `[time, *batch]`; 0 and -1 for a waiting world's steps."""
    time, active = len(done), any_agent(alive, done.ndim)
    starts = (jnp.roll(breaks(done, episode), 1, axis=0) & active).reshape(time, -1)
    now = jnp.arange(time, dtype=jnp.int32)[:, None]
    row = now - jax.lax.cummax(jnp.where(starts, now, 0), axis=0)
    column = jnp.cumsum(starts.T, dtype=jnp.int32).reshape(-1, time).T - 1
    row, column = row.reshape(done.shape), column.reshape(done.shape)
    return jnp.where(active, row, 0), jnp.where(active, column, -1)


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _split(
    tree: PyTree,
    t: Array,
    done: Array,
    row: Array,
    column: Array,
    length: int,
    width: int,
    is_outermost: bool,
) -> Episodes:
    fits = (column >= 0) & (column < width) & (row < length)
    # Scatter the frames' numbers once, so that each leaf needs only a gather.
    frame = jnp.arange(done.size, dtype=jnp.int32).reshape(done.shape)
    source = jnp.full((length, width), -1, jnp.int32)
    source = source.at[row, jnp.where(fits, column, width)].set(frame, mode="drop")
    mask, worlds = source >= 0, done.size // len(done)

    grid = jax.tree.map(lambda x: x.reshape(len(x), worlds, *x.shape[done.ndim :]), (tree, t, done))
    steps, t, done = _gather(grid, source // worlds, source % worlds, mask)
    check_bytes(
        count_bytes(steps),
        f"A split into {width:,} episodes of {length:,} steps",
        "Give smaller max_episodes= and max_length=, or split fewer worlds.",
        certain=is_outermost,
    )
    return Episodes(
        steps=steps,
        mask=mask,
        complete=(t[0] == 0) & done.any(axis=0),
        dropped=jnp.sum((column >= 0) & ~fits),
        _row=row,
        _column=jnp.where(fits, column, -1),
    )


@jax.jit
def _gather(tree: PyTree, row: Array, column: Array, mask: Array) -> Any:
    taken = jax.tree.map(lambda x: x[row, column], tree)
    return select(mask, taken, jax.tree.map(jnp.zeros_like, taken))
