"""Runs of a sweep that train together, in one vmapped program."""

import contextlib
import dataclasses
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import _files
from jvec.extend import available_bytes, count_bytes
from jvec.learn._protocol import Algorithm, count_updates, score
from jvec.learn._runs import divergence, updates
from jvec.learn._runs import folder as folders
from jvec.learn._runs import progress as reports
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.opening import open_run
from jvec.learn._runs.recorder import Recorder
from jvec.learn._runs.settings import Settings
from jvec.learn._runs.weights import weights_picker
from jvec.learn._storage import files
from jvec.typing import Metrics, PyTree

_RECORD = ".jvec-group.json"  # in each run's folder: the names of its group's folders, in order


@dataclasses.dataclass(frozen=True)
class Member:
    """One run of a sweep: its learner, its folder and its settings."""

    learner: Algorithm[Any]
    folder: Path
    settings: Settings
    resume: bool

    def saved_updates(self) -> int | None:
        """Return the update count of the latest checkpoint to resume from, or None.

        Another process may change it until the run's folder is locked.
        """
        saved = folders.checkpoints(self.folder) if self.resume else []
        return int(saved[-1].name.partition(".")[0]) if saved else None

    def is_finished(self) -> bool:
        """Whether the checkpoint to resume from has reached the end of the budget."""
        return (self.saved_updates() or 0) >= count_updates(self.learner)

    def earlier_group(self) -> list[str]:
        """Return the runs that this one was last batched with.

        In a different batch, its floating-point results would round differently.
        """
        path = self.folder / _RECORD
        return json.loads(path.read_bytes()) if self.resume and path.exists() else []


