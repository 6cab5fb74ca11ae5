"""`run`: the host's loop around a learner's compiled update."""

import dataclasses
import json
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax

from jvec._core.arguments import as_count, check_seed, is_traced
from jvec._core.devices import Devices
from jvec._core.evaluation import MAX_SEEDS, Evaluation
from jvec.learn import _divergence, _files, _folder, _memory, _metrics, _progress
from jvec.learn._files import PathLike
from jvec.learn._learner import Learner, TrainState
from jvec.learn._metrics import Row

_EVAL_SEEDS = 32
_EVALUATIONS = 20
_SECONDS_BETWEEN_SAVES = 60


@dataclasses.dataclass(frozen=True)
class _Settings:
    """Stored with a run, so that it resumes as it began. Intervals are in frames."""

    seed: int
    eval_seeds: int
    eval_every: int
    checkpoint_every: int | None
    keep: int


def run(
    learner: Learner,
    folder: PathLike,
    *,
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    eval_seeds: int | None = None,
    eval_every: int | None = None,
    checkpoint_every: int | None = None,
    keep: int | None = None,
    stop_at: int | None = None,
    devices: Devices | None = None,
    progress: bool = True,
    callback: Callable[[TrainState, Row], object] | None = None,
) -> TrainState:
    """Spend the learner's budget, keeping metrics and checkpoints in `folder`; return the state.

    Args:
        seed: Of `learner.init`; 0 by default.
        resume: Go on from the latest checkpoint. Settings left as None stay as they were.
        overwrite: Replace the run that is in `folder`.
        eval_seeds: Evaluate on seeds 0 up to this number; 32 by default, and 0 for no evaluation.
        eval_every: Frames between evaluations; by default a twentieth of the budget.
        checkpoint_every: Frames between checkpoints; by default there is one a minute. There is
            also one at the start, and one at the end, whatever ends the run.
        keep: Checkpoints to keep; the latest 2 by default.
        stop_at: Stop once the run has this many frames, so that it can be resumed.
        devices: Devices that share the worlds.
        progress: Show progress on standard error.
        callback: Is given the state and the row of metrics after each update.

    Raises `FloatingPointError`, with the cause, if the loss or the weights stop being finite.
    """
    folder = Path(folder)
    _check_arguments(learner, resume, overwrite, callback)
    learner = learner._checked()
    given = _check_settings(
        seed=seed,
        eval_seeds=eval_seeds,
        eval_every=eval_every,
        checkpoint_every=checkpoint_every,
        keep=keep,
    )
    frames = learner.total_frames if stop_at is None else as_count("stop_at", stop_at)
    last = min(-(-frames // learner.frames_per_update), learner.num_updates)
    _folder.check_usable(folder, resume, overwrite)

    if resume:
        with _files.locked(folder):
            learner, state, stored = _folder.reopen(folder, learner)
            settings = _Settings(**(stored | given))
            if settings.seed != stored["seed"]:
                raise ValueError(f"the run in {folder} has seed {stored['seed']}, not {seed}")
            return _Loop(learner, folder, settings, devices).go(state, last, progress, callback)

    # A whole number of updates, so that evaluations are evenly spaced.
    interval = -(-learner.num_updates // _EVALUATIONS) * learner.frames_per_update
    settings = dataclasses.replace(_Settings(0, _EVAL_SEEDS, interval, None, 2), **given)
    loop = _Loop(learner, folder, settings, devices)
    with _progress.compiling(progress):
        # Whatever can fail for its size or its options does so before anything is replaced.
        _memory.check_update(learner, jax.eval_shape(learner.init, settings.seed), devices)
        state = learner.init(settings.seed)
        first = jax.block_until_ready(learner.update(state, devices=devices))
        if overwrite and settings.eval_seeds:
            loop.evaluate(state)
    folder.mkdir(parents=True, exist_ok=True)
    with _files.locked(folder):
        _folder.begin(folder, learner, state, dataclasses.asdict(settings), overwrite)
        return loop.go(state, last, progress, callback, first)


def _check_arguments(learner: Any, resume: bool, overwrite: bool, callback: Any) -> None:
    if not isinstance(learner, Learner):
        raise TypeError(
            f"learner must be a learner, such as learn.make(id) or learn.PPO(env); "
            f"got {learner!r:.200}"
        )
    if is_traced(learner):
        raise TypeError("run is a loop on the host; under jit or vmap, use learner.train")
    if resume and overwrite:
        raise ValueError("choose one of resume and overwrite")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (state, row), got {callback!r:.200}")


def _check_settings(**settings: Any) -> dict[str, int]:
    """Those that were given, as plain integers."""
    least = {"seed": -(2**63), "eval_seeds": 0}
    given = {
        name: as_count(name, value, least.get(name, 1), MAX_SEEDS if name == "eval_seeds" else None)
        for name, value in settings.items()
        if value is not None
    }
    check_seed(given.get("seed", 0))
    return given


@dataclasses.dataclass(frozen=True)
class _Loop:
    learner: Learner
    folder: Path
    settings: _Settings
    devices: Devices | None

    def go(
        self, state: TrainState, last: int, progress: bool, callback: Any, first: Any = None
    ) -> TrainState:
        """From a state that has a checkpoint, to update `last`. The caller holds the lock."""
        done, saved_time = int(state.updates), time.monotonic()
        if done >= last:
            return state
        saved, results = state, self._updates(state, last - done, first)
        with (
            open(self.folder / _metrics.NAME, "a", 1, "utf-8", newline="\n") as log,
            _progress.reporter(self.learner, done, progress) as report,
        ):
            try:
                for update, (after, metrics) in enumerate(results, done + 1):
                    _divergence.check_update(self.learner, self.folder, state, after, metrics)
                    row = self._row(update, after, metrics)
                    log.write(json.dumps(row) + "\n")
                    state = after  # only now, as a checkpoint must not be ahead of the log
                    report(row)
                    if callback is not None:
                        callback(state, row)
                    if self._is_save_due(update, saved_time) or update == last:
                        _divergence.check_weights(self.learner, self.folder, state)
                        self._save(state)
                        saved, saved_time = state, time.monotonic()
            except BaseException:  # Ctrl-C, a NaN loss or the callback's error
                if state is not saved and _divergence.has_finite_weights(state):
                    self._save(state)
                raise
        return state

    def _updates(
        self, state: TrainState, count: int, first: Any
    ) -> Iterator[tuple[TrainState, Any]]:
        """Each update starts before the one before it is read, so the device never waits."""
        ahead = first or self.learner.update(state, devices=self.devices)
        for left in reversed(range(count)):
            state, metrics = ahead
            if left:
                ahead = self.learner.update(state, devices=self.devices)
            yield state, jax.device_get(metrics)

    def _row(self, update: int, state: TrainState, metrics: Any) -> Row:
        frames = update * self.learner.frames_per_update
        row = {"update": update, "frames": frames, **_metrics.training_row(metrics)}
        is_due = update == self.learner.num_updates or self._passes(
            update, self.settings.eval_every
        )
        if not is_due or not self.settings.eval_seeds:
            return row
        return row | _metrics.evaluation_row(self.evaluate(state))

    def evaluate(self, state: TrainState) -> Evaluation:
        with warnings.catch_warnings():  # young policies stall; the row has the count
            warnings.filterwarnings("ignore", ".* episodes are unfinished")
            seeds = range(self.settings.eval_seeds)
            return self.learner.evaluate(state, seeds, devices=self.devices)

    def _is_save_due(self, update: int, saved_time: float) -> bool:
        if self.settings.checkpoint_every is None:
            return time.monotonic() - saved_time >= _SECONDS_BETWEEN_SAVES
        return self._passes(update, self.settings.checkpoint_every)

    def _passes(self, update: int, interval: int) -> bool:
        """Whether this update reaches a multiple of `interval` frames."""
        size = self.learner.frames_per_update
        return update * size % interval < size

    def _save(self, state: TrainState) -> None:
        _files.sync(self.folder / _metrics.NAME)
        _folder.save_state(self.folder, self.learner, state, dataclasses.asdict(self.settings))
