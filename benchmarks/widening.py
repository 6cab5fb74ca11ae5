"""Ranges that widen against their full width from the start, on a CartPole with any pole."""

import numpy as np
import tyro
from scipy import stats

import jvec
from jvec import learn

from harness import TEST_SEEDS, print_heading, print_row


def main(seeds: int = 5, frames: int = 2**18) -> None:
    """Both are evaluated on the full ranges."""
    ranges = {"length": (0.1, 2.0), "masspole": (0.01, 1.0)}
    env, scores = jvec.Randomize(jvec.make("CartPole-v1"), ranges=ranges), []
    print_heading("Ranges", "Return")
    for name, curriculum in (("Full", None), ("Widening", learn.curricula.Widening(200))):
        learner = learn.PPO(env, total_frames=frames, curriculum=curriculum)
        states = (learner.train(learner.init(seed))[0] for seed in range(seeds))
        scores.append([learner.evaluate(x, TEST_SEEDS).scores().mean() for x in states])
        print_row(name, f"{np.mean(scores[-1]):.0f}")
    low, high = stats.ttest_rel(scores[1], scores[0]).confidence_interval()
    print(f"\nThe paired difference has a 95% interval from {low:+.0f} to {high:+.0f}.")


if __name__ == "__main__":
    tyro.cli(main)
