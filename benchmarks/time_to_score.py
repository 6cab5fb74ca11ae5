"""Seconds from the start of a process until its policy reaches a score, beside other libraries."""

import json
import math
import os
import subprocess
import time
from pathlib import Path
from statistics import median_low

import tyro
from matplotlib.figure import Figure

from contenders.to_score import SCORES
from harness import FRESH, HERE, print_heading, print_row, python_of

Curve = list[list[float]]  # [seconds, return] at each evaluation

LIBRARIES = {
    "CartPole": ("jvec", "rejax", "sbx"),
    "Pendulum": ("jvec", "rejax", "sbx"),
    "InvertedPendulum": ("jvec", "Brax"),
    "HalfCheetah": ("jvec", "rejax", "sbx", "Brax"),
}
_PEERS = {"jvec": None, "rejax": "rejax", "sbx": "sb3", "Brax": "brax_training"}


def main(
    tasks: tuple[str, ...] = tuple(LIBRARIES),
    seeds: tuple[int, ...] = (0, 1, 2),
    limit: float = 120,
    results: Path = HERE.parent / "build" / "time_to_score.json",
    plot: Path = HERE.parent / "docs" / "learning.png",
) -> None:
    """Train, then print a Markdown table and draw the curves of all the results so far.

    Args:
        tasks: The tasks to train now.
        seeds: Of training. A library that runs out of time gets no further seed.
        limit: Seconds for one run.
        results: Where results gather, so that tasks can be trained a few at a time.
        plot: Where the curves go.
    """
    results.parent.mkdir(parents=True, exist_ok=True)
    known = json.loads(results.read_text()) if results.exists() else {}
    for task in tasks:
        known[task] = {library: [] for library in LIBRARIES[task]}
        for seed in seeds:
            for library, curves in known[task].items():
                if not curves or curves[-1][-1][0] <= limit:
                    curves.append(train(library, task, seed, limit))
        results.write_text(json.dumps(known))
    known = {task: known[task] for task in LIBRARIES if task in known}
    tabulate(known)
    draw(known).savefig(plot, dpi=90)


def train(library: str, task: str, seed: int, limit: float) -> Curve:
    command = [python_of(_PEERS[library]), "-m", "contenders.to_score", library.lower(), task]
    command += map(str, (seed, time.time(), limit))
    output = subprocess.check_output(command, cwd=HERE, env=os.environ | FRESH)  # type: ignore[arg-type]
    curve: Curve = json.loads(output.splitlines()[-1])
    return curve


def seconds_to_score(task: str, curve: Curve) -> float:
    return curve[-1][0] if curve[-1][1] >= SCORES[task] else math.inf


def tabulate(results: dict[str, dict[str, list[Curve]]]) -> None:
    print_heading("Task and score", "Library", "Seconds, by seed", "Median / jvec's")
    for task, libraries in results.items():
        ours = median_low(seconds_to_score(task, curve) for curve in libraries["jvec"])
        for library, curves in libraries.items():
            seconds = [seconds_to_score(task, curve) for curve in curves]
            cells = (
                f"{x:.1f}" if x < math.inf else f"at {curve[-1][1]:,.0f} after {curve[-1][0]:.0f}"
                for x, curve in zip(seconds, curves, strict=True)
            )
            ratio = median_low(curve[-1][0] for curve in curves) / ours
            bound = "over " * math.isinf(median_low(seconds))
            print_row(f"{task}, {SCORES[task]:,}", library, ", ".join(cells), f"{bound}{ratio:.1f}")


def draw(results: dict[str, dict[str, list[Curve]]]) -> Figure:
    figure = Figure((3 * len(results), 3), layout="constrained")
    lines = {}
    for place, (task, libraries) in enumerate(results.items(), 1):
        axes = figure.add_subplot(1, len(results), place, title=task)
        axes.axhline(SCORES[task], color="grey", linestyle=":")
        for library, curves in libraries.items():
            colour = f"C{list(_PEERS).index(library)}"
            for curve in curves:
                (lines[library],) = axes.plot(*zip(*curve, strict=True), ".-", color=colour, ms=3)
        axes.set_xlim(left=0)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.supxlabel("Seconds since the process started, compiling included")
    figure.supylabel("Return")
    return figure


if __name__ == "__main__":
    tyro.cli(main)
