"""What `jvec train` reaches with its presets, and how long the whole command takes."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import tyro
from learning import TEST_SEEDS

import jvec

from harness import HERE, print_heading, print_row

COMMANDS = (
    "Pendulum-v1 --algorithm sac",
    "Pendulum-v1 --algorithm td3",
    "CartPole-v1 --algorithm dqn",
    "MinAtar/Breakout-v1 --algorithm dqn",
    "LunarLander-v3 --host --workers 2",  # it needs gymnasium[box2d]
    "HalfCheetah-v5 --algorithm sac",
)


def main(
    commands: tuple[str, ...] = COMMANDS,
    seeds: tuple[int, ...] = (0, 1, 2),
    out: Path = HERE.parent / "build" / "commands",
) -> None:
    """A return is the greedy policy's mean over 100 seeds that training never saw.

    Args:
        commands: The arguments of `jvec train`.
        seeds: Of training.
        out: Where the runs go.
    """
    print_heading("`jvec train`", "Frames", "Seconds, by seed", "Return, by seed")
    for index, command in enumerate(commands):
        seconds, returns = [], []
        for seed in seeds:
            folder = out / f"{index}-{seed}"
            seconds.append(f"{time_training(command, seed, folder):.0f}")
            learner, state = jvec.learn.open_run(folder, weights_only=True)
            returns.append(f"{learner.evaluate(state, TEST_SEEDS).scores().mean():.4g}")
        print_row(
            f"`{command}`", f"{learner.total_frames:,}", ", ".join(seconds), ", ".join(returns)
        )


def time_training(
    arguments: str, seed: int, folder: Path, checkout: Path = HERE.parent, cache: str = "off"
) -> float:
    """Seconds from the start of the process to its end. By default nothing is cached."""
    shutil.rmtree(folder, ignore_errors=True)
    flags = [f"--seed={seed}", f"--out={folder.resolve()}", "--quiet"]
    command = [sys.executable, "-P", "-m", "jvec", "train", *arguments.split(), *flags]
    variables = os.environ | {"JVEC_CACHE": cache, "PYTHONPATH": str(checkout.resolve())}
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr, env=variables)
    return time.perf_counter() - started


if __name__ == "__main__":
    tyro.cli(main)
