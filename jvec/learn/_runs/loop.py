"""`run`: the host's loop around a learner's compiled update."""

import contextlib
import dataclasses
import json
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import jax

from jvec import Evaluation
from jvec.extend import MAX_SEEDS, Devices, as_count, check_seed, is_traced
from jvec.interop.host import HostEnv
from jvec.learn._protocol import Algorithm, S, checked, count_updates, evaluate
from jvec.learn._runs import divergence, updates
from jvec.learn._runs import folder as folders
from jvec.learn._runs import metrics as metrics_file
from jvec.learn._runs import progress as reports
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.opening import open_run
from jvec.learn._storage import files, processes
from jvec.learn._storage.files import PathLike
from jvec.typing import Metrics, PyTree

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
    learner: Algorithm[S],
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
    callback: Callable[[S, Row], object] | None = None,
) -> S:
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
        devices: Devices that share the worlds. Under `jax.distributed`, all of them by default.
        progress: Show progress on standard error.
        callback: Is given the state and the row of metrics after each update.

    Raises `FloatingPointError`, with the cause, if the loss or the weights stop being finite.
    """
    folder, learner = Path(folder), checked(learner)
    _check_arguments(learner, resume, overwrite, devices, callback)
    given = _check_settings(
        seed=seed,
        eval_seeds=eval_seeds,
        eval_every=eval_every,
        checkpoint_every=checkpoint_every,
        keep=keep,
    )
    frames = learner.total_frames if stop_at is None else as_count("stop_at", stop_at)
    last = min(-(-frames // learner.frames_per_update), count_updates(learner))
    progress = progress and processes.is_first()
    devices = jax.devices() if devices is None and processes.are_several() else devices
    processes.on_first(lambda: folders.check_usable(folder, resume, overwrite))

    def lock() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(files.locked(folder))

    with contextlib.ExitStack() as cleanup:
        if isinstance(learner.env, HostEnv):
            cleanup.callback(learner.env.close)
        if resume:
            processes.on_first(lock)
            learner, state = open_run(folder, learner)
            stored = folders.read_config(folder)[1]["settings"]
            settings = _Settings(**(stored | given))
            if settings.seed != stored["seed"]:
                raise ValueError(f"the run in {folder} has seed {stored['seed']}, not {seed}")
            processes.on_first(lambda: folders.rewind(folder, int(state.updates)))
            loop = _Loop(learner, folder, settings, devices, state)
        else:
            # A whole number of updates, so that evaluations are evenly spaced.
            interval = -(-count_updates(learner) // _EVALUATIONS) * learner.frames_per_update
            settings = dataclasses.replace(_Settings(0, _EVAL_SEEDS, interval, None, 2), **given)
            loop = _Loop(learner, folder, settings, devices)
            with reports.compiling(progress):
                loop.try_out(and_evaluate=overwrite)
            processes.on_first(lock)
            folders.begin(folder, learner, loop.state, dataclasses.asdict(settings), overwrite)
        return loop.go(last, progress, callback)


def _check_arguments(
    learner: Algorithm[Any], resume: bool, overwrite: bool, devices: Any, callback: Any
) -> None:
    if is_traced(learner):
        raise TypeError("run is a loop on the host; under jit or vmap, use learner.train")
    if resume and overwrite:
        raise ValueError("choose one of resume and overwrite")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of (state, row), got {callback!r:.200}")
    if isinstance(learner.env, HostEnv):
        if devices is not None or processes.are_several():
            raise ValueError("host simulators train on one device, in one process")
        if updates.donates(learner) and not all(hasattr(learner, x) for x in ("collect", "learn")):
            raise TypeError(
                f"{type(learner).__name__} needs the methods collect and learn to train on host "
                "simulators, as its update cannot be compiled around them"
            )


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


@dataclasses.dataclass
class _Loop:
    learner: Algorithm[Any]
    folder: Path
    settings: _Settings
    devices: Devices | None
    state: PyTree = None
    """After the last update that is logged. None while it is being replaced in place."""
    ahead: tuple[PyTree, Metrics] | None = None
    """The next update, if it has been started."""

    def try_out(self, and_evaluate: bool) -> None:
        """Start. Whatever can fail for its size or options does so before anything is written."""
        self.state = updates.initial_state(self.learner, self.settings.seed)
        if and_evaluate and self.settings.eval_seeds:
            self._evaluate(self.state)
        self.ahead = updates.prepare_update(self.learner, self.state, self.devices)()
        metrics_file.training_row(processes.to_host(self.ahead[1]))
        if (count := int(self.ahead[0].updates)) != 1:
            name = type(self.learner).__name__
            raise ValueError(f"{name}: state.updates must count from 0, but is {count} after one")
        if updates.donates(self.learner):
            self.state = updates.initial_state(self.learner, self.settings.seed)

    def go(self, last: int, progress: bool, callback: Any) -> PyTree:
        """From a state that has a checkpoint, to update `last`. The caller holds the lock."""
        saved, saved_time = int(self.state.updates), time.monotonic()
        if saved >= last:
            return self.state
        path = self.folder / metrics_file.NAME if processes.is_first() else os.devnull
        with (
            open(path, "a", 1, "utf-8", newline="\n") as log,
            reports.reporter(self.learner, saved, progress) as report,
        ):
            try:
                for update in range(saved + 1, last + 1):
                    report(row := self._advance(update, last, log))
                    if callback is not None:
                        self._call_back(callback, row)
                    if update == last or self._is_save_due(update, saved_time):
                        divergence.check_weights(self.learner, self.folder, self.state)
                        self._save()
                        saved, saved_time = update, time.monotonic()
            except BaseException:  # Ctrl-C, a NaN loss, or an error of a simulator or the callback
                # The other processes would have to save too, and may not know.
                can_save = self.state is not None and not processes.are_several()
                is_new = can_save and int(self.state.updates) > saved
                if is_new and divergence.has_finite_weights(self.state):
                    self._save()
                raise
        return self.state

    def _advance(self, update: int, last: int, log: TextIO) -> Row:
        """Make one update, and log it."""
        learner, donates = self.learner, updates.donates(self.learner)
        ahead, self.ahead = self.ahead, None
        finish = (
            (lambda: ahead) if ahead else updates.prepare_update(learner, self.state, self.devices)
        )
        with files.uninterrupted() if donates else contextlib.nullcontext():
            self.state = None if donates else self.state
            after, metrics = finish()
            if update < last and not donates and not isinstance(learner.env, HostEnv):
                self.ahead = learner.update(after, devices=self.devices)  # so no device waits
            metrics = processes.to_host(metrics)
            divergence.check_update(learner, self.folder, self.state, after, metrics)
            row = self._row(update, after, metrics)
            log.write(json.dumps(row) + "\n")
            self.state = after  # only now, as a checkpoint must not be ahead of the log
        return row

    def _call_back(self, callback: Any, row: Row) -> None:
        if updates.donates(self.learner):
            self.state = updates.lend(self.state, lambda state: callback(state, row))
        else:
            callback(self.state, row)

    def _row(self, update: int, state: PyTree, metrics: Metrics) -> Row:
        frames = update * self.learner.frames_per_update
        row = {"update": update, "frames": frames, **metrics_file.training_row(metrics)}
        is_last = update == count_updates(self.learner)
        if self.settings.eval_seeds and (is_last or self._passes(update, self.settings.eval_every)):
            row |= metrics_file.evaluation_row(self._evaluate(state))
        return row

    def _evaluate(self, state: PyTree) -> Evaluation:
        with warnings.catch_warnings():  # young policies stall; the row has the count
            warnings.filterwarnings("ignore", ".* episodes are unfinished")
            seeds = range(self.settings.eval_seeds)
            return processes.to_host(evaluate(self.learner, state, seeds, devices=self.devices))

    def _is_save_due(self, update: int, saved_time: float) -> bool:
        if self.settings.checkpoint_every is not None:
            return self._passes(update, self.settings.checkpoint_every)
        return processes.on_first(lambda: time.monotonic() - saved_time >= _SECONDS_BETWEEN_SAVES)

    def _passes(self, update: int, interval: int) -> bool:
        """Whether this update reaches a multiple of `interval` frames."""
        size = self.learner.frames_per_update
        return update * size % interval < size

    def _save(self) -> None:
        processes.on_first(lambda: files.sync(self.folder / metrics_file.NAME))
        folders.save_state(self.folder, self.learner, self.state, dataclasses.asdict(self.settings))
