"""The flags of `jvec bench`."""

import json as jsonlib
import os
import sys
from pathlib import Path
from typing import Any, Literal

import jvec
from jvec._cli.bench import reports, timing, verifying
from jvec._cli.imports import Imports, in_working_folder
from jvec._cli.machine import choose_devices, describe_machine
from jvec._cli.options import Pairs, parse_pairs
from jvec._cli.outputs import check_picture, save_picture
from jvec.extend import as_count

SWEEP = tuple(4**power for power in range(3, 11))


def bench(
    envs: list[str],
    /,
    env_options: Pairs = (),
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
    csv: bool = False,
    plot: Path | None = None,
    compare: list[Path] | None = None,
    backend: Literal["auto", "kernel", "xla", "both"] = "auto",
    algorithm: str | None = None,
    imports: Imports = (),
    verify: bool = False,
    report: Path = Path("jvec-verify.json"),
) -> None:
    """Time rollouts of random actions that keep obs, action, reward and the end flags.

    Args:
        envs: Environment ids, such as CartPole-v1, or module:name.
        env_options: Parameters of each environment, as in max_steps=200.
        batch_sizes: Numbers of worlds; by default 64, 1024 and 4096. --verify takes 4096, or 256 on
            a CPU.
        sweep: Go from 64 worlds to a million instead, by factors of 4.
        train: Time updates instead: a rollout, and learning from it.
        length: Steps in each rollout.
        repeats: Timed turns. Their median is reported, with the slowest and the fastest.
        time_limit: Seconds for each size. A sweep skips those that would need more for one run.
        devices: Number of devices that share the worlds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        chunk_size: Worlds that each device runs at a time.
        json: Print JSON instead of a table, with the speed of each turn.
        csv: Print CSV instead of a table.
        plot: A .png, .svg or .pdf file, to draw the speeds in.
        compare: Saved output of --json, to show beside any new results.
        backend: What steps the environment. With both, the kernel and XLA take turns.
        algorithm: What --train times: a name, or module:name. By default ppo.
        verify: Check that the kernel agrees with XLA on this device, and time rollouts and training
            on both, within 8 minutes. With no environment named, it takes one of each family.
        report: The file that --verify writes.
    """
    options = parse_pairs(env_options)
    if json and (csv or compare):
        raise ValueError("--json prints one report, so it goes with neither --csv nor --compare")
    if verify:
        is_plain = not any((sweep, train, devices, cpu_cores, chunk_size, json, csv, plot, compare))
        if not is_plain or len(batch_sizes or ()) > 1:
            raise ValueError("--verify takes one batch size on one device, and writes --report")
        if backend not in ("auto", "both"):
            raise ValueError("--verify runs both back ends, so leave out --backend")
        # This process must leave the card's memory to the one that it starts.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not (envs or verify or compare) or batch_sizes == ():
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
    if verify and not batch_sizes:
        batch_sizes = (verifying.default_worlds(),)
    sizes = batch_sizes or (SWEEP if sweep else (64, 1024, 4096))
    for flag, values in {"batch-sizes": sizes, "length": [length], "repeats": [repeats]}.items():
        for value in values:
            as_count(f"--{flag}", value)

    # No mistake should wait for the timings.
    if plot is not None:
        check_picture(plot, "--plot")
    shown = {str(path): reports.read(path) for path in compare or ()}
    chosen = choose_devices(devices, cpu_cores)
    envs = envs or list(verifying.FAMILIES if verify else ())
    for id in envs:
        jvec.make(in_working_folder(id), **options)
    algorithm = (algorithm or "ppo") if train else None
    jobs = [timing.Job(id, options, algorithm, sizes[0], length, chunk_size) for id in envs]
    if verify:
        verifying.verify(jobs, report, repeats, time_limit, imports)
        return

    if jobs:
        backends: Any = ("xla", "kernel") if backend == "both" else (backend,)
        rows = [
            row
            for job in jobs
            for row in timing.over_sizes(job, sizes, backends, chosen, repeats, time_limit, sweep)
        ]
        shown["this run"] = describe_machine(chosen) | {"results": rows}
    if json:
        print(jsonlib.dumps(shown["this run"], indent=2))
    else:
        (reports.print_as_csv if csv else reports.print_table)(shown)
    if plot is not None:
        save_picture(reports.draw(shown), plot)
        print(f"wrote {plot}", file=sys.stderr)
