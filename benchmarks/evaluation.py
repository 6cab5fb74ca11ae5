"""`evaluate` on each back end, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(
    ids: tuple[str, ...] = ("uneven", "CartPole-v1", "MPE/simple_spread_v4", "MinAtar/Breakout-v1"),
    seeds: int = 10_000,
    rounds: int = 15,
) -> None:
    """In "uneven", nine episodes in ten last 10 steps, and the rest 500.

    XLA's speed depends on `num_envs`, so it gets the best of three.
    """
    print_heading("Environment", "Kernel, ms", "XLA, ms", "Speed-up")
    for id in ids:
        work = {"id": id, "seeds": seeds}
        ways = [("auto", None), ("xla", 256), ("xla", 1024), ("xla", 4096)]
        contenders = [
            Contender(str(n), "evaluating:evaluate", work | {"backend": backend, "worlds": n})
            for backend, n in ways
        ]
        ours, *others = (result.seconds for result in race(contenders, rounds).values())
        theirs = min(others, key=median)
        times = (f"{1e3 * median(seconds):.1f}" for seconds in (ours, theirs))
        print_row(id, *times, f"{median_ratio(theirs, ours):.3g}")


if __name__ == "__main__":
    tyro.cli(main)
