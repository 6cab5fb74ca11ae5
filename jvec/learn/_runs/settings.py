"""A run's settings: what it does around the learner's updates."""

import dataclasses
import time
from typing import Any

from jvec.extend import MAX_SEEDS, as_count, check_seed, require
from jvec.learn._protocol import Algorithm, count_updates

_EVAL_SEEDS = 32
_EVALUATIONS = 20
_SECONDS_BETWEEN_SAVES = 60


@dataclasses.dataclass(frozen=True)
class Settings:
    """Stored with a run, so that it resumes as it began. Intervals are in frames."""

    seed: int
    eval_seeds: int
    eval_every: int
    checkpoint_every: int | None
    keep: int
    tensorboard: bool = False

    @classmethod
    def new(cls, learner: Algorithm[Any], given: dict[str, Any]) -> "Settings":
        # A whole number of updates, so that evaluations are evenly spaced.
        interval = -(-count_updates(learner) // _EVALUATIONS) * learner.frames_per_update
        return dataclasses.replace(cls(0, _EVAL_SEEDS, interval, None, 2), **given)

    def evaluates(self, learner: Algorithm[Any], update: int) -> bool:
        is_due = update == count_updates(learner) or _passes(learner, update, self.eval_every)
        return is_due and self.eval_seeds > 0

    def saves(self, learner: Algorithm[Any], update: int, saved_time: float) -> bool:
        if self.checkpoint_every is None:
            return time.monotonic() - saved_time >= _SECONDS_BETWEEN_SAVES
        return _passes(learner, update, self.checkpoint_every)


def check_settings(*, tensorboard: bool | None = None, **counts: Any) -> dict[str, Any]:
    """Those that were given, with the counts as plain integers."""
    least = {"seed": -(2**63), "eval_seeds": 0}
    given = {
        name: as_count(name, value, least.get(name, 1), MAX_SEEDS if name == "eval_seeds" else None)
        for name, value in counts.items()
        if value is not None
    }
    check_seed(given.get("seed", 0))
    if not isinstance(tensorboard, bool | None):
        raise TypeError(f"tensorboard must be True or False, got {tensorboard!r:.200}")
    if tensorboard:
        require("tensorboardX", "tensorboard")
    return given if tensorboard is None else given | {"tensorboard": tensorboard}


def _passes(learner: Algorithm[Any], update: int, interval: int) -> bool:
    """Whether this update reaches a multiple of `interval` frames."""
    return update * learner.frames_per_update % interval < learner.frames_per_update
