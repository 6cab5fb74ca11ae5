"""Whether the learners learn: their presets, scored on 100 seeds that no training has seen."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import jvec

from harness import HERE, print_heading, print_row

TEST_SEEDS = range(10_000, 10_100)
POINTS = 16  # on a curve, or a few more

# name: (id, options, training seeds)
TASKS: dict[str, tuple[str, dict[str, Any], int]] = {
    "CartPole": ("CartPole-v1", {}, 3),
    "CartPole, PQN": ("CartPole-v1", {"algorithm": "pqn"}, 3),
    "Pendulum": ("Pendulum-v1", {}, 3),
    "Acrobot": ("Acrobot-v1", {}, 3),
    "Breakout": ("MinAtar/Breakout-v1", {}, 1),
    "MemoryChain, GRU": ("MemoryChain-v0", {}, 3),
    "MemoryChain, no memory": ("MemoryChain-v0", {"recurrent": None}, 3),
    "simple_spread, MAPPO": ("MPE/simple_spread_v4", {"algorithm": "mappo"}, 3),
    "speaker_listener, MAPPO": ("MPE/simple_speaker_listener_v4", {"algorithm": "mappo"}, 3),
    "Battle, IPPO": ("Battle-v0", {}, 3),
}


def main(
    tasks: tuple[str, ...] = tuple(TASKS),
    results: Path = HERE.parent / "build" / "learning.json",
    plot: Path = HERE.parent / "docs" / "learning.png",
) -> None:
    """Train, then print a Markdown table and draw the curves of all the results so far.

    Args:
        tasks: The tasks to train now.
        results: Where results gather, so that tasks can be trained a few at a time.
        plot: Where the curves go.
    """
    if unknown := set(tasks) - set(TASKS):
        raise SystemExit(f"there is no task {sorted(unknown)}; choose from {list(TASKS)}")
    results.parent.mkdir(parents=True, exist_ok=True)
    known = json.loads(results.read_text()) if results.exists() else {}
    for name in tasks:
        known[name] = train(*TASKS[name])
        results.write_text(json.dumps(known))
    known = {name: known[name] for name in TASKS if name in known}
    tabulate(known)
    draw(known).savefig(plot, dpi=80)


def train(id: str, options: dict[str, Any], seeds: int) -> dict[str, Any]:
    learner = jvec.learn.make(id, **options)
    baseline = jvec.evaluate(learner.env, jvec.random_policy(learner.env, legal=True), TEST_SEEDS)
    last = learner.num_updates
    marks = [*range(0, last, max(last // POINTS, 1)), last]
    curves, gains = [], []
    for seed in range(seeds):
        state, curve = learner.init(seed), []
        for mark in marks:
            while state.updates < mark:
                state, _ = learner.update(state)
            result = learner.evaluate(state, TEST_SEEDS)
            curve.append(result.scores().mean())
        curves.append(curve)
        gains.append(result.compare(baseline).difference.interval)
    jax.clear_caches()
    frames = [mark * learner.frames_per_update for mark in marks]
    return {"frames": frames, "curves": curves, "random": baseline.scores().mean(), "gains": gains}


def tabulate(results: dict[str, Any]) -> None:
    print_heading("Task", "Frames", "Random", "Trained, by seed", "Least gain, 95% interval")
    for name, result in results.items():
        finals = ", ".join(f"{curve[-1]:.4g}" for curve in result["curves"])
        gain = "{:.4g} to {:.4g}".format(*min(result["gains"]))
        print_row(name, f"{result['frames'][-1]:,}", f"{result['random']:.4g}", finals, gain)


def draw(results: dict[str, Any]) -> Figure:
    figure = Figure((15, 5.6), layout="constrained")
    for place, (name, result) in enumerate(results.items(), 1):
        axes = figure.add_subplot(2, len(TASKS) // 2, place, title=name)
        axes.plot(result["frames"], np.transpose(result["curves"]))
        axes.axhline(result["random"], color="grey", linestyle=":")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("frames")
    figure.supylabel("mean return on 100 unseen seeds")
    return figure


if __name__ == "__main__":
    tyro.cli(main)
