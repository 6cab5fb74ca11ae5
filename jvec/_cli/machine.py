"""The devices that a command runs on."""

import contextlib
import platform
from pathlib import Path
from typing import Any

import jax

import jvec
from jvec.extend import as_count, count_cores


def choose_devices(count: int | None, cpu_cores: bool) -> list[Any] | None:
    """The devices that `--devices` and `--cpu-cores` ask for. Call it before JAX starts."""
    if count is not None:
        as_count("--devices", count)
    if cpu_cores:
        return jvec.use_cpu_cores(count)
    if count is not None and count > jax.device_count():
        raise ValueError(
            f"--devices is {count}, but JAX has {jax.device_count()}; "
            "add --cpu-cores to make devices of CPU cores"
        )
    return None if count is None else jax.devices()[:count]


def describe_machine(devices: list[Any] | None = None) -> dict[str, Any]:
    device = (devices or jax.devices())[0]
    return {
        "device": _processor() if device.platform == "cpu" else device.device_kind,
        "platform": device.platform,
        "device_count": len(devices) if devices else 1,
        "versions": {
            "jvec": jvec.__version__,
            "jax": jax.__version__,
            "python": platform.python_version(),
        },
    }


def _processor() -> str:
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).split(":")[1].strip()
    cores = count_cores()
    return f"{name}, {cores} core{'s' * (cores != 1)}"
