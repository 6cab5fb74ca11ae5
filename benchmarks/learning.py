"""What `jvec train` reaches with its presets, and how long the whole command takes."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import tyro

import jvec

from harness import HERE, TEST_SEEDS, print_heading, print_row, time_training

RUNS = HERE.parent / "build" / "learning"


class Task(NamedTuple):
    seeds: int = 1
    published: str = ""


def _threshold(score: float, seeds: int = 3) -> Task:
    return Task(seeds, f"{score:,}, Gymnasium's threshold")


TASKS = {
    "CartPole-v1": _threshold(475),
    "CartPole-v1 --algorithm pqn": _threshold(475, 1),
    "CartPole-v1 --algorithm dqn": _threshold(475, 1),
    "Acrobot-v1": _threshold(-100, 1),
    "MountainCar-v0": _threshold(-110, 1),
    "Pendulum-v1": Task(),
    "Pendulum-v1 --algorithm sac": Task(),
    "Taxi-v4": _threshold(8, 1),
    "MemoryChain-v0": Task(),
    "MemoryChain-v0 --algorithm dqn": Task(),
    "MiniGrid/DoorKey-v0": Task(),
    "HalfCheetah-v5": Task(5, "5,784, Tianshou's PPO"),
    "Hopper-v5": Task(5, "2,609, Tianshou's PPO"),
    "Walker2d-v5": Task(5, "3,589, Tianshou's PPO"),
    "Ant-v5": Task(5, "3,258, Tianshou's PPO"),
    "Humanoid-v5": Task(5, "787, Tianshou's PPO"),
    "HalfCheetah-v5 --algorithm sac": Task(1, "11,321, SAC in SimbaV2's paper"),
    "Walker2d-v5 --algorithm sac": Task(1, "4,536, SAC in SimbaV2's paper"),
    "Ant-v5 --algorithm sac": Task(1, "5,734, SAC in SimbaV2's paper"),
    "dm_control/cartpole-swingup-v0": Task(3),
    "dm_control/cheetah-run-v0": Task(3),
    "dm_control/walker-run-v0": Task(3),
    "Playground/Go1JoystickFlatTerrain-v0": Task(3),
    "Playground/Go1JoystickRoughTerrain-v0": Task(),
    "Playground/G1JoystickFlatTerrain-v0": Task(),
    "Playground/PandaPickCube-v0": Task(),
    "craftax/Craftax-Classic-Symbolic-v1": Task(),
    "MinAtar/Asterix-v1": Task(1, "22, pgx's PPO"),
    "MinAtar/Breakout-v1 --algorithm pqn": Task(1, "50, pgx's PPO"),
    "MinAtar/Freeway-v1": Task(1, "63, pgx's PPO"),
    "MinAtar/Seaquest-v1": Task(1, "54, pgx's PPO"),
    "MinAtar/SpaceInvaders-v1": Task(1, "145, pgx's PPO"),
    "MPE/simple_spread_v4 --algorithm mappo": Task(),
    "MPE/simple_spread_v4 --algorithm pqn-vdn": Task(),
    "LBF/Foraging-10x10-3p-3f-v3 --algorithm mappo": Task(3, "0.33, Papoudakis et al.'s MAPPO"),
    "jaxmarl/HeuristicEnemySMAX --algorithm pqn-vdn --env-options scenario=2s3z": Task(),
    "ConnectFour-v0": Task(),
}
"""By the arguments of `jvec train`."""


class Run(NamedTuple):
    seconds: float
    frames: int
    mean: float
    random: float
    gain: list[float]  # over random play on the same seeds: a 95% interval


def main(
    tasks: tuple[str, ...] = tuple(TASKS),
    other_ids: bool = False,
    first_seed: int = 0,
    results: Path = RUNS / "results.json",
) -> None:
    """Train, and print a Markdown table of all the results so far.

    Args:
        tasks: The arguments of each `jvec train`.
        other_ids: Train every id that has no row of its own instead, on one seed.
        first_seed: Of training.
        results: Where results gather, so that tasks can be trained a few at a time.
    """
    results.parent.mkdir(parents=True, exist_ok=True)
    known = json.loads(results.read_text()) if results.exists() else {}
    for task in [id for id in jvec.list_envs() if id not in TASKS] if other_ids else tasks:
        seeds = range(first_seed, first_seed + TASKS.get(task, Task()).seeds)
        known[task] = [train(task, seed) for seed in seeds]
        results.write_text(json.dumps(known))
    print_heading("`jvec train`", "Seconds", "Frames", "Random", "Return", "Published")
    for task in [x for x in dict.fromkeys([*TASKS, *known]) if x in known]:
        runs = [Run(*run) for run in known[task]]
        means = [run.mean for run in runs]
        score = show(median(means)) + f" ({show(min(means))} to {show(max(means))})" * bool(
            runs[1:]
        )
        score += ", not clearly above random" * any(run.gain[0] <= 0 for run in runs)
        cost = f"{median(run.seconds for run in runs):.0f}", f"{runs[0].frames / 1e6:.2g}M"
        published = TASKS.get(task, Task()).published
        print_row(f"`{task}`", *cost, show(runs[0].random), score, published)


def train(task: str, seed: int) -> Run:
    folder = RUNS / f"{task.replace('/', '-').replace(' ', '')}-{seed}"
    seconds = time_training(task, seed, folder)
    (seeds := folder / "test_seeds.txt").write_text("\n".join(map(str, TEST_SEEDS)))
    flags = [f"--seeds={seeds}", "--against=random", "--json"]
    report = json.loads(
        subprocess.check_output([sys.executable, "-m", "jvec", "eval", folder, *flags])
    )
    scores = report["mean"], report["baseline"]["mean"], report["difference"]["interval"]
    return Run(seconds, report["frames"], *scores)


def show(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


if __name__ == "__main__":
    tyro.cli(main)
