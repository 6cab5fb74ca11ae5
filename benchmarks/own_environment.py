"""`rollout` against a hand-written vmap and scan, on plain `jax.random`, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128


def main(batch_sizes: tuple[int, ...] = (64, 4096), rounds: int = 15, compiles: int = 3) -> None:
    """Both sides run the same environment and policy, and keep the same arrays."""
    print_heading("Worlds", "`rollout`, M steps/s", "By hand, M steps/s", "Speed-up", "Compile s")
    for worlds in batch_sizes:
        size = {"worlds": worlds, "length": LENGTH}
        contenders = [Contender(way, f"plain_random:{way}", size) for way in ("rollout", "by_hand")]
        both = ours, theirs = tuple(race(contenders, rounds, compiles).values())
        print_row(
            worlds,
            *(f"{worlds * LENGTH / 1e6 / median(result.seconds):.3g}" for result in both),
            f"{median_ratio(theirs.seconds, ours.seconds):.3g}",
            " : ".join(f"{median(result.compile_seconds):.2f}" for result in both),
        )


if __name__ == "__main__":
    tyro.cli(main)
