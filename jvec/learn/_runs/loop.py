"""`run`: the host's loop around a learner's compiled update."""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import jax

from jvec import Evaluation
from jvec.extend import Devices, as_count, is_traced
from jvec.learn._protocol import Algorithm, S, checked, count_updates, is_pure, score, score_one_way
from jvec.learn._runs import divergence, updates
from jvec.learn._runs import folder as folders
from jvec.learn._runs import progress as reports
from jvec.learn._runs.env_options import for_evaluation
from jvec.learn._runs.metrics import Row
from jvec.learn._runs.opening import open_run, stored_settings
from jvec.learn._runs.rebuilding import build
from jvec.learn._runs.recorder import Recorder
from jvec.learn._runs.settings import Settings, check_settings
from jvec.learn._runs.starting import Start
from jvec.learn._runs.weights import weights_picker
from jvec.learn._storage import files, processes
from jvec.learn._storage.files import PathLike
from jvec.learn.sources import as_source
from jvec.typing import Metrics, PyTree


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
    tensorboard: bool | None = None,
    init_from: PathLike | None = None,
    data: PathLike | None = None,
    eval_env_options: Mapping[str, Any] | None = None,
) -> S:
    """Train for the learner's budget, with metrics and checkpoints in `folder`. Return the state.

    Args:
        seed: The seed for `learner.init`; 0 by default.
        resume: Go on from the latest checkpoint. Settings left as None stay as they were.
        overwrite: Replace the run that is in `folder`.
        eval_seeds: Evaluate on seeds 0 up to this number; 32 by default, and 0 for no evaluation.
            Both greedy and sampled actions are tried, and the better are reported.
        eval_every: Frames between evaluations; by default a twentieth of the budget.
        checkpoint_every: Frames between checkpoints; by default there is one a minute. There is
            also one at the start, and one at the end, whatever ends the run.
        keep: Checkpoints to keep; the latest 2 by default.
        stop_at: Stop once the run has this many frames, so that it can be resumed.
        devices: Devices that share the worlds. Under `jax.distributed`, all of them by default.
        progress: Show progress on standard error.
        callback: Called with the state and the row of metrics after each update.
        tensorboard: Write the metrics for TensorBoard too, in `folder/tensorboard`.
        init_from: A run or checkpoint, from whose weights and statistics this one starts.
        data: An .npz file, or "minari:ID", with which an off-policy learner's buffer starts.
        eval_env_options: Parameters of the environment that only the evaluations have.

    Raises `FloatingPointError`, with the cause, if the loss or the weights stop being finite.
    """
    folder, learner = Path(folder), checked(learner)
    _check_arguments(learner, resume, overwrite, devices, callback)
    given = check_settings(
        seed=seed,
        eval_seeds=eval_seeds,
        eval_every=eval_every,
        checkpoint_every=checkpoint_every,
        keep=keep,
        tensorboard=tensorboard,
        init_from=init_from,
        data=data,
        eval_env_options=eval_env_options,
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
        cleanup.callback(as_source(learner.env).close)
        if resume:
            processes.on_first(lock)
            learner, state = open_run(folder, learner)
            loop = _Loop(Recorder(learner, folder, stored_settings(folder, given)), devices, state)
        else:
            loop = _Loop(Recorder(learner, folder, Settings.new(learner, given)), devices)
        if loop.evaluated is not learner:
            cleanup.callback(as_source(loop.evaluated.env).close)
        if not resume:
            start = Start(learner, loop.settings)
            with reports.compiling(progress):
                loop.try_out(start, and_evaluate=overwrite or loop.evaluated is not learner)
            processes.on_first(lock)
            loop.recorder.begin(loop.state, overwrite, start.origin)
        loop.recorder.open(int(loop.state.updates), cleanup)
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
    if not is_pure(learner):
        if devices is not None or processes.are_several():
            raise ValueError("host simulators train on one device, in one process")
        if updates.donates(learner) and not all(hasattr(learner, x) for x in ("collect", "learn")):
            raise TypeError(
                f"{type(learner).__name__} needs the methods collect and learn to train on host "
                "simulators, as its update cannot be compiled around them"
            )


@contextlib.contextmanager
def _allowing_unfinished() -> Iterator[None]:
    """Young policies stall, and the row has the count."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* episodes are unfinished")
        yield


class _Loop:
    def __init__(self, recorder: Recorder, devices: Devices | None, state: PyTree = None) -> None:
        self.recorder, self.devices = recorder, devices
        self.learner, self.settings = recorder.learner, recorder.settings
        self.evaluated = for_evaluation(self.learner, build(self.settings.eval_env_options))
        self.state = state  # after the last logged update; None while it is replaced in place
        self._ahead: tuple[PyTree, Metrics] | None = None  # the next update, if it has started
        self._pick_weights: Callable[[PyTree], PyTree] | None = None

    def try_out(self, start: Start, and_evaluate: bool) -> None:
        """Start. Whatever can fail for its size or options does so before anything is written."""
        self._start(start)
        if updates.donates(self.learner):
            self.state = start.state()
        if and_evaluate and self.settings.eval_seeds:
            self._evaluate(self.state)

    def go(self, last: int, progress: bool, callback: Any) -> PyTree:
        """From a state that has a checkpoint, to update `last`. The caller holds the lock."""
        saved, saved_time = int(self.state.updates), time.monotonic()
        if saved >= last:
            return self.state
        with reports.reporter(self.learner, saved, progress) as report:
            try:
                for update in range(saved + 1, last + 1):
                    report(row := self._advance(update, last))
                    if callback is not None:
                        self._call_back(callback, row)
                    is_due = functools.partial(
                        self.settings.saves, self.learner, update, saved_time
                    )
                    if update == last or processes.on_first(is_due):  # by one process's clock
                        divergence.check_weights(self.learner, self.recorder.folder, self.state)
                        self.recorder.save(self.state)
                        saved, saved_time = update, time.monotonic()
            except BaseException as error:  # Ctrl-C, NaN, or from a simulator or the callback
                if not processes.are_several():  # the others would have to save too
                    self._save_what_is_good(saved)
                if isinstance(error, FloatingPointError):
                    self.recorder.fail(error)
                raise
        return self.state

    def _advance(self, update: int, last: int) -> Row:
        """Make one update, and log it."""
        learner, donates = self.learner, updates.donates(self.learner)
        ahead, self._ahead = self._ahead, None
        finish = (
            (lambda: ahead) if ahead else updates.prepare_update(learner, self.state, self.devices)
        )
        with files.uninterrupted() if donates else contextlib.nullcontext():
            self.state = None if donates else self.state
            after, metrics = finish()
            if update < last and not donates and is_pure(learner):
                self._ahead = updates.call_update(learner, after, self.devices)  # no device waits
            metrics = processes.to_host(metrics)
            divergence.check_update(learner, self.recorder.folder, self.state, after, metrics)
            result = self._evaluate(after) if self.settings.evaluates(learner, update) else None
            row = self.recorder.log(update, metrics, result, lambda: self._weights_of(after))
            self.state = after  # only now, as a checkpoint must not be ahead of the log
        return row

    def _call_back(self, callback: Any, row: Row) -> None:
        if updates.donates(self.learner):
            self.state = updates.copy_if_kept(self.state, lambda state: callback(state, row))
        else:
            callback(self.state, row)

    def _evaluate(self, state: PyTree) -> dict[str, Evaluation]:
        with _allowing_unfinished():
            seeds = range(self.settings.eval_seeds)
            scores = score(self.evaluated, state, seeds, devices=self.devices)
            return processes.to_host(scores)

    def _start(self, start: Start) -> None:
        """Make the first state and update. While XLA compiles one program, trace the next.

        The other thread only fills JAX's caches. Its results are dropped, and an error comes again.
        """
        learner, seeds = self.learner, range(self.settings.eval_seeds)
        looks_ahead = is_pure(learner) and self.devices is None
        with _allowing_unfinished(), ThreadPoolExecutor(1) as other:
            if looks_ahead:
                shapes = other.submit(updates.state_shapes, learner)
                wait([shapes])  # or both threads would trace `init`
                traced = other.submit(lambda: updates.trace_update(learner, shapes.result()))
            self.state = start.state()
            if looks_ahead:
                wait([traced])
            if looks_ahead and seeds:
                other.submit(score_one_way, self.evaluated, self._weights_of(self.state), seeds)
            self._ahead = updates.first_update(learner, self.state, self.devices)

    def _weights_of(self, state: PyTree) -> PyTree:
        self._pick_weights = self._pick_weights or weights_picker(self.learner, state)
        weights = self._pick_weights(state)
        return updates.copy(weights) if updates.donates(self.learner) else weights

    def _save_what_is_good(self, saved: int) -> None:
        is_new = self.state is not None and int(self.state.updates) > saved
        if is_new and divergence.has_finite_weights(self.state):
            self.recorder.save(self.state)
        self.recorder.save_best()
