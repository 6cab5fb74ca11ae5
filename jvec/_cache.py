"""Compiled code on disk, for later processes. A failure here only costs a compile.

An entry is a checksum, and then its bytes. It appears by one rename, so no reader sees part of it.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_VARIABLE = "JVEC_CACHE"
_MAX_BYTES = 2**28  # of each kind
_CHECKSUM_BYTES = 32


def is_on() -> bool:
    return os.environ.get(_VARIABLE) != "off"


def read(kind: str, key: object) -> bytes | None:
    """What `write` kept under a key with this `repr`, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        if (path := _path(kind, key)) is not None:
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(path, data := stored[_CHECKSUM_BYTES:]):
                with contextlib.suppress(OSError):  # the cache may be read-only
                    os.utime(path)
                return data
    return None


def write(kind: str, key: object, data: bytes) -> None:
    with contextlib.suppress(OSError):
        if (path := _path(kind, key)) is not None:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix=f"{kind}-", dir=path.parent)
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, data) + data)
            os.replace(draft, path)
            _prune(path.parent, kind)


def _path(kind: str, key: object) -> Path | None:
    """Only files whose names begin with the `kind` are ours to delete."""
    if not is_on():
        return None
    root = os.environ.get(_VARIABLE) or platformdirs.user_cache_dir("jvec")
    return Path(root, f"{kind}s", f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()}")


def _checksum(path: Path, data: bytes) -> bytes:
    """With the name, so that a whole entry under the wrong name is damage too."""
    return hashlib.sha256(path.name.encode() + data).digest()


def _prune(folder: Path, kind: str) -> None:
    """Keep what was used last. Drafts that a dead writer left go the same way."""
    files = [(path.stat(), path) for path in folder.glob(f"{kind}-*")]
    room = _MAX_BYTES
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (room := room - max(status.st_size, 4096)) < 0:
            path.unlink(missing_ok=True)