def most_that_fit(group: list[Member], most: int) -> int:
    """In half the free memory, by the compiler's count. The last try is the program that runs."""
    room = available_bytes() // 2
    like = jax.eval_shape(lambda: updates.initial_state(group[0].learner, 0))
    size = min(len(group), most, room // (2 * count_bytes(like)))
    while size > 1:
        size = -(-len(group) // -(-len(group) // size))
        stack = _Stack.of([member.learner for member in group[:size]])
        states = _init.eval_shape(stack, jax.random.split(jax.random.key(0), size))
        needs: Any = _update.lower(stack, states).compile().memory_analysis()
        needed = 2 * count_bytes(states) + needs.temp_size_in_bytes
        if needed <= room:
            return size
        size = size * room // needed
    return 1


def train_together(
    members: list[Member], label: str | None, on_failure: Callable[[Path, FloatingPointError], None]
) -> None:
    """`label` starts the lines of progress, and None turns them off."""
    learner, settings, last = (
        members[0].learner,
        members[0].settings,
        count_updates(members[0].learner),
    )
    with contextlib.ExitStack() as cleanup:
        with reports.compiling(label is not None):
            group = _Lockstep(members, cleanup, on_failure)
        report = cleanup.enter_context(
            reports.reporter(learner, group.updates, label is not None, label or "")
        )
        saved, saved_time = group.updates, time.monotonic()
        try:
            while group.updates < last and group.admit():
                with files.uninterrupted():  # the states are donated
                    rows = group.advance()
                if rows:
                    report(_mean_row(rows))
                if group.updates == last or settings.saves(learner, group.updates, saved_time):
                    group.save()
                    saved, saved_time = group.updates, time.monotonic()
        except KeyboardInterrupt:
            if group.updates > saved:
                group.save()
            raise


class _Lockstep:
    """Runs that advance together, each in its own place in the batch.

    The batch goes on from the earliest checkpoint, and a run that is ahead joins when it has caught
    up. The place of a run that waits, has finished or has diverged is computed and not logged.
    """

    def __init__(
        self,
        members: list[Member],
        cleanup: contextlib.ExitStack,
        on_failure: Callable[[Path, FloatingPointError], None],
    ) -> None:
        self.members, self._cleanup, self._on_failure = members, cleanup, on_failure
        self.running: dict[int, Recorder] = {}
        self._stack = _Stack.of([member.learner for member in members])
        saved = [self._lock(member) for member in members]
        record = json.dumps([member.folder.name for member in members]) + "\n"
        for member in members:
            _files.write_text(member.folder / _RECORD, record)

        counts, last = [count or 0 for count in saved], count_updates(members[0].learner)
        self.updates = min(counts)
        self._waiting = {index: count for index, count in enumerate(counts) if count < last}
        if None in saved:
            keys = jnp.stack([jax.random.key(member.settings.seed) for member in members])
            self._states = _init(self._stack, keys)
        else:
            self._states = _repeat(self._load(counts.index(self.updates)), len(members))
        for index in (index for index, count in enumerate(saved) if count is None):
            recorder = self._recorder(index)
            recorder.begin(_pick(self._states, index), False)
            self._start(index, recorder)
        self._weights = weights_picker(members[0].learner, _pick.eval_shape(self._states, 0))

    def admit(self) -> bool:
        """Let in the runs whose checkpoints are at this update. Return whether any is running."""
        if self._waiting and not self.running:
            self.updates = min(self._waiting.values())
        for index in [index for index, count in self._waiting.items() if count == self.updates]:
            state = self._load(index)
            with files.uninterrupted():  # the states are donated
                self._states = _put(self._states, index, state)
            self._start(index, self._recorder(index))
        return bool(self.running)

    def advance(self) -> list[Row]:
        self._states, metrics = _update(self._stack, self._states)
        self.updates, first, results, rows = self.updates + 1, self.members[0], None, []
        if first.settings.evaluates(first.learner, self.updates):
            results = _evaluate(self._stack, self._states, first.settings.eval_seeds)
        on_host = jax.device_get((metrics, results))
        for index, recorder in list(self.running.items()):
            own, result = jax.tree.map(lambda x, at=index: x[at], on_host)
            if divergence.faults_of(own):
                self._check(index, divergence.check_update, None, _pick(self._states, index), own)
                continue
            weights = functools.partial(lambda at: _pick(self._weights(self._states), at), index)
            rows.append(recorder.log(self.updates, own, result, weights))
        return rows

    def save(self) -> None:
        for index, recorder in list(self.running.items()):
            if self._check(index, divergence.check_weights, state := _pick(self._states, index)):
                recorder.save(state)

    def _check(self, index: int, check: Any, *arguments: Any) -> bool:
        member = self.members[index]
        try:
            check(member.learner, member.folder, *arguments)
        except FloatingPointError as error:
            self.running.pop(index).fail(error)
            self._on_failure(member.folder, error)
        return index in self.running

    def _lock(self, member: Member) -> int | None:
        """Return its saved updates, which no other process can change from here on."""
        member.folder.mkdir(parents=True, exist_ok=True)
        self._cleanup.enter_context(files.locked(member.folder))
        saved = member.saved_updates()
        folders.check_usable(member.folder, saved is not None, False)
        return saved

    def _load(self, index: int) -> PyTree:
        return open_run(self.members[index].folder, self.members[index].learner)[1]

    def _recorder(self, index: int) -> Recorder:
        member = self.members[index]
        return Recorder(member.learner, member.folder, member.settings)

    def _start(self, index: int, recorder: Recorder) -> None:
        recorder.open(self._waiting.pop(index), self._cleanup)
        self.running[index] = recorder


def _mean_row(rows: list[Row]) -> Row:
    values = {name: [x[name] for x in rows if x.get(name) is not None] for name in reports.LABELS}
    return rows[0] | {name: np.mean(each) for name, each in values.items() if each}


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["leaves"], meta_fields=["structure", "axes"]
)
@dataclasses.dataclass
class _Stack:
    """Learners of one structure. Only the leaves that differ have an axis for them."""

    leaves: list[Any]
    structure: Any
    axes: tuple[int | None, ...]

    @classmethod
    def of(cls, learners: list[Algorithm[Any]]) -> "_Stack":
        columns = list(zip(*map(jax.tree.leaves, learners), strict=True))
        axes = tuple(None if all(np.all(x == xs[0]) for x in xs) else 0 for xs in columns)
        leaves = [
            xs[0] if a is None else jnp.array(xs) for xs, a in zip(columns, axes, strict=True)
        ]
        return cls(leaves, jax.tree.structure(learners[0]), axes)

    def map(self, function: Any, batch: PyTree) -> Any:
        def call(leaves: list[Any], own: PyTree) -> Any:
            return function(jax.tree.unflatten(self.structure, leaves), own)

        return jax.vmap(call, (list(self.axes), 0))(self.leaves, batch)


@jax.jit
def _init(stack: _Stack, keys: Array) -> PyTree:
    return stack.map(updates.compiled_init, keys)


@functools.partial(jax.jit, donate_argnums=1)
def _update(stack: _Stack, states: PyTree) -> tuple[PyTree, Metrics]:
    return stack.map(lambda x, state: updates.check_result(x, state, x.update(state)), states)


@functools.partial(jax.jit, static_argnums=2)
def _evaluate(stack: _Stack, states: PyTree, seeds: int) -> Any:
    return stack.map(lambda learner, state: score(learner, state, range(seeds)), states)


@jax.jit
def _pick(batch: PyTree, index: int) -> PyTree:
    return jax.tree.map(lambda x: x[index], batch)


@functools.partial(jax.jit, donate_argnums=0)
def _put(batch: PyTree, index: int, state: PyTree) -> PyTree:
    return jax.tree.map(lambda x, own: x.at[index].set(own), batch, state)


@functools.partial(jax.jit, static_argnums=1)
def _repeat(state: PyTree, count: int) -> PyTree:
    return jax.tree.map(lambda x: jnp.stack([x] * count), state)
