"""Compiled kernels on disk, for later processes."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path

from jvec import _cache


def read(key: object) -> bytes | None:
    return _cache.read("kernel", (_compiler(), key))


def write(key: object, data: bytes) -> None:
    _cache.write("kernel", (_compiler(), key), data)


@functools.cache
def _compiler() -> bytes:
    """Another version of this package's source, or of LLVM, has entries of its own."""
    digest = hashlib.sha256(importlib.metadata.version("llvmlite").encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.read_bytes())
    return digest.digest()
