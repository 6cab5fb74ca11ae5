"""A run's folder: `metrics.jsonl`, and `checkpoints/<updates>`."""

import contextlib
import re
from pathlib import Path
from typing import Any

import jax

from jvec.learn import _config, _files, _manifest, _metrics
from jvec.learn._checkpoints import load, load_config, save
from jvec.learn._files import PathLike
from jvec.learn._learner import Learner, TrainState
from jvec.learn._manifest import CheckpointError

CHECKPOINTS = "checkpoints"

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
        _check_learner(folder, config, learner._checked())
    return learner, _load_state(path, config, jax.eval_shape(lambda: learner.init(0)))


def checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    paths = (folder / CHECKPOINTS).glob("*")
    return sorted((p for p in paths if re.fullmatch("[0-9]+", p.name)), key=lambda p: int(p.name))


def read_config(folder: PathLike) -> tuple[Path, dict[str, Any]]:
    """The latest checkpoint, and the run's configuration in it."""
    folder = Path(folder)
    paths = [folder] if (folder / _manifest.NAME).is_file() else checkpoints(folder)
    if not paths:
        why = "it has no checkpoint" if folder.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"there is no run in {folder}: {why}")
    try:
        config = load_config(paths[-1])
    except CheckpointError as error:
        raise _with_advice(error, paths[-1]) from None
    if not isinstance(config, dict) or config.get("kind") != "run":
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


def _check_learner(folder: PathLike, config: dict[str, Any], learner: Learner) -> None:
    """Refuse a learner that is not the run's, but for a larger budget or another back end."""
    stored = config["learner"]
    with contextlib.suppress(_config.NeedsCode):  # options newer than the run take their defaults
        stored = _config.describe(_config.build(stored))
    found = [
        f"{name} is {old!r}, not {new!r}"
        for name, old, new in _config.differences(stored, _config.describe(learner))
        if name != "backend" and (name != "total_frames" or new < old)
    ]
    if found:
        raise ValueError(
            f"in the run in {folder}, {'; '.join(found)}. A run keeps its options, except that "
            "total_frames can grow"
        )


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
    saved, has_metrics = checkpoints(folder), (folder / _metrics.NAME).exists()
    is_ours = any((path / _manifest.NAME).is_file() for path in saved)
    if is_ours and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run; resume it, overwrite it or choose another folder"
        )
    if not is_ours and (saved or (has_metrics and not overwrite)):
        raise FileExistsError(
            f"{folder} already has {CHECKPOINTS if saved else _metrics.NAME}, but no run that "
            "jvec can read; choose another folder"
        )


# The functions below write, so their caller must hold the folder's lock.


def begin(
    folder: Path, learner: Learner, state: TrainState, settings: Settings, overwrite: bool
) -> None:
    """Start a run with its first checkpoint, so that it can be resumed from now on."""
    check_usable(folder, False, overwrite)  # another may have begun while this one compiled
    _files.clear_scratch(folder / CHECKPOINTS)
    for old in reversed(checkpoints(folder)):
        _files.remove(old)
    (folder / _metrics.NAME).unlink(missing_ok=True)
    save_state(folder, learner, state, settings)


def reopen(folder: Path, learner: Learner) -> tuple[TrainState, Settings]:
    """The latest state and its settings. Whatever was written after it is dropped."""
    state = open_run(folder, learner)[1]
    _files.clear_scratch(folder / CHECKPOINTS)
    _metrics.rewind(folder / _metrics.NAME, int(state.updates))
    return state, read_config(folder)[1]["settings"]


def save_state(folder: Path, learner: Learner, state: TrainState, settings: Settings) -> None:
    """Add a checkpoint, and only then drop the oldest."""
    config = {
        "kind": "run",
        "learner": _config.describe(learner),
        "settings": settings,
        "x64": jax.enable_x64.value,
    }
    save(folder / CHECKPOINTS / f"{int(state.updates):09d}", state, config=config, overwrite=True)
    for old in checkpoints(folder)[: -settings["keep"]]:
        _files.remove(old)


def _with_advice(error: CheckpointError, path: Path) -> CheckpointError:
    """Falling back unasked would pass old weights off as the latest."""
    earlier = checkpoints(path.parent.parent)
    if "damaged" not in str(error) or path not in earlier[1:]:
        return error
    return CheckpointError(f"{error}. Delete it to go back to {earlier[earlier.index(path) - 1]}")
