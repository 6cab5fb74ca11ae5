"""The curricula against uniform levels on the held-out mazes, and what they cost."""

import functools
import itertools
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
PERFECT_MAZES = 512


def draw_perfect_maze(rng: np.random.Generator, side: int) -> str:
    """Corridors with exactly one way between any two cells, dug by a depth-first search."""
    grid, rooms = np.full((side, side), "#"), list(itertools.product(range(0, side, 2), repeat=2))
    start, goal = map(tuple, rng.choice(rooms, 2, replace=False))
    path, grid[start] = [start], rng.choice(list(">v<^"))
    while path:
        (y, x), closed = path[-1], [room for room in rooms if grid[room] == "#"]
        if beside := [(i, j) for i, j in closed if abs(i - y) + abs(j - x) == 2]:
            i, j = beside[rng.integers(len(beside))]
            grid[i, j] = grid[(i + y) // 2, (j + x) // 2] = "."
            path.append((i, j))
        else:
            path.pop()
    grid[goal] = "G"
    return "\n".join(map("".join, grid))


def perfect_mazes(env: Any) -> Any:
    rng = np.random.default_rng(0)
    worlds = [env.world_from(draw_perfect_maze(rng, env.size - 2)) for _ in range(PERFECT_MAZES)]
    return jax.tree.map(lambda *xs: np.stack(xs), *worlds)


def solved(learner: Any, state: Any, perfect: Any) -> list[float]:
    """The shares of episodes that reach the goal: in random, held-out and perfect mazes."""
    env, policy = learner.env, learner.policy(state, greedy=False)
    play = functools.partial(jvec.evaluate, policy=policy, memory=learner.initial_memory)
    held_out = jvec.wrappers.Levels(env, worlds=env.held_out())
    levels = np.arange(held_out.num_levels).repeat(EPISODES)
    results = (
        play(env, seeds=range(len(levels))),
        play(held_out, levels=levels),
        play(jvec.wrappers.Levels(env, worlds=perfect)),
    )
    return [float(result.terminated.mean()) for result in results]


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
    perfect = perfect_mazes(learners[0].env)
    for seed in range(seeds):
        states = [learner.init(seed) for learner in learners]
        for _ in range(learners[0].num_updates):
            for index, learner in enumerate(learners):
                started = time.perf_counter()
                states[index] = jax.block_until_ready(learner.update(states[index])[0])
                seconds[index].append(time.perf_counter() - started)
        results.append([solved(*pair, perfect) for pair in zip(learners, states, strict=True)])
        print(f"seed {seed}: {np.round(results[-1], 3).tolist()}", flush=True)

    scores = np.array(results)  # [seed, curriculum, kind of maze]
    versus = "Minus uniform's (95% interval)"
    print_heading("Levels", "Time", "Random mazes", "Held out", versus, "Perfect mazes", versus)
    for index, name in enumerate(names):
        cells = [f"{median_ratio(seconds[index], seconds[0]):.2f}"]
        for kind, (ours, uniform) in enumerate(
            zip(scores[:, index].T, scores[:, 0].T, strict=True)
        ):
            cells.append(f"{ours.mean():.3f}")
            cells += [difference(ours, uniform) if name and seeds > 1 else ""] * (kind > 0)
        print_row(name or "uniform", *cells)


def difference(ours: np.ndarray, uniform: np.ndarray) -> str:
    low, high = stats.ttest_rel(ours, uniform).confidence_interval()
    return f"{(low + high) / 2:+.3f} ({low:+.3f} to {high:+.3f})"


if __name__ == "__main__":
    tyro.cli(main)
