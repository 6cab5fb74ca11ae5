"""What runs in a worker process.

Like `_chunk`, this module is sent to the workers by value, and must not make them import jvec.
"""

import contextlib
import multiprocessing
import os
import pickle
import subprocess
import sys
import traceback
import warnings
from typing import Any

import numpy as np

from jvec.interop.host._chunk import Chunk

GRACE = 2.0  # seconds that simulators have to close once something has gone wrong

# Its input ends when the pool's process does. It then ends the worker and all that it started.
# A thread would not do: a simulator that hangs in native code may hold the interpreter's lock.
_WATCHDOG = f"""
import os, signal, sys, time
sys.stdin.buffer.read()
time.sleep({GRACE})
try:
    import contextlib, psutil
    for process in psutil.Process(os.getpgrp()).children(recursive=True):
        if process.pid != os.getpid():
            with contextlib.suppress(psutil.Error):
                process.kill()
finally:
    os.killpg(0, signal.SIGKILL)
"""


def serve(pipe: Any) -> None:
    """Answer each `(task, *arguments)`, until the pool sends None or its process has gone."""
    server = _Server()
    with pipe, contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while message := pipe.recv():
            pipe.send(server.run(*message))
        if server.watchdog:
            server.watchdog.kill()
    try:
        server.chunk.close()
    finally:
        if server.watchdog:
            server.watchdog.wait()  # it finds what is left through this process


class _Server:
    """Relays tasks to a `Chunk`."""

    def __init__(self) -> None:
        self.chunk = Chunk()
        self.watchdog: subprocess.Popen[bytes] | None = None

    def run(self, task: str, *arguments: Any) -> tuple[str | None, bytes | None]:
        """Return what went wrong, or the pickled result. Exceptions themselves may not pickle."""
        import cloudpickle

        try:
            method = getattr(self, f"_{task}", None) or getattr(self.chunk, task)
            result = method(*arguments)
            return None, None if result is None else cloudpickle.dumps(result)
        except BaseException as error:
            return f"{self.chunk.failure(error)}\n\n{traceback.format_exc()}", None

    def _detach(self) -> None:
        """Lead a process group: Ctrl-C passes it by, and it can be ended with all it starts."""
        os.setsid()
        parent: Any = multiprocessing.parent_process()
        command = [sys.executable, "-P", "-c", _WATCHDOG]
        self.watchdog = subprocess.Popen(command, stdin=parent.sentinel)
        multiprocessing.current_process().daemon = False  # so that simulators may have children
        os.environ["JAX_PLATFORMS"] = "cpu"  # the accelerators' memory is the policy's

    def _open(self, recipe: bytes, specs: dict[str, bytes], indices: range) -> list[Any]:
        self.chunk.world = indices[0]
        _register(specs)
        factory, pick_info = pickle.loads(recipe)
        return self.chunk.open(factory, pick_info, indices)

    def _attach(self, path: str, row: np.dtype[Any]) -> None:
        self.chunk.attach(np.memmap(path, row))


def _register(specs: dict[str, bytes]) -> None:
    """Add the parent's ids. Each is unpickled on first use, since that may import anything."""
    from gymnasium.envs import registration

    def load_and_get(spec: Any, name: str) -> Any:
        if name not in ("id", "namespace", "name", "version"):  # what Gymnasium searches by
            loaded = pickle.loads(specs[spec.id])
            spec.__class__ = registration.EnvSpec
            vars(spec).update(vars(loaded))
        return object.__getattribute__(spec, name)

    deferred = type("DeferredSpec", (registration.EnvSpec,), {"__getattribute__": load_and_get})
    for id in specs:
        registration.registry[id] = spec = registration.EnvSpec(id)
        spec.__class__ = deferred
    # A package that registers its ids on import will find them there already.
    warnings.filterwarnings("ignore", ".*Overriding environment")
