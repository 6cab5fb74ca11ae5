"""Refusing work that cannot fit in memory, before the operating system kills the process."""

import math
import warnings
from collections.abc import Collection
from typing import Any

import jax
import psutil

from jvec import _cgroups

_SURELY_FITS = 2**26  # bytes; not worth asking the system about

DevicesInUse = Collection[Any] | None


def check_fits(
    tree: Any, what: str, remedy: str, certain: bool = True, devices: DevicesInUse = None
) -> None:
    """Call `check_bytes` with the size of a pytree of arrays, or of their shapes and dtypes."""
    check_bytes(count_bytes(tree), what, remedy, certain, devices)


def check_bytes(
    needed: int, what: str, remedy: str, certain: bool = True, devices: DevicesInUse = None
) -> None:
    """Raise `MemoryError` if `needed` bytes do not fit on `devices`, by default all of JAX's.

    With `certain=False`, for arrays that may never be built in full, only warn.
    """
    if jax.export.is_symbolic_dim(needed) or needed <= _SURELY_FITS:
        return
    if needed > (available := available_bytes(devices)):
        problem = f"{what} needs {show_bytes(needed)}, but {show_bytes(available)} is available."
        if certain:
            raise MemoryError(f"{problem} {remedy}")
        warnings.warn(f"{problem} It runs only if jit can drop most of it. {remedy}", stacklevel=3)


def count_bytes(tree: Any) -> int:
    """The size of a pytree of arrays, or of their shapes and dtypes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def devices_in_use(chosen: Any, array: Any) -> DevicesInUse:
    """The `chosen` list or mesh, or else where `array` is. None if that is not known yet."""
    if isinstance(chosen, jax.sharding.Mesh):
        return frozenset(chosen.devices.flat)
    if isinstance(chosen, list | tuple) and all(isinstance(d, jax.Device) for d in chosen):
        return frozenset(chosen) or None
    is_placed = isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
    return frozenset(array.devices()) if is_placed else None


def available_bytes(devices: DevicesInUse = None) -> int:
    """The memory of `devices`, by default all of JAX's. For CPU devices, the host's free memory."""
    in_use = list(devices or jax.devices())
    local = [device for device in in_use if device.process_index == jax.process_index()]
    on_devices = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in local]
    hosts = len({device.process_index for device in in_use})
    return (sum(on_devices) if on_devices and all(on_devices) else _free_on_host()) * hosts


def _free_on_host() -> int:
    available = int(min(psutil.virtual_memory().available, _cgroups.free_memory()))
    if hasattr(psutil, "RLIMIT_AS"):  # ulimit -v
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            available = min(available, max(cap - process.memory_info().vms, 0))
    return available


def show_count(count: Any) -> str:
    return str(count) if jax.export.is_symbolic_dim(count) else f"{count:,}"


def show_bytes(count: float) -> str:
    """Format a number of bytes for a message, such as "1.5 GB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:,.0f} {unit}" if count >= 100 else f"{count:.3g} {unit}"
