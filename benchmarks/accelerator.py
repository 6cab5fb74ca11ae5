"""How a CPU, GPU or TPU scales with the number of worlds, for rollouts and for training."""

import itertools
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import tyro
from matplotlib.figure import Figure

from harness import print_heading, print_row

Report = dict[str, Any]  # what `jvec bench --json` prints


def measure(
    out: Path,
    /,
    envs: tuple[str, ...] = ("CartPole-v1", "MPE/simple_spread_v4", "MinAtar/Breakout-v1"),
    train: tuple[str, ...] = ("CartPole-v1",),
    devices: int | None = None,
    time_limit: float = 20,
) -> None:
    """Sweep to a million worlds, then write JSON, and a plot beside it.

    Args:
        out: The JSON file to make.
        envs: Environments to roll out.
        train: Environments to train PPO on.
        devices: Number of devices that share the worlds.
        time_limit: Seconds for each size.
    """
    if out.exists():
        sys.exit(f"{out} exists; remove it, or choose another name")
    if not (envs or train):
        sys.exit("name an environment after --envs or --train")
    out.parent.mkdir(parents=True, exist_ok=True)
    flags = ["--sweep", "--json", f"--time-limit={time_limit}", f"--devices={devices}"]
    rows: list[Any] = []
    for work in [[id] for id in envs] + [[id, "--train"] for id in train]:
        print("sweeping", *work, file=sys.stderr)
        # A process for each, so that none inherits another's fragmented memory.
        command = [sys.executable, "-m", "jvec", "bench", *work, *flags]
        finished = subprocess.run(command, stdout=subprocess.PIPE)
        if finished.returncode:
            sys.exit(f"that failed with status {finished.returncode}; {len(rows)} rows were kept")
        report = json.loads(finished.stdout)
        rows += report["results"]
        out.write_text(json.dumps(report | {"results": rows}, indent=2))
    _draw([_read(out)]).savefig(out.with_suffix(".png"))
    print_heading("Work", "Worlds", "M steps/s", "Memory, MB")
    for (label, worlds), row in _rows(_read(out)).items():
        memory = f"{row['memory_bytes'] / 1e6:,.1f}" if "memory_bytes" in row else ""
        print_row(label, f"{worlds:,}", _show(row), memory)


def compare(first: Path, second: Path, /, plot: Path | None = None) -> None:
    """Print the speeds of two result files side by side, and their ratio.

    Args:
        first: A file from `measure`, or from `jvec bench --json`.
        second: Another.
        plot: A picture to draw both in.
    """
    reports = [_read(first), _read(second)]
    ours, theirs = map(_rows, reports)
    if not ours.keys() & theirs.keys():
        sys.exit(f"{first} and {second} have no work in common")
    print_heading("Work", "Worlds", *(f"{_name(each)}, M steps/s" for each in reports), "Ratio")
    for key in ours | theirs:
        pair = ours.get(key, {}), theirs.get(key, {})
        speeds = [row.get("steps_per_second") for row in pair]
        ratio = f"{speeds[1] / speeds[0]:.3g}" if all(speeds) else ""
        print_row(key[0], f"{key[1]:,}", *map(_show, pair), ratio)
    if plot:
        _draw(reports).savefig(plot)


def _read(path: Path) -> Report:
    try:
        report = json.loads(path.read_bytes())  # as bytes, since a shell may have saved UTF-16
        _name(report), _rows(report)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a file of benchmark results: {error!r}")
    return report


def _rows(report: Report) -> dict[tuple[str, int], Any]:
    label = "{env} {work}, {length} steps".format_map
    return {(label(row), row["batch_size"]): row for row in report["results"]}


def _name(report: Report) -> str:
    return f"{report['device_count']} x {report['device']}, JAX {report['versions']['jax']}"


def _show(row: dict[str, Any]) -> str:
    if "steps_per_second" in row:
        return f"{row['steps_per_second'] / 1e6:.4g}"
    return row.get("error", "not run").split(":")[0]


def _draw(reports: list[Report]) -> Figure:
    figure = Figure((8, 5), dpi=90, layout="constrained")
    axes = figure.add_subplot(xlabel="worlds", ylabel="steps/s", xscale="log", yscale="log")
    colours: dict[str, str] = {}
    for report, style in zip(reports, ["o-", "s--"], strict=False):
        for label, rows in itertools.groupby(_rows(report).items(), lambda item: item[0][0]):
            timed = {key[1]: row["steps_per_second"] for key, row in rows if "error" not in row}
            name = None if label in colours else label
            colour = colours.setdefault(label, f"C{len(colours)}")
            axes.plot(list(timed), list(timed.values()), style, color=colour, label=name)
    axes.set_title("\ndashed: ".join(map(_name, reports)))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"measure": measure, "compare": compare})
