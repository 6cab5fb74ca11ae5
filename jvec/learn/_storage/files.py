"""Writing that survives a crash, and a lock that a crash releases."""

import contextlib
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock

PathLike = str | os.PathLike[str]

SCRATCH = ".jvec-partial-"


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder for work in progress, beside its destination so that a rename is atomic."""
    folder = parent / f"{SCRATCH}{secrets.token_hex(6)}"
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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


def clear_scratch(parent: Path) -> None:
    """Delete the scratch folders that killed processes left in `parent`.

    The caller must be the only writer there.
    """
    for folder in parent.glob(f"{SCRATCH}*"):
        shutil.rmtree(folder, ignore_errors=True)


def remove(folder: Path) -> None:
    """Delete a folder without ever showing half of it."""
    with scratch(folder.parent) as hidden:
        folder.rename(hidden / folder.name)


def sync(*paths: Path) -> None:
    """Put files, and the entries of folders, on the disk."""
    for path in paths:
        if sys.platform == "win32" and path.is_dir():
            continue
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    """Replace a file at one stroke, so that a crash or a full disk leaves the old one whole."""
    data = text.encode()
    if path.is_file() and path.read_bytes() == data:
        return
    with scratch(path.parent) as folder:
        (draft := folder / path.name).write_bytes(data)
        sync(draft)
        draft.replace(path)
    sync(path.parent)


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
