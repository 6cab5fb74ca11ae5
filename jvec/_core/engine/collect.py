"""`collect`: one rollout after another, until a budget of frames is spent."""

import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax

from jvec._core.engine.backends import Backend
from jvec._core.engine.batch import check_owner
from jvec._core.engine.devices import Devices
from jvec._core.engine.rollout import Record, rollout
from jvec._core.support.arguments import as_count, is_traced
from jvec._core.world.env import Env
from jvec._core.world.parameters import prepare
from jvec._core.world.policy import PolicyLike, as_policy
from jvec._core.world.state import State

if TYPE_CHECKING:
    from rich.progress import Progress


def collect(
    env: Env,
    policy: PolicyLike,
    state: State,
    *,
    frames_per_batch: int,
    total_frames: int,
    record: Record | None = None,
    devices: Devices | None = None,
    chunk_size: int | None = None,
    lazy_reset: bool | None = None,
    progress: bool = False,
    backend: Backend = "auto",
) -> "Collector":
    """Yield `state, traj` in batches of `frames_per_batch` frames, until `total_frames`.

    A frame is one step of one world, however many agents it has. Budgets that do not divide into
    whole steps and whole batches are rounded up, with a warning. Episodes run on across batches.
    Assign to the result's `policy` to change weights. `record`, `devices`, `chunk_size`,
    `lazy_reset` and `backend` are as in `jvec.rollout`.
    """
    env, state = prepare(env), check_owner(env, state)
    if is_traced((env, policy, state)):
        raise TypeError("collect is a Python loop; under jit, vmap or scan, use jvec.rollout")
    if not isinstance(progress, bool):
        raise TypeError(f"progress must be True or False, got {progress!r:.200}")
    asked = as_count("frames_per_batch", frames_per_batch)
    total, worlds = as_count("total_frames", total_frames), state.t.size
    length = -(-asked // worlds)
    size = length * worlds
    batches = -(-total // size)
    options = {
        "record": record,
        "devices": devices,
        "chunk_size": chunk_size,
        "lazy_reset": lazy_reset,
        "backend": backend,
    }
    collector = Collector(env, policy, state, length, batches, options, progress)

    rounded = []
    if size != asked:
        rounded += [f"frames_per_batch from {asked:,} to {size:,}, a multiple of {worlds:,} worlds"]
    if batches * size != total:
        rounded += [f"total_frames from {total:,} to {batches * size:,}, a multiple of {size:,}"]
    if rounded:
        warnings.warn(f"collect rounds up {', and '.join(rounded)}", stacklevel=2)
    return collector


class Collector:
    """The iterator that `collect` returns. `len` is its number of batches, spent or not."""

    def __init__(
        self,
        env: Env,
        policy: PolicyLike,
        state: State,
        length: int,
        batches: int,
        options: dict[str, Any],
        progress: bool,
    ) -> None:
        self._env, self._state, self._options = env, state, options
        self._length, self._batches, self._spent = length, batches, 0
        self.policy = policy
        # Trace now, so that a bad policy or record fails at the call. `jit` reuses the trace.
        jax.eval_shape(self._next_batch)
        self._bar = _make_bar(self.total_frames) if progress else None
        if self._bar is not None:  # give the terminal its cursor back, however we are dropped
            weakref.finalize(self, _hide, self._bar)

    @property
    def policy(self) -> Any:
        """The policy of the next batch. One with new weights of the same shapes reuses the code."""
        return self._policy

    @policy.setter
    def policy(self, policy: PolicyLike) -> None:
        self._checked_policy, self._policy = as_policy(policy), policy

    @property
    def state(self) -> State:
        """Where the next batch starts. It can be replaced by one of the same batch shape."""
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        if check_owner(self._env, state).batch_shape != self._state.batch_shape:
            raise ValueError(
                f"state must keep the batch shape {self._state.batch_shape}, "
                f"got {state.batch_shape}; call jvec.collect again to change it"
            )
        self._state = state

    @property
    def frames_per_batch(self) -> int:
        """After rounding."""
        return self._length * self._state.t.size

    @property
    def total_frames(self) -> int:
        """After rounding."""
        return self._batches * self.frames_per_batch

    @property
    def frames(self) -> int:
        """Frames yielded so far, as a Python integer, which cannot overflow."""
        return self._spent * self.frames_per_batch

    def __len__(self) -> int:
        return self._batches

    def __iter__(self) -> Iterator[tuple[State, Any]]:
        return self if self._bar is None else self._until_loop_ends(self._bar)

    def __next__(self) -> tuple[State, Any]:
        if self._spent == self._batches:
            raise StopIteration
        if self._bar is not None:
            self._bar.start()
        self._state, trajectory = self._next_batch()
        self._spent += 1
        if self._bar is not None:
            jax.block_until_ready(self._state)  # or the bar would count work that is only queued
            self._bar.update(self._bar.task_ids[0], completed=self.frames)
            if self._spent == self._batches:
                _hide(self._bar)
        return self._state, trajectory

    def _next_batch(self) -> tuple[State, Any]:
        policy = self._checked_policy
        return rollout(self._env, policy, self._state, self._length, **self._options)

    def _until_loop_ends(self, bar: "Progress") -> Iterator[tuple[State, Any]]:
        """A generator is closed by `break` or an exception, which a plain iterator never sees."""
        try:
            while self._spent < self._batches:
                yield next(self)
        finally:
            _hide(bar)


def _make_bar(total: int) -> "Progress":
    from rich import console, progress  # slow to import, and seldom wanted

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,}/{task.total:,} frames"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=sys.stdout.isatty(),  # print above the bar, but leave a piped log alone
    )
    bar.add_task("collect", total=total)
    return bar


def _hide(bar: "Progress") -> None:
    if bar.live.is_started:
        bar.stop()
