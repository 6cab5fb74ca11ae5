"""Writing that survives a crash or a full disk."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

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


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path` at one stroke, with its permissions.

    A link is replaced too. Resolve it first to write the file that it names.
    """
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device has no contents to keep
        return
    with scratch(path.parent) as folder:
        (draft := folder / path.name).touch()
        if path.exists():
            path.open("ab").close()  # a read-only file is refused, as by a plain write
            shutil.copymode(path, draft)
        yield draft
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def write_text(path: Path, text: str) -> None:
    """Replace a file at one stroke, unless it already holds this text."""
    data = text.encode()
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as draft:
            draft.write_bytes(data)
