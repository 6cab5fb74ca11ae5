"""What keeps a writer undisturbed: a lock that a crash releases, and a Ctrl-C put off."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. Orbax's threads would print errors for it."""
    if threading.current_thread() is not threading.main_thread():
        yield  # signals reach only the main thread
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def locked(folder: Path, seconds: float = 0.3) -> Iterator[None]:
    """Hold the lock on writing to `folder`, or raise `BlockingIOError` after waiting `seconds`.

    The system frees the lock when its holder dies. On a mount without `flock` the lock is a file
    that names its holder, and only that holder's machine can tell that it has died.
    """
    path = folder / ".lock"
    try:
        lock = filelock.FileLock(path).acquire(seconds)
    except filelock.Timeout:
        raise BlockingIOError(
            f"another process is writing to {folder}; wait for it, or choose another folder. "
            f"If none is, as after a kill on another machine, delete {path}"
        ) from None
    with lock:
        yield
