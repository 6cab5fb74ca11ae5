"""Refusing work that cannot fit in memory, before the operating system kills the process."""

import contextlib
import math
import warnings
from pathlib import Path
from typing import Any

import jax
import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SURELY_FITS = 2**26  # bytes; not worth asking the system about


def check_fits(tree: Any, what: str, remedy: str, certain: bool = True) -> None:
    """Raise if `tree` cannot fit; only warn where it is not `certain` to be built whole."""
    needed = count_bytes(tree)
    if needed > _SURELY_FITS and needed > (available := available_bytes()):
        problem = f"{what} needs {show_bytes(needed)}, but {show_bytes(available)} is available."
        if certain:
            raise MemoryError(f"{problem} {remedy}")
        warnings.warn(f"{problem} It runs only if jit can drop most of it. {remedy}", stacklevel=2)


def count_bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def available_bytes() -> int:
    """The memory of this process's accelerators together, or else the host's free memory."""
    on_devices = [
        (device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices()
    ]
    if all(on_devices):
        return sum(on_devices) * jax.process_count()
    available = psutil.virtual_memory().available
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            available = min(available, int(Path(path).read_text()))
    return available * jax.process_count()


def show_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:,.0f} {unit}" if count >= 100 else f"{count:.3g} {unit}"
