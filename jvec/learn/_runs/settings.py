"""A run's settings: what it does around the learner's updates."""

import dataclasses
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jvec.extend import MAX_SEEDS, as_count, check_seed, require
from jvec.learn._protocol import Algorithm, count_updates
from jvec.learn._runs.config import describe
from jvec.learn._storage.files import PathLike

OF_THE_EXPERIMENT = "init_from", "data", "eval_env_options"
MINARI = "minari:"  # before an id, in place of a file's path

_EVAL_SEEDS = 32
_EVALUATIONS = 20
_SECONDS_BETWEEN_SAVES = 60


@dataclasses.dataclass(frozen=True)
class Settings:
    """A run's settings, stored with it so that it resumes as it began. Intervals are in frames."""

    seed: int
    eval_seeds: int
    eval_every: int
    checkpoint_every: int | None
    keep: int
    tensorboard: bool = False
    init_from: str | None = None
    data: str | None = None
    eval_env_options: dict[str, Any] | None = None
    """The environment's options for evaluations, in the JSON form that `describe` gives."""

    @property
    def is_plain(self) -> bool:
        """Whether `init_from`, `data` and `eval_env_options`, which affect scores, are unset."""
        return all(getattr(self, name) is None for name in OF_THE_EXPERIMENT)

    @classmethod
    def new(cls, learner: Algorithm[Any], given: dict[str, Any]) -> "Settings":
        """Return the default settings for `learner`, overridden by those `given`."""
        # A whole number of updates, so that evaluations are evenly spaced.
        interval = -(-count_updates(learner) // _EVALUATIONS) * learner.frames_per_update
        return dataclasses.replace(cls(0, _EVAL_SEEDS, interval, None, 2), **given)

    def evaluates(self, learner: Algorithm[Any], update: int) -> bool:
        """Whether an evaluation is due after this update."""
        is_due = update == count_updates(learner) or _passes(learner, update, self.eval_every)
        return is_due and self.eval_seeds > 0

    def saves(self, learner: Algorithm[Any], update: int, saved_time: float) -> bool:
        """Whether a checkpoint is due after this update, given the time of the last one."""
        if self.checkpoint_every is None:
            return time.monotonic() - saved_time >= _SECONDS_BETWEEN_SAVES
        return _passes(learner, update, self.checkpoint_every)


def check_settings(
    *,
    tensorboard: bool | None = None,
    init_from: PathLike | None = None,
    data: PathLike | None = None,
    eval_env_options: Mapping[str, Any] | None = None,
    **counts: Any,
) -> dict[str, Any]:
    """Those that were given, with the counts as plain integers and the paths in full."""
    least = {"seed": -(2**63), "eval_seeds": 0}
    given: dict[str, Any] = {
        name: as_count(name, value, least.get(name, 1), MAX_SEEDS if name == "eval_seeds" else None)
        for name, value in counts.items()
        if value is not None
    }
    check_seed(given.get("seed", 0))
    for name, path in (("init_from", init_from), ("data", data)):
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"{name} must be a path, got {path!r:.200}")
        if path is not None:
            is_id = name == "data" and str(path).startswith(MINARI)
            given[name] = str(path if is_id else Path(path).expanduser().resolve())
    if eval_env_options:
        if not isinstance(eval_env_options, Mapping):
            raise TypeError(f"eval_env_options must be a dict, got {eval_env_options!r:.200}")
        if given.get("eval_seeds") == 0:
            raise ValueError("eval_env_options would be ignored, as eval_seeds is 0")
        given["eval_env_options"] = describe(eval_env_options)
    if not isinstance(tensorboard, bool | None):
        raise TypeError(f"tensorboard must be True or False, got {tensorboard!r:.200}")
    if tensorboard:
        require("tensorboardX", "tensorboard")
    return given if tensorboard is None else given | {"tensorboard": tensorboard}


def _passes(learner: Algorithm[Any], update: int, interval: int) -> bool:
    """Whether this update reaches a multiple of `interval` frames."""
    return update * learner.frames_per_update % interval < learner.frames_per_update
