"""How the time to collect, write and read a dataset grows with its size."""

import tempfile
import time
from pathlib import Path
from statistics import median

import tyro

import jvec
from jvec.learn import datasets

from harness import median_ratio, print_heading, print_row


def seconds_for(episodes: int) -> float:
    env, started = jvec.make("Pendulum-v1"), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        data = datasets.collect(env, jvec.random_policy(env), range(episodes))
        datasets.save(data, path := Path(folder, "data.npz"))
        datasets.load(path).as_trajectory(env).done.block_until_ready()
    return time.perf_counter() - started


def main(episodes: tuple[int, ...] = (1000, 10_000), rounds: int = 5) -> None:
    """The sizes take turns, after a first round that compiles."""
    _, *turns = ([seconds_for(count) for count in episodes] for _ in range(1 + rounds))
    print_heading("Episodes", "Seconds", "Time / first row")
    columns = list(zip(*turns, strict=True))
    for count, seconds in zip(episodes, columns, strict=True):
        print_row(
            f"{count:,}", f"{median(seconds):.2f}", f"{median_ratio(seconds, columns[0]):.1f}"
        )


if __name__ == "__main__":
    tyro.cli(main)
