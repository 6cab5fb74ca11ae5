"""MAPPO's presets on foraging and in the warehouse. Returns are summed over the team."""

import time

import jax
import tyro

import jvec

from harness import print_heading, print_row

TEST_SEEDS = range(10_000, 10_200)


def main(
    ids: tuple[str, ...] = ("LBF/Foraging-10x10-3p-3f-v3", "RWARE/rware-tiny-4ag-v2"),
    seeds: int = 3,
) -> None:
    """Print a row for each run.

    Args:
        ids: The tasks.
        seeds: Training seeds.
    """
    print_heading("Task", "Seed", "Frames", "Seconds", "Random", "Sampling", "Greedy")
    for id in ids:
        learner = jvec.learn.make(id, "mappo")
        chance = jvec.evaluate(learner.env, jvec.random_policy(learner.env, legal=True), TEST_SEEDS)
        for seed in range(seeds):
            started = time.monotonic()
            state, _ = jax.block_until_ready(learner.train(learner.init(seed)))
            costs = f"{learner.total_frames:,}", f"{time.monotonic() - started:.0f}"
            results = [learner.evaluate(state, TEST_SEEDS, greedy=g) for g in (False, True)]
            print_row(
                id, seed, *costs, *(f"{x.returns.sum(1).mean():.3g}" for x in [chance, *results])
            )


if __name__ == "__main__":
    tyro.cli(main)
