"""`sweep`: many runs at once. Those that share a program are vmapped."""

import dataclasses
import functools
import sys
import warnings
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jvec.extend import as_count
from jvec.learn._own_code import structure_key
from jvec.learn._protocol import Algorithm, checked, is_pure
from jvec.learn._runs import folder as folders
from jvec.learn._runs import updates
from jvec.learn._runs.loop import run
from jvec.learn._runs.opening import check_learner, stored_settings
from jvec.learn._runs.rebuilding import build
from jvec.learn._runs.settings import Settings, check_settings
from jvec.learn._runs.sweep_groups import Member, most_that_fit, train_together
from jvec.learn._storage import processes
from jvec.learn._storage.files import PathLike

MAX_RUNS = 10_000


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
    most `group_size` at a time, or fewer if memory is short. `resume` continues every run.
    `settings` are `run`'s `eval_seeds`, `eval_every`, `checkpoint_every`, `keep` and `tensorboard`.
    With `run`'s `init_from`, `data` or `eval_env_options`, the runs go one at a time.

    Returns a dict from each run's folder to None if it finished, or else to why it diverged.
    """
    return train_sweep(
        plan_sweep(learners, Path(folder), seeds, resume, settings), group_size, progress
    )


def train_sweep(members: list[Member], group_size: int, progress: bool) -> dict[Path, str | None]:
    """Train the unfinished runs from `plan_sweep`, and return their outcomes as `sweep` does."""

    def note_failure(folder: Path, error: FloatingPointError) -> None:
        warnings.warn(f"{folder.name} {error}", stacklevel=2)
        outcomes[folder] = str(error)

    group_size = as_count("group_size", group_size)
    outcomes: dict[Path, str | None] = {member.folder: None for member in members}
    waiting = {member.folder for member in members if not member.is_finished()}
    done = len(members) - len(waiting)
    for batch in _batches(members, waiting, group_size):
        if not (count := sum(member.folder in waiting for member in batch)):
            continue
        span = f"runs {done + 1} to {done + count}" if count > 1 else f"run {done + 1}"
        label, done = f"{span} of {len(members)}: " if progress else None, done + count
        if len(batch) > 1:
            train_together(batch, label, note_failure)
            continue
        try:
            _train_alone(batch[0], label)
        except FloatingPointError as error:
            note_failure(batch[0].folder, error)
    return outcomes


def plan_sweep(
    learners: Any,
    folder: Path,
    seeds: Any,
    resume: bool,
    settings: dict[str, Any],
    left_out: Container[Path] = (),
) -> list[Member]:
    """Check a sweep's arguments and folders, and return its runs. Nothing is written."""
    if processes.are_several():
        raise ValueError("a sweep runs in one process; give each process a sweep of its own")
    known = {field.name for field in dataclasses.fields(Settings)} - {"seed"}
    for name in settings.keys() - known:
        raise TypeError(f"a sweep has no setting {name!r}; choose from {', '.join(sorted(known))}")
    named = learners if isinstance(learners, Mapping) else {"": learners}
    seeds = list_seeds(seeds)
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
            if path in left_out:
                continue
            has_begun = resume and bool(folders.checkpoints(path))
            folders.check_usable(path, has_begun, False)
            if has_begun:
                own = check_learner(path, folders.read_config(path)[1], learner)
                members[path] = Member(own, path, stored_settings(path, given), resume)
            else:
                members[path] = Member(learner, path, Settings.new(learner, given), resume)
    return list(members.values())


def list_seeds(seeds: Any) -> list[int]:
    """Return `seeds` as a list. A count `n` gives the seeds from 0 to `n - 1`."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        seeds = range(as_count("seeds", seeds, maximum=MAX_RUNS))
    return list(seeds)


def _batches(members: list[Member], waiting: set[Path], most: int) -> Iterator[list[Member]]:
    """The runs that are vmapped together. A resumed sweep has the batches of an unbroken one."""
    for group in _groups(members, waiting):
        can_share = is_pure(group[0].learner) and group[0].settings.is_plain
        size, start = most_that_fit(group, most) if can_share else 1, 0
        # Nearly equal parts share their programs, and what is left at any point splits the same.
        for parts_left in range(-(-len(group) // size), 0, -1):
            end = start - (start - len(group)) // parts_left
            yield group[start:end]
            start = end


def _groups(members: list[Member], waiting: set[Path]) -> list[list[Member]]:
    """The groups that have begun, with their finished runs; then the other runs, by program."""
    free, groups = {member.folder.name: member for member in members}, []
    for member in members:
        if member.folder not in waiting or member.folder.name not in free:
            continue
        names = member.earlier_group()
        group = [free[name] for name in names if name in free]
        if len(group) == len(names) and len(set(map(_program, group))) == 1:
            groups.append([free.pop(name) for name in names])
    by_program: dict[Hashable, list[Member]] = {}
    for member in free.values():
        if member.folder in waiting:
            by_program.setdefault((_program(member), member.saved_updates()), []).append(member)
    return [*groups, *by_program.values()]


def _program(member: Member) -> Hashable:
    types = ((np.shape(x), jnp.result_type(x)) for x in jax.tree.leaves(member.learner))
    return structure_key(member.learner), repr(dataclasses.replace(member.settings, seed=0)), *types


def _train_alone(member: Member, label: str | None) -> None:
    if label is not None:
        print(f"{label}{member.folder.name}", file=sys.stderr)
    resume, settings = member.saved_updates() is not None, dataclasses.asdict(member.settings)
    settings["eval_env_options"] = build(member.settings.eval_env_options)
    run(member.learner, member.folder, resume=resume, progress=label is not None, **settings)
