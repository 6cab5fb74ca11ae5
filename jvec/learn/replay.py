"""A replay buffer of `Step`s, as pure functions. It needs no learner.

Called from plain Python, `add` and `set_priorities` copy the buffer. Under a `jit` that donates
it, or inside a `scan`, they write in place.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

import jvec
from jvec.extend import (
    MAX_COUNT,
    as_count,
    as_keys,
    check_bytes,
    count_bytes,
    describe_array,
    draw_once,
    is_traced,
    nan_if,
    pair_leaves,
    select,
)
from jvec.learn import _sum_tree
from jvec.typing import Action, Obs, PyTree, Reward, Shape

__all__ = [
    "Buffer",
    "Sequences",
    "Transitions",
    "add",
    "fill",
    "init",
    "sample",
    "sample_sequences",
    "set_priorities",
    "transitions_at",
]

_NEEDED = "reward", "terminated", "done", "t", "episode"
_LEAST_PRIORITY = 1e-6  # so that every frame can be drawn again


class Buffer(struct.PyTreeNode):
    """A ring buffer of the latest steps of each world."""

    steps: jvec.Step
    """`[row * world, ...]`. A row is one time step of all worlds."""
    head: Array
    """The row that is written next."""
    filled: Array
    """Rows that hold steps."""
    priorities: _sum_tree.Tree | None
    largest_priority: Array | None
    batch_shape: Shape = struct.field(pytree_node=False)

    @property
    def capacity(self) -> int:
        """The frames that it can hold."""
        return self.steps.done.shape[-1]

    @property
    def size(self) -> Array:
        """The frames that it holds."""
        return self.filled * math.prod(self.batch_shape)


class Transitions(NamedTuple):
    """A batch of sampled transitions, `[sample, agent, ...]`.

    The value target is `reward + discount * V(next_obs)`.
    """

    obs: Obs
    action: Action
    reward: Reward
    """The discounted sum over the steps taken. Like `discount`, it is at least float32."""
    next_obs: Obs
    """The observation after the last of the steps taken, before any reset."""
    discount: Reward
    """`gamma` to the power of the steps taken, or 0 for an agent that has terminated."""
    alive: PyTree
    extras: PyTree
    weight: Array
    """`[sample]`: the importance weight, of which the largest is 1. All are 1 if uniform."""
    index: Array  # type: ignore[assignment]  # it hides the tuple's method
    """`[sample]`: each transition's index in the buffer, for `set_priorities`."""
    span: PyTree
    """The number of steps from `obs` to `next_obs`, shaped like `reward`."""


class Sequences(NamedTuple):
    """Runs of consecutive steps of one episode."""

    steps: jvec.Step
    """`[time, sample, agent, ...]`, and zero where `mask` is false."""
    mask: Array
    """`[time, sample]`: false once the episode or the buffer has ended."""
    weight: Array
    index: Array  # type: ignore[assignment]  # it hides the tuple's method
    frames: Array
    """`[time, sample]`: each step's index, for `transitions_at`."""


def init(traj: jvec.Step, capacity: int, *, prioritized: bool = False) -> Buffer:
    """An empty buffer of `capacity` frames, rounded up to a whole number for each world.

    `traj` is a trajectory like those to be added, or its `jax.eval_shape`. Its dtypes are kept, and
    a field that is None is not stored. Raises `MemoryError` if the buffer cannot fit.
    """
    _check_trajectory(traj)
    rank, worlds = traj.done.ndim, math.prod(traj.done.shape[1:])
    size = -(-as_count("capacity", capacity) // worlds) * worlds
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct((size, *x.shape[rank:]), x.dtype), traj)
    check_bytes(count_bytes(like), f"A replay buffer of {size:,} frames", "Make it smaller.")
    as_count("capacity", size, maximum=MAX_COUNT // 2)
    return Buffer(
        steps=jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like),
        head=jnp.zeros((), jnp.int32),
        filled=jnp.zeros((), jnp.int32),
        priorities=_sum_tree.zeros(size) if prioritized else None,
        largest_priority=jnp.ones((), jnp.float32) if prioritized else None,
        batch_shape=traj.done.shape[1:],
    )


