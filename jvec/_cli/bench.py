"""`jvec bench`."""

import json as jsonlib
from pathlib import Path
from typing import Any

import jax
from rich.console import Console
from rich.table import Table

import jvec
from jvec._cli import timing
from jvec._cli.imports import Imports, in_working_folder
from jvec._cli.machine import choose_devices, describe_machine
from jvec._cli.verify import verify as compare_backends
from jvec.extend import Backend, as_count, show_bytes

SWEEP = tuple(4**power for power in range(3, 11))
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


def bench(
    envs: list[str],
    /,
    batch_sizes: tuple[int, ...] | None = None,
    sweep: bool = False,
    train: bool = False,
    length: int = 128,
    repeats: int = 10,
    time_limit: float = 60,
    devices: int | None = None,
    cpu_cores: bool = False,
    chunk_size: int | None = None,
    json: bool = False,
    backend: Backend = "auto",
    algorithm: str | None = None,
    imports: Imports = (),
    verify: bool = False,
    report: Path = Path("jvec-verify.json"),
) -> None:
    """Time rollouts of random actions that keep obs, action, reward and the end flags.

    Args:
        envs: Environment ids, such as CartPole-v1, or module:name.
        batch_sizes: Numbers of worlds; by default 64, 1024 and 4096.
        sweep: Go from 64 worlds to a million instead, by factors of 4.
        train: Time updates instead: a rollout, and learning from it.
        length: Steps in each rollout.
        repeats: Timed runs; the median is reported.
        time_limit: Seconds for each size. A sweep skips those that would need more for one run.
        devices: Number of devices that share the worlds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        chunk_size: Worlds that each device runs at a time.
        json: Print JSON instead of a table.
        backend: What steps the environment.
        algorithm: What --train times: a name, or module:name. By default ppo.
        verify: Check that the kernel agrees with XLA on this device, and time both at 4096 worlds.
            With no environment named, it takes one of each family.
        report: The file that --verify writes.
    """
    if verify:
        if sweep or train or devices or cpu_cores or json or len(batch_sizes or ()) > 1:
            raise ValueError("--verify takes one batch size on one device, and writes --report")
        if backend != "auto":
            raise ValueError("--verify runs both back ends, so leave out --backend")
        envs, batch_sizes = envs or list(FAMILIES), batch_sizes or (4096,)
    if not envs or batch_sizes == ():
        raise ValueError(
            "name at least one environment and batch size, as in: jvec bench CartPole-v1"
        )
    if sweep and batch_sizes:
        raise ValueError("give --sweep or --batch-sizes, not both")
    if train and chunk_size is not None:
        raise ValueError("--chunk-size is for rollouts, and does not go with --train")
    if algorithm is not None and not train:
        raise ValueError("--algorithm goes with --train")
    if not time_limit > 0:
        raise ValueError(f"--time-limit must be above 0, got {time_limit}")
    chosen = choose_devices(devices, cpu_cores)
    for id in envs:  # a misspelt id should not wait for the others to be timed
        jvec.make(in_working_folder(id))
    sizes = batch_sizes or (SWEEP if sweep else (64, 1024, 4096))
    for flag, values in {"batch-sizes": sizes, "length": [length], "repeats": [repeats]}.items():
        for value in values:
            as_count(f"--{flag}", value)

    def measure(id: str, worlds: int, backend: Backend = backend) -> dict[str, Any]:
        try:
            if train:
                work = timing.updates(id, algorithm or "ppo", worlds, length, chosen, backend)
            else:
                work = timing.rollouts(id, worlds, length, chosen, chunk_size, backend)
            result = timing.measure(work, repeats, time_limit, len(chosen or [None]))
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if (
                not isinstance(error, MemoryError)
                and error.error_code_string != "RESOURCE_EXHAUSTED"
            ):
                raise
            return {"error": f"out of memory: {str(error).splitlines()[0].strip()}"}
        return {"steps_per_second": worlds * length / result.pop("seconds"), **result}

    if verify:
        compare_backends(
            envs, report, lambda id, each: {"batch_size": sizes[0]} | measure(id, sizes[0], each)
        )
        return
    rows = []
    common = {"work": "train" if train else "rollout", "length": length, "chunk_size": chunk_size}
    common["backend"] = backend
    for id in envs:
        speed = float("inf")
        for worlds in sizes:
            row: dict[str, Any] = {"env": id, "batch_size": worlds, **common}
            if sweep and (seconds := worlds * length / speed) > time_limit:
                row["error"] = f"too slow: a run would take {seconds:,.0f} s; see --time-limit"
            else:
                row |= measure(id, worlds)
            speed = row.get("steps_per_second", speed)
            rows.append(row)

    machine = describe_machine(chosen)
    if json:
        print(jsonlib.dumps({**machine, "results": rows}, indent=2))
    else:
        _print_table(machine, rows)


def _print_table(machine: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    table = Table(box=None)
    table.add_column("environment", overflow="fold")
    for heading in ("worlds", "steps/s", "compile", "kept", "memory"):
        table.add_column(heading, justify="right")
    for row in rows:
        cells = [row.get("error", "").split(":")[0]]
        if "error" not in row:
            cells = [f"{row['steps_per_second']:,.0f}", f"{row['compile_seconds']:.2f} s"]
            cells += [show_bytes(row["kept_bytes"]), show_bytes(row["memory_bytes"])]
        table.add_row(row["env"], f"{row['batch_size']:,}", *cells)
    devices = f"{machine['device_count']} x {machine['platform']}"
    print(f"{machine['device']} ({devices}), JAX {machine['versions']['jax']}")
    Console().print(table)
