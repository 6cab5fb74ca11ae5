"""A run's folder: its `checkpoints/<updates>`, and its best weights.

A run deletes only what it can prove that it wrote, and only once the replacement is on disk.
"""

import itertools
import os
import re
from pathlib import Path
from typing import Any

import jax

from jvec import _files
from jvec.learn._protocol import Algorithm
from jvec.learn._runs import metrics as metrics_file
from jvec.learn._runs.config import describe_algorithm
from jvec.learn._storage import checkpoints as storage
from jvec.learn._storage import manifest, processes
from jvec.learn._storage.files import PathLike
from jvec.learn._storage.manifest import CheckpointError
from jvec.typing import PyTree

CHECKPOINTS = "checkpoints"
_BEST = "best-evaluated"
_NAME = re.compile(r"([0-9]{9,})(?:\.([0-9]+))?")  # updates, and a suffix if that name was taken

Config = dict[str, Any]


def load_config(path: PathLike) -> Any:
    """The `config` that a checkpoint was saved with, or that of a run's latest checkpoint."""
    is_run = not (Path(path) / manifest.NAME).exists() and checkpoints(Path(path))
    return read_config(path)[1] if is_run else storage.load_config(path)


def checkpoints(folder: Path) -> list[Path]:
    """List a run's own checkpoints, oldest first.

    Damaged ones are listed too, so that none is silently skipped.
    """
    named = {path: _NAME.fullmatch(path.name) for path in (folder / CHECKPOINTS).glob("*")}
    ranks = {path: (int(name[1]), int(name[2] or 0)) for path, name in named.items() if name}
    return [path for path in sorted(ranks, key=ranks.__getitem__) if _is_own(path) is not False]


def holds_run_files(folder: Path) -> bool:
    """Whether there is a checkpoint or a log of metrics anywhere below `folder`."""
    return any({manifest.NAME, metrics_file.NAME} & {*names} for _, _, names in os.walk(folder))


def best_checkpoint(folder: Path) -> Path | None:
    """The weights that had the best evaluation, if the run has kept any."""
    return max(_best_checkpoints(folder), default=None)


def _best_checkpoints(folder: Path) -> list[Path]:
    named = (x for x in folder.glob(f"{_BEST}*") if re.fullmatch(rf"{_BEST}(\.[0-9]+)?", x.name))
    return [path for path in named if _is_own(path)]


def _is_own(path: Path) -> bool | None:
    """Whether a run wrote this checkpoint. None if it looks like one, but cannot be read."""
    try:
        return _is_of_a_run(storage.load_config(path))
    except (CheckpointError, FileNotFoundError):
        return None if any(path.glob(storage.STORES)) else False


def _is_of_a_run(config: Any) -> bool:
    return isinstance(config, dict) and config.get("kind") == "run"


def read_config(folder: PathLike) -> tuple[Path, dict[str, Any]]:
    """The latest checkpoint, and the run's configuration in it."""
    folder = Path(folder)
    paths = [folder] if (folder / manifest.NAME).is_file() else checkpoints(folder)
    if not paths:
        why = "it has no checkpoint" if folder.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"there is no run in {folder}: {why}")
    try:
        config = storage.load_config(paths[-1])
    except CheckpointError as error:
        raise with_advice(error, paths[-1]) from None
    if not _is_of_a_run(config):
        raise CheckpointError(f"{paths[-1]} is not a run's checkpoint; read it with learn.load")
    return paths[-1], config


def check_usable(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse a folder that has nothing to resume, or in which a new run would destroy something."""
    if (folder / manifest.NAME).exists():
        raise ValueError(f"{folder} is one checkpoint, not the folder of a run")
    if resume:
        read_config(folder)
        return
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a run needs a folder")
    saved, log = checkpoints(folder), folder / metrics_file.NAME
    if not saved:
        others = [path for path in (folder / CHECKPOINTS).glob("*") if path.name.isdigit()]
        if others or (log.exists() and log.stat().st_size):
            raise FileExistsError(
                f"{folder} already has {CHECKPOINTS if others else log.name}, but no run that "
                "jvec can read; choose another folder"
            )
    elif not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run; resume it, overwrite it or choose another folder"
        )
    for path in saved:
        if not _is_own(path):
            raise FileExistsError(
                f"{path} is damaged or too new, so jvec cannot tell that it is this run's; "
                "delete it yourself, or choose another folder"
            )
    metrics_file.check_own(log)


# The functions below write, so their caller must hold the folder's lock.


def make_config(learner: Algorithm[Any], settings: dict[str, Any]) -> Config:
    learner_entry, x64 = describe_algorithm(learner), jax.enable_x64.value
    return {"kind": "run", "learner": learner_entry, "settings": settings, "x64": x64}


def begin(folder: Path, config: Config, state: PyTree, overwrite: bool) -> None:
    """Write the first checkpoint, and only then drop the run that was there."""

    def drop_old_run() -> None:
        # Oldest first, so a crash leaves one run or the other.
        for old in [*_best_checkpoints(folder), *checkpoints(folder)]:
            if old != first:
                storage.delete(old)
        (folder / metrics_file.NAME).unlink(missing_ok=True)

    # Another run may have begun while this one compiled.
    processes.on_first(lambda: check_usable(folder, False, overwrite))
    first = save_state(folder, config, state, prune=False)
    processes.on_first(drop_old_run)


def clear_scratch(folder: Path) -> None:
    _files.clear_scratch(folder)
    _files.clear_scratch(folder / CHECKPOINTS)


def save_state(folder: Path, config: Config, state: PyTree, *, prune: bool = True) -> Path:
    """Add a checkpoint, and only then drop the oldest."""
    path = _save_as(folder / CHECKPOINTS / f"{int(state.updates):09d}", config, state)
    if prune:
        processes.on_first(lambda: _prune(folder, config["settings"]["keep"]))
    return path


def save_best(folder: Path, config: Config, weights: PyTree) -> None:
    _save_as(best_checkpoint(folder) or folder / _BEST, config, weights)


def _save_as(wanted: Path, config: Config, tree: PyTree) -> Path:
    path = wanted.with_name(processes.on_first(lambda: _free_name(wanted)))
    storage.save(path, tree, config=config, overwrite=True)
    return path


def _free_name(wanted: Path) -> str:
    paths = (wanted.with_name(wanted.name + f".{n}" * (n > 0)) for n in itertools.count())
    return next(path.name for path in paths if not os.path.lexists(path) or _is_own(path))


def _prune(folder: Path, keep: int) -> None:
    for old in list(filter(_is_own, checkpoints(folder)))[:-keep]:
        storage.delete(old)


def with_advice(error: CheckpointError, path: Path) -> CheckpointError:
    """Falling back unasked would pass old weights off as the latest."""
    earlier = checkpoints(path.parent.parent)
    if not isinstance(error, manifest.Damaged) or path not in earlier[1:]:
        return error
    return CheckpointError(f"{error}. Delete it to go back to {earlier[earlier.index(path) - 1]}")
