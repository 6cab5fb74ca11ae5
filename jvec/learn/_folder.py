"""A run's folder: `metrics.jsonl`, and `checkpoints/<updates>`.

A run deletes only what it can prove that it wrote, and only once the replacement is on disk.
"""

import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import Any

import jax

from jvec.learn import _checkpoints, _config, _files, _manifest, _metrics
from jvec.learn._checkpoints import load, save
from jvec.learn._files import PathLike
from jvec.learn._learner import Learner, TrainState
from jvec.learn._manifest import CheckpointError

CHECKPOINTS = "checkpoints"
_NAME = re.compile(r"([0-9]{9,})(?:\.([0-9]+))?")  # updates, and a suffix if that name was taken

Settings = dict[str, Any]


def open_run(folder: PathLike, learner: Learner | None = None) -> tuple[Learner, TrainState]:
    """The learner and the latest state of a run. `folder` may also be one of its checkpoints.

    A run on an environment or network of your own cannot be rebuilt from its folder alone: pass
    the `learner`, which is checked against the stored options.
    """
    path, config = read_config(folder)
    if learner is None:
        learner = build_learner(folder, config)
    elif not isinstance(learner, Learner):
        raise TypeError(f"learner must be a learner or None, got {learner!r:.200}")
    else:
        learner = _fit_learner(folder, config, learner._checked())
    return learner, _load_state(path, config, jax.eval_shape(lambda: learner.init(0)))


def load_config(path: PathLike) -> Any:
    """The `config` that a checkpoint was saved with, or that of a run's latest checkpoint."""
    is_run = not (Path(path) / _manifest.NAME).exists() and checkpoints(Path(path))
    return read_config(path)[1] if is_run else _checkpoints.load_config(path)


def checkpoints(folder: Path) -> list[Path]:
    """The run's own, oldest first. Damaged ones are listed too, so that none is passed over."""
    named = {path: _NAME.fullmatch(path.name) for path in (folder / CHECKPOINTS).glob("*")}
    ranks = {path: (int(name[1]), int(name[2] or 0)) for path, name in named.items() if name}
    return [path for path in sorted(ranks, key=ranks.__getitem__) if _is_own(path) is not False]


def _is_own(path: Path) -> bool | None:
    """Whether a run wrote this checkpoint. None if it looks like one, but cannot be read."""
    try:
        return _is_of_a_run(_checkpoints.load_config(path))
    except (CheckpointError, FileNotFoundError):
        return None if any(path.glob(_checkpoints.STORES)) else False


def _is_of_a_run(config: Any) -> bool:
    return isinstance(config, dict) and config.get("kind") == "run"


def read_config(folder: PathLike) -> tuple[Path, dict[str, Any]]:
    """The latest checkpoint, and the run's configuration in it."""
    folder = Path(folder)
    paths = [folder] if (folder / _manifest.NAME).is_file() else checkpoints(folder)
    if not paths:
        why = "it has no checkpoint" if folder.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"there is no run in {folder}: {why}")
    try:
        config = _checkpoints.load_config(paths[-1])
    except CheckpointError as error:
        raise _with_advice(error, paths[-1]) from None
    if not _is_of_a_run(config):
        raise CheckpointError(f"{paths[-1]} is not a run's checkpoint; read it with learn.load")
    return paths[-1], config


def build_learner(folder: PathLike, config: dict[str, Any]) -> Learner:
    try:
        return _config.build(config["learner"])
    except _config.NeedsCode as error:
        raise ValueError(
            f"the run in {folder} uses {error}, which is not part of jvec; in Python, make its "
            "learner again and call jvec.learn.open_run(folder, learner)"
        ) from None


def _fit_learner(folder: PathLike, config: dict[str, Any], learner: Learner) -> Learner:
    """Refuse a learner that is not the run's, but for a larger budget or another back end."""
    stored = config["learner"]
    if not stored["options"].get("frames_as_depth", True):  # the weights decide this one
        learner = learner.replace(frames_as_depth=False)
    with contextlib.suppress(_config.NeedsCode):  # options newer than the run take their defaults
        stored = _config.describe(_config.build(stored))
    found = [
        f"{name} is {old!r}, not {new!r}"
        for name, old, new in _config.differences(stored, _config.describe(learner))
        if name != "backend" and (name != "total_frames" or new < old)
    ]
    if found:
        raise ValueError(
            f"in the run in {folder}, {'; '.join(found[:5])}. A run keeps its options, except that "
            "total_frames can grow"
        )
    return learner


def _load_state(path: Path, config: dict[str, Any], like: TrainState) -> TrainState:
    if config["x64"] != jax.enable_x64.value:
        raise CheckpointError(f"the run of {path} needs JAX_ENABLE_X64={int(config['x64'])}")
    try:
        return load(path, like)
    except CheckpointError as error:
        raise _with_advice(error, path) from None


def check_usable(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse a folder that has nothing to resume, or in which a new run would destroy something."""
    if (folder / _manifest.NAME).exists():
        raise ValueError(f"{folder} is one checkpoint, not the folder of a run")
    if resume:
        read_config(folder)
        return
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a run needs a folder")
    saved, log = checkpoints(folder), folder / _metrics.NAME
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
    _metrics.check_own(log)


# The functions below write, so their caller must hold the folder's lock.


def begin(
    folder: Path, learner: Learner, state: TrainState, settings: Settings, overwrite: bool
) -> None:
    """Start a run with its first checkpoint, so that it can be resumed from now on."""
    check_usable(folder, False, overwrite)  # another may have begun while this one compiled
    _files.clear_scratch(folder / CHECKPOINTS)
    first = save_state(folder, learner, state, settings, prune=False)
    for old in checkpoints(folder):  # oldest first, so a crash leaves the old run or the new one
        if old != first:
            _checkpoints.delete(old)
    (folder / _metrics.NAME).unlink(missing_ok=True)


def reopen(folder: Path, learner: Learner) -> tuple[Learner, TrainState, Settings]:
    """The latest state and its settings. What the run logged after it is dropped."""
    learner, state = open_run(folder, learner)
    _files.clear_scratch(folder / CHECKPOINTS)
    _metrics.rewind(folder / _metrics.NAME, int(state.updates))
    return learner, state, read_config(folder)[1]["settings"]


def save_state(
    folder: Path, learner: Learner, state: TrainState, settings: Settings, *, prune: bool = True
) -> Path:
    """Add a checkpoint, and only then drop the oldest."""
    config = {
        "kind": "run",
        "learner": _config.describe(learner),
        "settings": settings,
        "x64": jax.enable_x64.value,
    }
    names = (f"{int(state.updates):09d}" + f".{n}" * (n > 0) for n in itertools.count())
    paths = (folder / CHECKPOINTS / name for name in names)
    path = next(path for path in paths if not os.path.lexists(path) or _is_own(path))
    save(path, state, config=config, overwrite=True)
    if prune:
        for old in list(filter(_is_own, checkpoints(folder)))[: -settings["keep"]]:
            _checkpoints.delete(old)
    return path


def _with_advice(error: CheckpointError, path: Path) -> CheckpointError:
    """Falling back unasked would pass old weights off as the latest."""
    earlier = checkpoints(path.parent.parent)
    if "damaged" not in str(error) or path not in earlier[1:]:
        return error
    return CheckpointError(f"{error}. Delete it to go back to {earlier[earlier.index(path) - 1]}")
