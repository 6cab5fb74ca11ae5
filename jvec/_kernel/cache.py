"""Compiled kernels on disk, for later processes. A failure here only costs a compile.

An entry is a checksum, and then its bytes. It appears by one rename, so no reader sees part of it.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import tempfile
from pathlib import Path

import platformdirs

_VARIABLE = "JVEC_CACHE"
_MAX_BYTES = 2**28
_PREFIX = "kernel-"  # of every file that is ours to delete
_CHECKSUM_BYTES = 32


def read(key: object) -> bytes | None:
    """What `write` kept under a key with this `repr`, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        if (path := _path(key)) is not None:
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(path, data := stored[_CHECKSUM_BYTES:]):
                with contextlib.suppress(OSError):  # the cache may be read-only
                    os.utime(path)
                return data
    return None


def write(key: object, data: bytes) -> None:
    with contextlib.suppress(OSError):
        if (path := _path(key)) is not None:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix=_PREFIX, dir=path.parent)
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, data) + data)
            os.replace(draft, path)
            _prune(path.parent)


def _path(key: object) -> Path | None:
    if (folder := os.environ.get(_VARIABLE)) == "off":
        return None
    name = hashlib.sha256(_compiler() + repr(key).encode()).hexdigest()
    return Path(folder or platformdirs.user_cache_dir("jvec"), "kernels", _PREFIX + name)


def _checksum(path: Path, data: bytes) -> bytes:
    """With the name, so that a whole entry under the wrong name is damage too."""
    return hashlib.sha256(path.name.encode() + data).digest()


@functools.cache
def _compiler() -> bytes:
    """Another version of this package's source, or of LLVM, has entries of its own."""
    digest = hashlib.sha256(importlib.metadata.version("llvmlite").encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.read_bytes())
    return digest.digest()


def _prune(folder: Path) -> None:
    """Keep what was used last. Drafts that a dead writer left go the same way."""
    files = [(path.stat(), path) for path in folder.glob(f"{_PREFIX}*")]
    room = _MAX_BYTES
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (room := room - max(status.st_size, 4096)) < 0:
            path.unlink(missing_ok=True)
