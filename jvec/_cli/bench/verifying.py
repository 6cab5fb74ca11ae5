"""`jvec bench --verify`: a first look at a device.

The work runs in another process, since a driver's fault may hang it, end it, or leave it unusable.
"""

import concurrent.futures
import contextlib
import json
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import psutil

from jvec import _files
from jvec._cli.bench import agreement, timing
from jvec._cli.imports import import_modules, in_working_folder
from jvec._cli.machine import describe_machine

FAMILIES = (
    "CartPole-v1",
    "Taxi-v4",
    "Catch-v0",
    "MPE/simple_spread_v4",
    "MinAtar/Breakout-v1",
    "MiniGrid/KeyCorridor-v0",
    "RWARE/rware-tiny-2ag-v2",
    "Othello-v0",
    "Battle-v0",
    "Flocking-v0",
    "Hopper-v5",
)
_TOTAL_SECONDS = 470  # which leaves time to start and to stop, within 8 minutes
_TASK_SECONDS = 100
_TIMING_SECONDS = 3  # for the turns of one task


def default_worlds() -> int:
    """On a CPU, one rollout of 4,096 Hoppers on XLA would take most of a task's time."""
    return 256 if jax.default_backend() == "cpu" else 4096


def verify(
    jobs: Sequence[timing.Job], path: Path, repeats: int, time_limit: float, imports: Sequence[str]
) -> None:
    """Check and time each job, and time training on the first. Raises at the end if any failed."""
    if path.exists():
        raise FileExistsError(f"{path} exists; remove it, or choose another --report")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r} for the report")
    report: dict[str, Any] = describe_machine() | {"checks": [], "results": []}
    failed: dict[str, None] = {}

    def note(kind: str, row: dict[str, Any], what: str, outcome: Callable[[], str]) -> None:
        report[kind].append(row)
        _files.write_text(path, json.dumps(report, indent=2) + "\n")
        if "error" in row or not row.get("agrees", True):
            failed[row["env"]] = None
        text = f"FAILED: {row['error'].splitlines()[0]}" if "error" in row else outcome()
        print(f"{row['env']}, {what}: {text}", flush=True)

    def check(job: timing.Job) -> None:
        row = {"env": job.env} | worker.call(agreement.compare, job)
        text = "{differing_steps} of {steps:,} steps differ, by up to {worst_error:.1e}".format_map
        note(
            "checks", row, "check", lambda: f"{'agree' if row['agrees'] else 'DIFFER'}; {text(row)}"
        )

    def measure(job: timing.Job, backend: Any) -> None:
        seconds = min(time_limit, _TIMING_SECONDS)
        row = job.as_row(backend) | worker.call(_measure, job, backend, repeats, seconds)
        what = f"{row['work']} on {backend}"
        note("results", row, what, lambda: f"{row['steps_per_second']:,.0f} steps/s")

    with contextlib.closing(_Worker(imports, [job.env for job in jobs])) as worker:
        for job in jobs:
            check(job)
            for timed in (job, job._replace(algorithm="ppo"))[: 1 + (job is jobs[0])]:
                for backend in ("xla", "kernel"):
                    measure(timed, backend)
    print(f"wrote {path}")
    if failed:
        raise ValueError(f"not all is well with {', '.join(failed)}; please send us {path}")


def _measure(job: timing.Job, backend: Any, repeats: int, seconds: float) -> dict[str, Any]:
    return timing.measure(job, [backend], None, repeats, seconds)[0]


def _start(imports: Sequence[str], ids: Sequence[str]) -> None:
    import_modules(["bench", *(f"--import={name}" for name in imports)])
    for id in ids:
        in_working_folder(id)


class _Worker:
    """One process at a time. A failure ends it, and the next call starts another."""

    def __init__(self, imports: Sequence[str], ids: Sequence[str]) -> None:
        self._arguments, self._deadline = (imports, ids), time.monotonic() + _TOTAL_SECONDS
        self._pool: concurrent.futures.ProcessPoolExecutor | None = None
        self._process: psutil.Process | None = None

    def call(self, function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        """The result, or else `{"error": why}`."""
        if (seconds := min(_TASK_SECONDS, self._deadline - time.monotonic())) <= 0:
            return {"error": "no time was left; name this environment in another --verify"}
        end = time.monotonic() + seconds
        try:
            if self._pool is None:
                context = multiprocessing.get_context("spawn")
                self._pool = concurrent.futures.ProcessPoolExecutor(1, context)
                self._process = psutil.Process(self._pool.submit(os.getpid).result())
                self._pool.submit(_start, *self._arguments).result(seconds)
            return self._pool.submit(function, *arguments).result(end - time.monotonic())
        except TimeoutError:
            cause = f"it had not finished after {seconds:.0f} s"
        except concurrent.futures.BrokenExecutor:
            cause = "its process crashed"
        except Exception as error:  # whatever a driver says belongs in the report
            cause = f"{type(error).__name__}: {error}"
        self.close()
        return {"error": cause}

    def close(self) -> None:
        if self._process is not None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._process.kill()
        if self._pool is not None:
            self._pool.shutdown()
        self._pool = self._process = None
