"""One contender's process. It answers each command on its input with a line of JSON."""

import contextlib
import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from contenders import Work

TURN_SECONDS = 0.05


def timed(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def timed_turn(function: Callable[[], Any]) -> float:
    """Seconds for each call. Short work is repeated, or waking the process would be most of it."""
    total, calls = 0.0, 0
    while total < TURN_SECONDS:
        total, calls = total + timed(function), calls + 1
    return total / calls


def measure_memory(work: Work) -> dict[str, int]:
    """Resident memory around one run. The growth is exact on Linux, where the peak can be reset."""

    def peak() -> int:
        with contextlib.suppress(OSError):
            return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes, on macOS

    earlier_peak = peak()
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    kept = work.run()
    return {
        "kept_bytes": sum(array.nbytes for array in kept),
        "grown_bytes": peak() - before,
        "peak_bytes": max(peak(), earlier_peak),
    }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a peer prints must not pass for an answer
    function, arguments, cores = json.loads(sys.argv[1])
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    module, name = function.split(":")
    work = getattr(importlib.import_module(f"contenders.{module}"), name)(**arguments)
    commands: dict[str, Callable[[], Any]] = {
        "ready": lambda: None,
        "compile": lambda: timed(work.compile),
        "memory": lambda: measure_memory(work),
        "run": lambda: timed_turn(work.run),
    }
    for line in sys.stdin:
        print(json.dumps(commands[line.strip()]()), file=answers, flush=True)
    work.close()


if __name__ == "__main__":
    main()