def add(buffer: Buffer, traj: jvec.Step) -> Buffer:
    """Write `[time, *batch, ...]` steps over the oldest. They get the largest priority so far."""
    _check_trajectory(traj)
    frames = traj.done.shape[:1] + buffer.batch_shape
    fix = "Add trajectories, [time, *batch, ...], like the one that replay.init was given."
    for label, kept, new in pair_leaves("replay.add", "traj", buffer.steps, traj, fix):
        wanted = jax.ShapeDtypeStruct(frames + kept.shape[1:], kept.dtype)
        if (new.shape, new.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(
                f"{label} should be {describe_array(wanted)}, got {describe_array(new)}. {fix}"
            )
    if traj.num_frames > buffer.capacity:
        raise ValueError(
            f"{traj.num_frames:,} frames do not fit a replay buffer of {buffer.capacity:,}"
        )
    return _add(buffer, traj)


def fill(buffer: Buffer, traj: jvec.Step) -> Buffer:
    """Add one world's `[time, 1, ...]` steps, split equally among the buffer's worlds.

    If they do not divide evenly, the first steps are repeated to fill the last part.
    """
    _check_trajectory(traj)
    if traj.done.shape[1:] != (1,):
        raise ValueError(f"fill takes the steps of one world, [time, 1], got {traj.done.shape}")
    worlds, length = math.prod(buffer.batch_shape), len(traj.done)
    order = jnp.arange(-(-length // worlds) * worlds).reshape(worlds, -1).T % length
    return add(buffer, jax.tree.map(lambda x: x[order.reshape(-1, *buffer.batch_shape), 0], traj))


def sample(
    buffer: Buffer,
    key: Any,
    size: int,
    *,
    n_steps: int = 1,
    gamma: ArrayLike = 0.99,
    beta: ArrayLike = 0.4,
) -> Transitions:
    """Draw `size` transitions, with replacement: uniformly, or in proportion to their priorities.

    Each spans `n_steps` steps, or fewer where its episode or the buffer ends first. `beta` is the
    exponent of the importance weights. Under `jit`, an empty buffer gives NaN rewards.

    With turns, a player's transition spans `n_steps` of its own moves, and ends as its next turn
    begins. `alive` is then false out of turn, and for a move whose outcome is not yet stored.
    """
    for name, value in (("gamma", gamma), ("beta", beta)):
        if not is_traced(value) and not 0 <= float(value) <= 1:  # type: ignore[arg-type]
            raise ValueError(f"{name} must be between 0 and 1, got {value}")
    counts = _check_draw(buffer, size, "n_steps", n_steps)
    return _sample(buffer, as_keys(key), gamma, beta, *counts)


def sample_sequences(
    buffer: Buffer, key: Any, size: int, length: int, *, beta: ArrayLike = 0.4
) -> Sequences:
    """Draw `size` sequences of up to `length` steps. Their starts are drawn as in `sample`."""
    counts = _check_draw(buffer, size, "length", length)
    return _sample_sequences(buffer, as_keys(key), beta, *counts)


@functools.partial(jax.jit, static_argnames="n_steps")
def transitions_at(
    buffer: Buffer, frames: Array, *, n_steps: int = 1, gamma: ArrayLike = 0.99
) -> Transitions:
    """Return the transitions that `sample` gives when it draws these frames.

    Their leading axes have the shape of `frames`.
    """
    flat = _transitions(buffer, frames.ravel(), gamma, as_count("n_steps", n_steps))
    return jax.tree.map(lambda x: x.reshape(frames.shape + x.shape[1:]), flat)


@jax.jit
def set_priorities(
    buffer: Buffer, index: Array, errors: Array, *, alpha: ArrayLike = 0.6
) -> Buffer:
    """Give the sampled frames the priorities `abs(errors) ** alpha`. Call it before `add`.

    An error that is NaN or infinite gets the largest priority so far.
    """
    if buffer.priorities is None or buffer.largest_priority is None:
        raise ValueError("this buffer has no priorities; make it with prioritized=True")
    if errors.shape != index.shape:
        raise ValueError(f"errors must have the shape of index, {index.shape}, got {errors.shape}")
    sizes = abs(errors.astype(_sum_type(errors)))
    priority = (jnp.maximum(sizes, _LEAST_PRIORITY) ** alpha).astype(jnp.float32)
    priority = jnp.where(jnp.isfinite(priority), priority, buffer.largest_priority)
    return buffer.replace(
        priorities=_sum_tree.update(buffer.priorities, index, priority),
        largest_priority=jnp.maximum(buffer.largest_priority, priority.max()),
    )


@jax.jit
def _add(buffer: Buffer, traj: jvec.Step) -> Buffer:
    worlds, length = math.prod(buffer.batch_shape), len(traj.done)
    rows = buffer.capacity // worlds
    index = (buffer.head * worlds + jnp.arange(traj.num_frames, dtype=jnp.int32)) % buffer.capacity

    def write(kept: Array, new: Array) -> Array:
        return kept.at[index].set(new.reshape(len(index), *kept.shape[1:]), unique_indices=True)

    if buffer.priorities is not None and buffer.largest_priority is not None:
        priorities = _sum_tree.update(buffer.priorities, index, buffer.largest_priority)
        buffer = buffer.replace(priorities=priorities)
    return buffer.replace(
        steps=jax.tree.map(write, buffer.steps, traj),
        head=(buffer.head + length) % rows,
        filled=jnp.minimum(buffer.filled + length, rows),
    )


@functools.partial(jax.jit, static_argnums=(4, 5))
def _sample(
    buffer: Buffer, key: Array, gamma: Array, beta: Array, size: int, n_steps: int
) -> Transitions:
    first, weight = _draw(buffer, key, size, beta)
    return _transitions(buffer, first, gamma, n_steps)._replace(weight=weight)


def _transitions(buffer: Buffer, first: Array, gamma: ArrayLike, n_steps: int) -> Transitions:
    size, weight = len(first), jnp.ones(len(first), jnp.float32)
    if buffer.steps.acting is not None:
        return _moves(buffer, first, weight, gamma, n_steps)
    index, mask = _follow(buffer, first, n_steps)
    taken, steps = mask.sum(0, dtype=jnp.int32), buffer.steps
    last = (first + (taken - 1) * math.prod(buffer.batch_shape)) % buffer.capacity

    def discounted(reward: Array) -> Array:
        dtype = _sum_type(reward)
        decay = jnp.asarray(gamma, dtype) ** jnp.arange(n_steps, dtype=dtype)
        decay = decay.reshape(n_steps, *[1] * reward.ndim)
        return (decay * select(mask, reward[index].astype(dtype), 0)).sum(0)

    def discount(terminated: Array, reward: Array) -> Array:
        decay = jnp.asarray(gamma, _sum_type(reward)) ** taken.astype(_sum_type(reward))
        return jnp.where(terminated[last], 0, decay.reshape(size, *[1] * (reward.ndim - 1)))

    def span(reward: Array) -> Array:
        return jnp.tile(taken.reshape(size, *[1] * (reward.ndim - 1)), reward.shape[1:])

    return Transitions(
        obs=_take(steps.obs, first),
        action=_take(steps.action, first),
        reward=nan_if(buffer.filled == 0, jax.tree.map(discounted, steps.reward)),
        next_obs=_take(steps.next_obs, last),
        discount=jax.tree.map(discount, steps.terminated, steps.reward),
        alive=_take(steps.alive, first),
        extras=_take(steps.extras, first),
        weight=weight,
        index=first,
        span=jax.tree.map(span, steps.reward),
    )


class _Span(NamedTuple):
    """A player's steps from one of its moves on, as far as they have been followed."""

    is_open: Array
    is_known: Array
    moves_left: Array
    last: Array
    reward: Array
    decay: Array


def _moves(
    buffer: Buffer, first: Array, weight: Array, gamma: ArrayLike, n_steps: int
) -> Transitions:
    steps, worlds = buffer.steps, math.prod(buffer.batch_shape)

    def follow(reward: Array, acting: Array, terminated: Array, next_obs: Obs) -> tuple[Any, ...]:
        def extend(carry: tuple[Array, _Span]) -> tuple[Array, _Span]:
            (now, later), (_, goes_on) = _follow(buffer, carry[0], 2)
            span, ends = carry[1], steps.done[now]
            moves_left = span.moves_left - select(goes_on, acting[later], False)
            is_known = select(ends, True, moves_left == 0)
            total = span.reward + span.decay * reward[now].astype(dtype)
            last = now.reshape(-1, *[1] * (reward.ndim - 1)) + 0 * moves_left
            is_open = select(goes_on, ~is_known, False)
            after = _Span(is_open, is_known, moves_left, last, total, span.decay * decay)
            return later, select(span.is_open, after, span)

        moved, dtype = acting[first], _sum_type(reward)
        decay = jnp.asarray(gamma, dtype)
        zeros, total = jnp.zeros(moved.shape, jnp.int32), jnp.zeros(moved.shape, dtype)
        start = _Span(moved, zeros > 0, zeros + n_steps, zeros, total, total + 1)
        span = jax.lax.while_loop(lambda c: c[1].is_open.any(), extend, (first, start))[1]
        at = span.last, *jnp.indices(moved.shape, sparse=True)[1:]
        discount = jnp.where(terminated[at], 0, span.decay)
        frames = (span.last - first.reshape(-1, *[1] * (reward.ndim - 1))) % buffer.capacity
        later, taken = jax.tree.map(lambda x: x[at], next_obs), 1 + frames // worlds
        return span.reward, later, discount, span.is_known, taken

    seen = jax.tree.map(lambda _: None, steps.reward) if steps.next_obs is None else steps.next_obs
    spans = jax.tree.map(follow, steps.reward, steps.acting, steps.terminated, seen)
    reward, next_obs, discount, alive, span = (
        jax.tree.map(lambda _, span, i=i: span[i], steps.reward, spans) for i in range(5)
    )
    obs, action, extras = _take((steps.obs, steps.action, steps.extras), first)
    reward = nan_if(buffer.filled == 0, reward)
    return Transitions(obs, action, reward, next_obs, discount, alive, extras, weight, first, span)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _sample_sequences(buffer: Buffer, key: Array, beta: Array, size: int, length: int) -> Sequences:
    first, weight = _draw(buffer, key, size, beta)
    index, mask = _follow(buffer, first, length)
    steps, mask = _take(buffer.steps, index), mask & (buffer.filled > 0)
    steps = select(mask, steps, jax.tree.map(jnp.zeros_like, steps))
    return Sequences(steps, mask, weight, first, index)


def _draw(buffer: Buffer, key: Array, size: int, beta: Array) -> tuple[Array, Array]:
    """Frames, and their importance weights."""
    if buffer.priorities is None:
        first = draw_once(lambda key: jvec.random.randint(key, size, 0, buffer.size), key)
        return first, jnp.ones(size, jnp.float32)
    index = _sum_tree.sample(buffer.priorities, key, size)
    priority = jnp.where(buffer.filled > 0, _sum_tree.get(buffer.priorities, index), 1)
    return index, (priority.min() / priority) ** jnp.asarray(beta, jnp.float32)


def _follow(buffer: Buffer, first: Array, length: int) -> tuple[Array, Array]:
    """`[time, sample]`: the frames of one world from each `first` on, and which belong with it."""
    worlds, steps = math.prod(buffer.batch_shape), buffer.steps
    if length == 1:
        return first[None], jnp.ones((1, len(first)), bool)
    time = jnp.arange(length, dtype=jnp.int32)[:, None]
    index = (first + time * worlds) % buffer.capacity
    # The clock also shows a break that is no episode's end, as when a simulator has restarted.
    is_next = (steps.t[index] == steps.t[first] + time) & (index // worlds != buffer.head)
    goes_on = is_next[1:] & (steps.episode[index[1:]] == steps.episode[first])
    goes_on &= ~steps.done[index[:-1]]
    return index, time < jnp.where(goes_on, length, time[1:]).min(0)


def _sum_type(x: Array) -> Any:
    """At least float32: an integer cannot hold a discount, and in bfloat16 0.999 is 1."""
    return jnp.promote_types(x.dtype, jnp.float32)


def _take(tree: PyTree, index: Array) -> PyTree:
    return jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), tree)


def _check_trajectory(traj: Any) -> None:
    if not isinstance(traj, jvec.Step):
        raise TypeError(f"traj must be a jvec.Step from a rollout, got {traj!r:.200}")
    if missing := [name for name in _NEEDED if getattr(traj, name) is None]:
        raise ValueError(f"a replay buffer needs traj.{missing[0]}, but it is None")
    if not traj.done.ndim:
        raise ValueError("traj must have a time axis, as from jvec.rollout")


def _check_draw(buffer: Buffer, size: int, name: str, length: int) -> tuple[int, int]:
    if buffer.filled.ndim:
        raise ValueError(f"these are {buffer.filled.shape} buffers; map over them with jax.vmap")
    if not is_traced(buffer.filled) and not buffer.filled:
        raise ValueError("the replay buffer is empty; add a trajectory first")
    rows = buffer.capacity // math.prod(buffer.batch_shape)
    size, length = as_count("size", size, maximum=MAX_COUNT), as_count(name, length, maximum=rows)
    frame_bytes = count_bytes(buffer.steps) // buffer.capacity
    needed = size * (length * frame_bytes if name == "length" else frame_bytes + 8 * length)
    check_bytes(needed, f"A draw of {size:,} samples", f"Lower size or {name}.")
    return size, length
