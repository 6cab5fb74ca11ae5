"""Four ways to pay for a reset that takes 50 steps, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128
EPISODES = [(1, 40), (1, 400), (10, 30), (25, 25), (1, 4)]  # shortest and longest, in steps


def main(worlds: int = 4096, rounds: int = 15) -> None:
    """Race `rollout` against the masked select. The other columns are speed-ups."""
    print_heading("Episode, steps", "Masked select, ms", "XLA", "XLA, `lazy_reset`", "Kernel")
    for shortest, longest in EPISODES:
        size = {"worlds": worlds, "length": LENGTH, "shortest": shortest, "longest": longest}
        contenders = [
            Contender("select", "resetting:masked_select", size),
            Contender("xla", "resetting:rollout", {**size, "backend": "xla"}),
            Contender("lazy", "resetting:rollout", {**size, "backend": "xla", "lazy_reset": True}),
            Contender("kernel", "resetting:rollout", size),
        ]
        select, *others = (result.seconds for result in race(contenders, rounds).values())
        speed_ups = (f"{median_ratio(select, seconds):.3g}" for seconds in others)
        print_row(f"{shortest} to {longest}", f"{1e3 * median(select):.0f}", *speed_ups)


if __name__ == "__main__":
    tyro.cli(main)
