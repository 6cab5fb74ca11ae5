"""All of a pool's workers: sharing out the worlds, waiting with a time limit, and ending."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import connection
from typing import Any

import numpy as np
import psutil

from jvec.extend import require
from jvec.interop.host._chunk import Columns, columns_of
from jvec.interop.host._server import GRACE
from jvec.interop.host._workers import InProcess, SimulatorError, Subprocess

_INTERPRETER_START = 120.0  # seconds; none of the user's code runs in that time
_PULSE = 0.2  # seconds between looks at workers that say nothing


class WorkerGroup:
    """Workers that each do one task at a time."""

    def __init__(self, timeout: float, start_timeout: float) -> None:
        self._timeout, self._start_timeout = timeout, start_timeout
        self.workers: list[Any] = []
        self.is_closed = False
        self._processes: list[Subprocess] = []
        self._family: list[psutil.Process] = []  # what the workers have started

    def open(self, factory: Any, pick_info: Any, worlds: int, workers: int) -> list[Any]:
        """Make the worlds, and return what `Chunk.open` says of each."""
        recipe = factory, pick_info
        if workers == 0:
            self.workers = [InProcess(range(worlds))]
        else:
            if os.name != "posix":
                raise NotImplementedError("worker processes need Linux or macOS; pass workers=0")
            recipe = _pickle_recipe(recipe), _pickle_registry()
            self.workers = self._processes
            for index, share in enumerate(np.array_split(np.arange(worlds), min(workers, worlds))):
                self.workers.append(Subprocess(index, range(share[0], share[-1] + 1)))
            for worker in self.workers:
                worker.send("detach", timeout=max(_INTERPRETER_START, self._start_timeout))
            self.gather()
        for worker in self.workers:
            worker.send("open", *recipe, worker.worlds, timeout=self._start_timeout)
        found = [world for chunk in self.gather() for world in chunk]
        self.note_family()
        return found

    def note_family(self) -> None:
        """An engine may leave its worker's process group, and cannot be traced once that dies."""
        known = [each for each in self._family if each.is_running()]
        found = [each for worker in self._processes for each in worker.descendants()]
        self._family = list({*known, *found})

    def share(self, row: np.dtype[Any]) -> Columns:
        """Give every world a row of memory that its worker sees too."""
        count = self.workers[-1].worlds.stop
        if not self._processes:
            rows = np.zeros(count, row)
            self.ask_all("attach", rows, timeout=self._start_timeout)
            return columns_of(rows)
        # A container's /dev/shm may be small, and overrunning it is a bus error.
        has_room = (
            os.access("/dev/shm", os.W_OK)
            and shutil.disk_usage("/dev/shm").free > 2 * count * row.itemsize
        )
        with tempfile.NamedTemporaryFile(prefix="jvec-", dir="/dev/shm" if has_room else None) as f:
            rows = np.memmap(f, row, "w+", shape=count)
            self.ask_all("attach", f.name, row, timeout=self._start_timeout)
        return columns_of(rows)

    def send(self, worker: Any, task: str, *arguments: Any) -> None:
        worker.send(task, *arguments, timeout=self._timeout)

    def ask_all(self, task: str, *arguments: Any, timeout: float | None = None) -> list[Any]:
        for worker in self.workers:
            worker.send(task, *arguments, timeout=timeout or self._timeout)
        return self.gather()

    def gather(self) -> list[Any]:
        """Wait for every busy worker. Return an answer for each worker."""
        answers = dict.fromkeys(self.workers)
        while self.is_busy():
            answers |= self.next_answers()
        return list(answers.values())

    def is_busy(self) -> bool:
        return any(worker.task for worker in self.workers)

    def next_answers(self) -> dict[Any, Any]:
        """Wait until some busy workers have answered."""
        if not self._processes:
            return {worker: worker.receive() for worker in self.workers}
        busy = [worker for worker in self._processes if worker.task]
        while True:
            spoken = connection.wait([worker.pipe for worker in busy], _PULSE)
            answers = {}
            for worker in busy:
                if worker.pipe in spoken:
                    answers[worker] = worker.receive(True)
                elif worker.is_silent_for_good():
                    answers[worker] = worker.receive(worker.pipe.poll())
            if answers:
                return answers

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """End everything if a simulator fails, or on Ctrl-C. Outlive a mistake in a policy."""
        if self.is_closed:
            raise RuntimeError("this pool is closed")
        try:
            try:
                yield
            except Exception as error:
                if not isinstance(error, SimulatorError):
                    self.gather()
                raise
        except BaseException as error:
            if isinstance(error, SimulatorError) or not isinstance(error, Exception):
                self.abandon()
            raise

    def abandon(self, hurry: bool = True) -> None:
        """Close without hiding the error that is the reason for it."""
        with contextlib.suppress(SimulatorError):
            self.close(hurry)

    def close(self, hurry: bool = False) -> None:
        """Let the simulators close, then kill whatever is left. Raise the first failure."""
        if self.is_closed:
            return
        self.is_closed = True
        try:
            self.note_family()
            failures = self._close_worlds(GRACE if hurry else self._timeout)
            leaving = [worker for worker in self._processes if not worker.is_lost]
            for worker in leaving:
                worker.dismiss()
            deadline = time.monotonic() + GRACE
            for worker in leaving:
                worker.wait_for_exit(deadline)
        finally:
            for process in self._family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            for worker in self._processes:
                worker.kill()
            self.workers = self._processes = []
        if failures:
            raise failures[0]

    def _close_worlds(self, timeout: float) -> list[SimulatorError]:
        for worker in self.workers:
            if worker.is_lost or isinstance(worker, InProcess):
                worker.task = None
            else:  # it may finish what it is doing
                worker.deadline = min(worker.deadline, time.monotonic() + timeout)
        unasked, failures = list(self.workers), []
        while unasked or self.is_busy():
            for worker in [worker for worker in unasked if not worker.task]:
                unasked.remove(worker)
                if not worker.is_lost:
                    worker.send("close", timeout=timeout)
            try:
                if self.is_busy():
                    self.next_answers()
            except SimulatorError as error:
                failures.append(error)
        return failures


def _pickle_recipe(recipe: Any) -> bytes:
    try:
        return require("cloudpickle", "gymnasium").dumps(recipe)
    except Exception as error:
        raise TypeError(
            f"the factory or info function cannot be sent to a worker: {error}. "
            "Create sockets, locks and the like inside the factory."
        ) from error


def _pickle_registry() -> dict[str, bytes]:
    """Gymnasium's ids as this process has them, since workers do not run the user's script."""
    cloudpickle, specs = require("cloudpickle", "gymnasium"), {}
    for spec in require("gymnasium", "gymnasium").registry.values():
        with contextlib.suppress(Exception):  # an id that this pool may never use
            specs[spec.id] = cloudpickle.dumps(spec)
    return specs
