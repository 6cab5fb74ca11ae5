"""The frames that Pendulum needs under stronger gravity: fresh, and from a run under the usual."""

import tempfile
from statistics import median
from typing import Any

import tyro

from jvec import learn

from harness import TEST_SEEDS, print_heading, print_row

SCORE = -250


def frames_to_score(learner: Any, state: Any) -> float:
    """It evaluates before each update. The result is infinite if the budget runs out."""
    for update in range(learner.num_updates):
        if learner.evaluate(state, TEST_SEEDS).scores().mean() >= SCORE:
            return update * learner.frames_per_update
        state, _ = learner.update(state)
    return float("inf")


def main(seeds: int = 5, g: float = 13.0) -> None:
    """Both use PPO's preset."""
    first, second = learn.make("Pendulum-v1"), learn.make("Pendulum-v1", env_options={"g": g})
    frames: dict[str, list[float]] = {"Fresh": [], "Fine-tuned": []}
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            learn.run(first, folder, seed=seed, eval_seeds=0, progress=False)
            fresh = second.init(seeds + seed)
            frames["Fresh"].append(frames_to_score(second, fresh))
            frames["Fine-tuned"].append(
                frames_to_score(second, learn.init_from(second, fresh, folder))
            )
    print_heading("Start", f"Frames to {SCORE}, by seed", "Median")
    for name, counts in frames.items():
        print_row(name, "; ".join(f"{x:,.0f}" for x in counts), f"{median(counts):,.0f}")


if __name__ == "__main__":
    tyro.cli(main)
