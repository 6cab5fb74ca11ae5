"""What a measurement ran on."""

import contextlib
import os
import platform
from pathlib import Path
from typing import Any

import jax

import jvec


def describe_machine() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "device": _processor() if device.platform == "cpu" else device.device_kind,
        "platform": device.platform,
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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{name}, {cores} core{'s' * (cores != 1)}"
