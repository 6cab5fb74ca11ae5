"""`jvec bench`."""

import json as jsonlib
import statistics
import time
import warnings
from typing import Any

import jax
from rich.console import Console
from rich.table import Table

import jvec
from jvec._cli.machine import choose_devices, describe_machine
from jvec._core.arguments import as_count
from jvec._core.devices import choose_layout, place
from jvec._core.limits import check_fits, count_bytes, show_bytes


def bench(
    envs: list[str],
    /,
    batch_sizes: tuple[int, ...] = (64, 1024, 4096),
    length: int = 128,
    repeats: int = 10,
    devices: int | None = None,
    cpu_cores: bool = False,
    chunk_size: int | None = None,
    json: bool = False,
) -> None:
    """Time rollouts of random actions that keep obs, action, reward and the end flags.

    Args:
        envs: Environment ids, such as CartPole-v1.
        batch_sizes: Numbers of worlds to sweep.
        length: Steps in each rollout.
        repeats: Timed rollouts; the median is reported.
        devices: Number of devices that share the worlds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        chunk_size: Worlds that each device runs at a time.
        json: Print JSON instead of a table.
    """
    if not envs or not batch_sizes:
        raise ValueError(
            "name at least one environment and batch size, as in: jvec bench CartPole-v1"
        )
    chosen = choose_devices(devices, cpu_cores)
    options = {"devices": chosen, "chunk_size": chunk_size}
    made = {id: jvec.make(id) for id in envs}
    for flag, values in {
        "batch-sizes": batch_sizes,
        "length": [length],
        "repeats": [repeats],
    }.items():
        for value in values:
            as_count(f"--{flag}", value)

    rows = []
    for id, env in made.items():
        for worlds in batch_sizes:
            row: dict[str, Any] = {
                "env": id,
                "batch_size": worlds,
                "length": length,
                "chunk_size": chunk_size,
            }
            try:
                row |= _measure(env, worlds, length, repeats, options)
            except (MemoryError, jax.errors.JaxRuntimeError) as error:
                if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                row["error"] = f"out of memory: {str(error).splitlines()[0]}"
            rows.append(row)

    machine = describe_machine(chosen)
    if json:
        print(jsonlib.dumps({**machine, "results": rows}, indent=2))
    else:
        _print_table(machine, rows)


def _keep(step: jvec.Step) -> Any:
    return step.obs, step.action, step.reward, step.terminated, step.truncated


def _measure(env: jvec.Env, worlds: int, length: int, repeats: int, options: Any) -> dict[str, Any]:
    def run(env: jvec.Env, state: jvec.State) -> Any:
        return jvec.rollout(env, jvec.random_policy(env), state, length, record=_keep, **options)

    state, devices = jvec.reset(env, 0, worlds), options["devices"]
    if devices:
        _, state = place(choose_layout(devices, (worlds,)), None, state)
    started = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A trajectory of")  # all of it is kept, so check that
        traced = jax.jit(run).trace(env, state)
    check_fits(traced.out_info, "the rollout", "")
    compiled = traced.lower().compile()
    compile_seconds = time.perf_counter() - started

    seconds = []
    for _ in range(1 + repeats):  # the first run warms up
        started = time.perf_counter()
        state = jax.block_until_ready(compiled(env, state))[0]
        seconds.append(time.perf_counter() - started)
    memory: Any = compiled.memory_analysis()
    parts = ("argument_size_in_bytes", "output_size_in_bytes", "temp_size_in_bytes")
    return {
        "steps_per_second": worlds * length / statistics.median(seconds[1:]),
        "compile_seconds": compile_seconds,
        "kept_bytes": count_bytes(traced.out_info[1]),
        "memory_bytes": sum(getattr(memory, part) for part in parts) * len(devices or [None]),
    }


def _print_table(machine: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    table = Table(box=None)
    table.add_column("environment", overflow="fold")
    for heading in ("worlds", "steps/s", "compile", "kept", "memory"):
        table.add_column(heading, justify="right")
    for row in rows:
        cells = ["out of memory"]
        if "error" not in row:
            cells = [f"{row['steps_per_second']:,.0f}", f"{row['compile_seconds']:.2f} s"]
            cells += [show_bytes(row["kept_bytes"]), show_bytes(row["memory_bytes"])]
        table.add_row(row["env"], f"{row['batch_size']:,}", *cells)
    devices = f"{machine['device_count']} x {machine['platform']}"
    print(f"{machine['device']} ({devices}), JAX {machine['versions']['jax']}")
    Console().print(table)
