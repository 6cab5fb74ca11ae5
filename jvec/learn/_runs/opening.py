"""A run's learner and state, from its folder."""

import contextlib
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

from jvec.learn._own_code import NeedsCode, allow
from jvec.learn._protocol import Algorithm, checked
from jvec.learn._runs.config import describe, describe_algorithm, differences
from jvec.learn._runs.folder import best_checkpoint, read_config, with_advice
from jvec.learn._runs.options_file import readable
from jvec.learn._runs.rebuilding import build_algorithm, training_options
from jvec.learn._runs.settings import OF_THE_EXPERIMENT, Settings
from jvec.learn._runs.updates import initial_state
from jvec.learn._runs.weights import load_weights
from jvec.learn._storage.checkpoints import load
from jvec.learn._storage.files import PathLike
from jvec.learn._storage.manifest import CheckpointError, Misfit
from jvec.typing import PyTree


def open_run(
    folder: PathLike,
    learner: Algorithm[Any] | None = None,
    *,
    weights_only: bool = False,
    best: bool = False,
    imports: Iterable[str] = (),
) -> tuple[Any, PyTree]:
    """Load a run's learner and latest state. `folder` may also be one of its checkpoints.

    A run on code of your own needs the `imports` that define it, or else the `learner`, which is
    checked against the stored options.

    With `weights_only`, only what `policy` uses is read, and the rest of the state has shapes and
    no values. The environment, its worlds and the optimiser may then differ from the run's. `best`
    reads the weights that had the best evaluation, and implies `weights_only`.
    """
    for module in [imports] if isinstance(imports, str) else imports:
        allow(module)
    path, config = read_config(folder)
    if best and "eval_return" not in config:
        if found := best_checkpoint(Path(folder)):
            path, config = read_config(found)
        else:
            warnings.warn(f"{folder} has no best weights, so these are its latest", stacklevel=2)
    weights_only = weights_only or best or "eval_return" in config
    if learner is None:
        learner = build_learner(folder, config, to_train=not weights_only)
    else:
        learner = check_learner(folder, config, checked(learner), weights_only)
    if config["x64"] != jax.enable_x64.value:
        raise CheckpointError(f"the run of {path} needs JAX_ENABLE_X64={int(config['x64'])}")
    like = jax.eval_shape(lambda: initial_state(learner, 0))
    try:
        return learner, load_weights(path, learner, like) if weights_only else load(path, like)
    except CheckpointError as error:
        if isinstance(error, Misfit) and not weights_only:
            advice = "open_run(..., weights_only=True) reads the policy alone"
            raise CheckpointError(f"{error}. {advice}") from None
        raise with_advice(error, path) from None


def stored_settings(folder: Path, given: dict[str, Any]) -> Settings:
    """The run's, but for those that are `given` now."""
    stored = read_config(folder)[1]["settings"]
    for name in ("seed", *OF_THE_EXPERIMENT):
        if (new := given.get(name, old := stored.get(name))) != old:
            raise ValueError(f"the run in {folder} has {name} {readable(old)}, not {readable(new)}")
    return Settings(**(stored | given))


def build_learner(folder: PathLike, config: dict[str, Any], *, to_train: bool = True) -> Any:
    """Rebuild the learner of the run in `folder` from its stored `config`."""
    try:
        learner = build_algorithm(config["learner"], to_train=to_train)
    except NeedsCode as error:
        flag = f"add --import {error.module}, or " if error.module else ""
        raise ValueError(
            f"the run in {folder} uses {error}, which is not part of jvec; {flag}in Python, make "
            "its learner again and call jvec.learn.open_run(folder, learner)"
        ) from None
    stored = _without(config["learner"], [] if to_train else training_options(type(learner)))
    if found := _list_differences(stored, describe(learner)):  # in a factory, a function or a file
        source = stored["options"]["env"].get("source", {"id": "the code or a file"})
        problem = f"{source['id']} has changed: in the run in {folder}, {found}"
        if to_train:
            raise ValueError(problem)
        warnings.warn(problem, stacklevel=3)
    return learner


def check_learner(
    folder: PathLike, config: dict[str, Any], learner: Any, weights_only: bool = False
) -> Any:
    """Return `learner`, or raise `ValueError` if its options differ from the run's.

    A larger budget or another back end is allowed.
    """
    stored, free = config["learner"], ["backend"]
    if not stored["options"].get("frames_as_depth", True):  # the weights decide this one
        learner = learner.replace(frames_as_depth=False)
    readings = [stored]
    if weights_only:
        free += ["env", *training_options(type(learner))]
    elif "source" not in stored["options"]["env"]:  # which would be built as it is today
        with contextlib.suppress(NeedsCode):  # newer options take their defaults
            readings.append(describe_algorithm(build_algorithm(stored)))
    given = describe(learner)
    for reading in readings:
        if found := _list_differences(_without(reading, free), given):
            raise ValueError(
                f"in the run in {folder}, {found}. A run keeps its options, except that "
                "total_frames can grow"
            )
    return learner


def _without(learner: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return learner | {"options": {k: v for k, v in learner["options"].items() if k not in names}}


def _list_differences(stored: Any, given: Any) -> str:
    found = [
        f"{name} is {old!r}, not {new!r}"
        for name, old, new in differences(stored, given)
        if name != "total_frames" or new < old
    ]
    return "; ".join(found[:5])
