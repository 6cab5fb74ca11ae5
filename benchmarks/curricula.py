"""The curricula against uniform levels on the held-out mazes, and what they cost."""

import statistics
import time
from typing import Any

import jax
import numpy as np
import tyro
from scipy import stats

import jvec
from jvec import learn

from harness import median_ratio, print_heading, print_row

EPISODES = 64  # on each held-out maze


def solved(learner: Any, state: Any) -> tuple[float, float]:
    """The share of episodes that reach the goal: in the held-out mazes, and in new random ones."""
    env, policy = learner.env, learner.policy(state, greedy=False)
    held_out = jvec.wrappers.Levels(env, worlds=env.held_out())
    levels = np.arange(held_out.num_levels).repeat(EPISODES)
    first = jvec.evaluate(held_out, policy, levels=levels, memory=learner.initial_memory)
    second = jvec.evaluate(env, policy, range(len(levels)), memory=learner.initial_memory)
    return float(first.terminated.mean()), float(second.terminated.mean())


def main(
    seeds: int = 5,
    curricula: tuple[str, ...] = ("sfl", "plr", "robust-plr"),
    frames: int | None = None,
) -> None:
    """Train each seed with each curriculum and with none. Their updates are timed in alternation.

    Args:
        seeds: Training seeds.
        curricula: Names that `curriculum=` takes.
        frames: For each run; by default, the preset's.
    """
    options: Any = {"total_frames": frames} if frames else {}
    names = [None, *curricula]
    learners = [learn.make("MiniGrid/Maze-v0", curriculum=name, **options) for name in names]
    seconds, results = [list[float]() for _ in names], []
    for seed in range(seeds):
        states = [learner.init(seed) for learner in learners]
        for _ in range(learners[0].num_updates):
            for index, learner in enumerate(learners):
                started = time.perf_counter()
                states[index] = jax.block_until_ready(learner.update(states[index])[0])
                seconds[index].append(time.perf_counter() - started)
        results.append(list(map(solved, learners, states)))
        print(f"seed {seed}: {np.round(results[-1], 3).tolist()}", flush=True)

    scores = np.array(results)  # [seed, curriculum, kind of maze]
    print_heading("Levels", "Update, ms", "Cost", "Random", "Held out", "Minus uniform's (95%)")
    for index, name in enumerate(names):
        ours, difference = scores[:, index], ""
        if name and seeds > 1:
            low, high = stats.ttest_rel(ours[:, 0], scores[:, 0, 0]).confidence_interval()
            difference = f"{(low + high) / 2:+.3f} ({low:+.3f} to {high:+.3f})"
        cost = median_ratio(seconds[index], seconds[0]) - 1
        timing = f"{1000 * statistics.median(seconds[index]):.0f}", f"{cost:+.1%}"
        print_row(name or "uniform", *timing, *(f"{x:.3f}" for x in ours.mean(0)[::-1]), difference)


if __name__ == "__main__":
    tyro.cli(main)
