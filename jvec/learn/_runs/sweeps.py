"""`sweep`: many runs at once. Those that share a program are vmapped."""

import contextlib
import dataclasses
import functools
import sys
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.extend import as_count, available_bytes, count_bytes
from jvec.interop.host import HostEnv
from jvec.learn._protocol import Algorithm, checked, count_updates, score
from jvec.learn._runs import divergence, updates
from jvec.learn._runs import folder as folders
from jvec.learn._runs import progress as reports
from jvec.learn._runs.loop import run
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.opening import check_learner, open_run, stored_settings
from jvec.learn._runs.recorder import Recorder
from jvec.learn._runs.settings import Settings, check_settings
from jvec.learn._runs.weights import weights_picker
from jvec.learn._storage import files, processes
from jvec.learn._storage.files import PathLike
from jvec.typing import Metrics, PyTree

MAX_RUNS = 10_000


@dataclasses.dataclass(frozen=True)
class _Member:
    learner: Algorithm[Any]
    folder: Path
    settings: Settings
    updates: int | None
    """Of its latest checkpoint. None if it has not begun."""


def sweep(
    learners: Algorithm[Any] | Mapping[str, Algorithm[Any]],
    folder: PathLike,
    *,
    seeds: int | Iterable[int] = 5,
    resume: bool = False,
    group_size: int = 32,
    progress: bool = True,
    **settings: Any,
) -> dict[Path, str | None]:
    """Train each learner on each seed, in an ordinary run folder such as `folder/NAME,seed=0`.

    `seeds` is a count or a list. Runs that differ only in seeds and traced options are vmapped, at
    most `group_size` at a time, or fewer if memory is short. `resume` goes on with every run.
    `settings` are `run`'s `eval_seeds`, `eval_every`, `checkpoint_every`, `keep` and `tensorboard`.

    Returns each run's folder, with None if it finished, or else why it diverged.
    """
    members = plan(learners, Path(folder), seeds, resume, settings)
    group_size = as_count("group_size", group_size)
    outcomes: dict[Path, str | None] = {member.folder: None for member in members}
    waiting = [x for x in members if (x.updates or 0) < count_updates(x.learner)]
    done = len(members) - len(waiting)
    for group in _by_program(waiting):
        size = 1 if isinstance(group[0].learner.env, HostEnv) else _most_that_fit(group, group_size)
        size = -(-len(group) // -(-len(group) // size))  # equal parts share their program
        for start in range(0, len(group), size):
            part = group[start : start + size]
            span = f"runs {done + 1} to {done + len(part)}" if len(part) > 1 else f"run {done + 1}"
            label, done = f"{span} of {len(members)}: ", done + len(part)
            train = _train_alone if len(part) == 1 else _train_together
            outcomes |= train(part, label if progress else None)
    return outcomes


def plan(
    learners: Any, folder: Path, seeds: Any, resume: bool, settings: dict[str, Any]
) -> list[_Member]:
    """Check everything, and write nothing."""
    if processes.are_several():
        raise ValueError("a sweep runs in one process; give each process a sweep of its own")
    known = {field.name for field in dataclasses.fields(Settings)} - {"seed"}
    for name in settings.keys() - known:
        raise TypeError(f"a sweep has no setting {name!r}; choose from {', '.join(sorted(known))}")
    named = learners if isinstance(learners, Mapping) else {"": learners}
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        seeds = range(as_count("seeds", seeds, maximum=MAX_RUNS))
    seeds = list(seeds)
    as_count("the number of runs", len(named) * len(seeds), maximum=MAX_RUNS)
    members = {}
    for name, learner in named.items():
        if Path(name).name != name:
            raise ValueError(f"{name!r} cannot name a folder")
        learner = checked(learner)
        jax.eval_shape(functools.partial(updates.initial_state, learner, 0))
        for seed in seeds:
            given = check_settings(seed=seed, **settings)
            path = folder / ",".join(filter(None, [name, f"seed={given['seed']}"]))
            if path in members:
                raise ValueError(f"the seed {seed} is given twice")
            has_begun = resume and bool(folders.checkpoints(path))
            folders.check_usable(path, has_begun, False)
            members[path] = _Member(learner, path, Settings.new(learner, given), None)
            if has_begun:
                latest, config = folders.read_config(path)
                own = check_learner(path, config, learner), path, stored_settings(path, given)
                members[path] = _Member(*own, int(latest.name.partition(".")[0]))
    return list(members.values())


def _by_program(members: list[_Member]) -> list[list[_Member]]:
    def program(member: _Member) -> Any:
        leaves, structure = jax.tree.flatten(member.learner)
        types = [(np.shape(x), jnp.result_type(x)) for x in leaves]
        return structure, types, dataclasses.replace(member.settings, seed=0), member.updates

    groups: list[tuple[Any, list[_Member]]] = []
    for member, own in zip(members, map(program, members), strict=True):
        if not any(own == known for known, _ in groups):
            groups.append((own, []))
        next(group for known, group in groups if own == known).append(member)
    return [group for _, group in groups]


def _most_that_fit(group: list[_Member], most: int) -> int:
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


def _train_alone(members: list[_Member], label: str | None) -> dict[Path, str]:
    (member,) = members
    options: Any = dataclasses.asdict(member.settings) | {"resume": member.updates is not None}
    try:
        if label is not None:
            print(f"{label}{member.folder.name}", file=sys.stderr)
        run(member.learner, member.folder, progress=label is not None, **options)
    except FloatingPointError as error:
        return _diverged(member, error)
    return {}


def _train_together(members: list[_Member], label: str | None) -> dict[Path, str]:
    with contextlib.ExitStack() as cleanup:
        with reports.compiling(label is not None):
            group = _Group(members, cleanup)
        learner, done = members[0].learner, members[0].updates or 0
        report = cleanup.enter_context(
            reports.reporter(learner, done, label is not None, label or "")
        )
        saved, saved_time, last = done, time.monotonic(), count_updates(learner)
        try:
            while group.updates < last and group.running:
                with files.uninterrupted():  # the states are donated
                    rows = group.advance()
                if rows:
                    report(_mean_row(rows))
                if group.updates == last or members[0].settings.saves(
                    learner, group.updates, saved_time
                ):
                    group.save()
                    saved, saved_time = group.updates, time.monotonic()
        except KeyboardInterrupt:
            if group.updates > saved:
                group.save()
            raise
    return group.failures


class _Group:
    """Runs that advance together. One that diverges stays in the batch, and is logged no more."""

    def __init__(self, members: list[_Member], cleanup: contextlib.ExitStack) -> None:
        self.members, self.updates = members, members[0].updates or 0
        self.running = {i: Recorder(x.learner, x.folder, x.settings) for i, x in enumerate(members)}
        self.failures: dict[Path, str] = {}
        self._stack = _Stack.of([member.learner for member in members])
        for member in members:
            member.folder.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(files.locked(member.folder))
        if members[0].updates is None:
            keys = jnp.stack([jax.random.key(member.settings.seed) for member in members])
            self._states = _init(self._stack, keys)
            for index, recorder in self.running.items():
                recorder.begin(_pick(self._states, index), False)
        else:
            self._states = _join([open_run(x.folder, x.learner)[1] for x in members])
        for recorder in self.running.values():
            recorder.open(self.updates, cleanup)
        self._weights = weights_picker(members[0].learner, _pick.eval_shape(self._states, 0))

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
            self.running.pop(index).save_best()
            self.failures |= _diverged(member, error)
        return index in self.running


def _diverged(member: _Member, error: FloatingPointError) -> dict[Path, str]:
    warnings.warn(f"{member.folder.name} {error}", stacklevel=2)
    return {member.folder: str(error)}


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


@jax.jit
def _join(states: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *each: jnp.stack(each), *states)
