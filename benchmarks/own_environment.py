"""Environments that are not ours, in `rollout` and in a hand-written scan, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, in_both_forms, median_ratio, print_heading, print_row, race

LENGTH = 128

# The function for `rollout`, the one for the scan, their arguments, and where they run.
CASES: dict[str, tuple[str, str, dict[str, str], str | None]] = {
    "A user's own, on `jax.random`": ("plain_random:rollout", "plain_random:by_hand", {}, None),
    "gymnax's Acrobot, by `from_gymnax`": (
        "with_jvec:adapted_rollout",
        "with_gymnax:rollout",
        {"id": "Acrobot-v1"},
        "gymnax",
    ),
}


def main(batch_sizes: tuple[int, ...] = (64, 4096), rounds: int = 15) -> None:
    """Both sides run the same environment on random actions, and keep the same arrays."""
    print_heading(
        "Environment",
        "Worlds",
        "`rollout`, M steps/s",
        "By hand, M steps/s",
        "Speed-up",
        "Compile s",
    )
    for name, (in_rollout, by_hand, arguments, peer) in CASES.items():
        for worlds in batch_sizes:
            work = {"worlds": worlds, "length": LENGTH, **arguments}
            contenders = [Contender("rollout", in_rollout, work, peer)]
            contenders += in_both_forms(Contender("by hand", by_hand, work, peer))
            both = ours, theirs = tuple(race(contenders, rounds).values())
            print_row(
                name,
                worlds,
                *(f"{worlds * LENGTH / 1e6 / median(result.seconds):.3g}" for result in both),
                f"{median_ratio(theirs.seconds, ours.seconds):.3g}",
                " : ".join(f"{result.compile_seconds:.2f}" for result in both),
            )


if __name__ == "__main__":
    tyro.cli(main)
