"""Where a chunk of worlds runs: in this process, or in a worker process."""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import types
from collections.abc import Iterator
from typing import Any

import psutil

from jvec.extend import require
from jvec.interop.host import _chunk, _server


class SimulatorError(RuntimeError):
    """A simulator raised, or its worker died or hung. The pool is closed."""


class InProcess:
    """A chunk that does its work when its answer is asked for."""

    def __init__(self, worlds: range) -> None:
        self.worlds = worlds
        self.task: str | None = None
        self.is_lost = False
        self._chunk = _chunk.Chunk()

    def send(self, task: str, *arguments: Any, timeout: float) -> None:
        self.task, self._arguments = task, arguments

    def receive(self) -> Any:
        method, self.task = getattr(self._chunk, str(self.task)), None
        try:
            return method(*self._arguments)
        except Exception as error:
            raise SimulatorError(f"the simulator {self._chunk.failure(error)}") from error


class Subprocess:
    """A chunk in a worker process, which can be given work while others are busy."""

    def __init__(self, index: int, worlds: range) -> None:
        self.worlds = worlds
        self.task: str | None = None
        self.is_lost = False  # its pipe cannot be trusted
        self.deadline = math.inf
        span = f"worlds {worlds[0]} to {worlds[-1]}" if len(worlds) > 1 else f"world {worlds[0]}"
        self._name = f"worker {index} ({span})"
        context = multiprocessing.get_context("spawn")  # forking is unsafe, since JAX has threads
        self.pipe, theirs = context.Pipe()
        serve: Any = _ByValue(_server.serve)
        self.process: Any = context.Process(target=serve, args=(theirs,), daemon=True)
        with theirs, _main_hidden():
            self.process.start()

    def send(self, task: str, *arguments: Any, timeout: float) -> None:
        self.task, self._timeout, self.is_lost = task, timeout, True
        with contextlib.suppress(OSError):  # it has died, which `receive` reports
            self.pipe.send((task, *arguments))
            self.is_lost = False
        self.deadline = time.monotonic() + timeout

    def is_silent_for_good(self) -> bool:
        # The pipe of a dead worker stays open if a process that it started has inherited it.
        return time.monotonic() >= self.deadline or not self.process.is_alive()

    def receive(self, has_spoken: bool) -> Any:
        doing, self.task = _DOING[str(self.task)], None
        can_listen, self.is_lost = has_spoken and not self.is_lost, True
        if can_listen:
            with contextlib.suppress(EOFError, OSError):
                failure, result = self.pipe.recv()
                self.is_lost = False
                if failure is not None:
                    raise SimulatorError(f"{self._name} {failure}")
                return None if result is None else pickle.loads(result)
        if has_spoken:
            self.wait_for_exit(time.monotonic() + _server.GRACE)
        code = self.process.exitcode
        if code is None and not has_spoken:
            option = "start_timeout" if doing == _STARTING else "timeout"
            raise SimulatorError(
                f"{self._name} hung while {doing}: it gave no answer in {self._timeout:g} s. "
                f"If it is only slow, raise the pool's {option}."
            )
        raise SimulatorError(f"{self._name} died while {doing} ({_explain_exit(code)})")

    def descendants(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self.process.is_alive():
                return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def dismiss(self) -> None:
        """Let the interpreter exit in the ordinary way, flushing its files."""
        with contextlib.suppress(OSError):
            self.pipe.send(None)

    def wait_for_exit(self, deadline: float) -> None:
        while self.process.is_alive() and time.monotonic() < deadline:
            time.sleep(0.005)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # the group is empty
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()  # it may not lead a group yet
        self.wait_for_exit(time.monotonic() + _server.GRACE)
        self.pipe.close()


def _explain_exit(code: int | None) -> str:
    if code is None:
        return "it stopped listening"
    return f"signal {-code}: {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"


_STARTING = "starting"
_DOING = {
    "detach": _STARTING,
    "open": _STARTING,
    "attach": _STARTING,
    "reset": "resetting",
    "step_and_restart": "stepping or resetting",
    "step_or_reset": "stepping or resetting",
    "render": "rendering",
    "close": "closing",
}


class _ByValue:
    """Unpickles as `function`, in a process that has not imported its module."""

    def __init__(self, function: Any) -> None:
        cloudpickle = require("cloudpickle", "gymnasium")
        for module in (_chunk, _server):
            cloudpickle.register_pickle_by_value(module)
        self._pickled = cloudpickle.dumps(function)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._pickled,)


_MAIN_LOCK = threading.Lock()


@contextlib.contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep a spawned process from running the user's script again, and importing JAX with it.

    What the factory needs from that script travels by value.
    """
    with _MAIN_LOCK:
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main
