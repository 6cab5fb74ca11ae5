"""The kernel and XLA on steps with large states or long loops, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

WORLDS = 64

# What a step does; its function in contenders/large.py; the state's shape; the steps of a rollout.
CASES = [
    ("Adds to one cell of 4,096, 500 times", "paint", [4096], 64),
    ("Keeps the outputs of 1,000 substeps", "integrate", [1000], 64),
    ("Takes the `cumsum` of 5,000 floats", "accumulate", [5000], 64),
    ("Diffuses a grid of 128 x 128", "diffuse", [128, 128], 64),
    ("Changes 3 cells of 1,000", "dig", [1000], 4096),
    ("Changes 3 cells of 10,000", "dig", [10_000], 4096),
]


def main(rounds: int = 5) -> None:
    """A time is in nanoseconds for one step of one world."""
    print_heading("Each step", "Kernel", "XLA", "Speed-up", "Compile s")
    for name, change, shape, length in CASES:
        work = {"change": change, "shape": shape, "worlds": WORLDS, "length": length}
        contenders = [Contender(x, "large:rollout", work | {"backend": x}) for x in ("auto", "xla")]
        both = ours, theirs = tuple(race(contenders, rounds).values())
        print_row(
            name,
            *(f"{1e9 * median(result.seconds) / WORLDS / length:,.0f}" for result in both),
            f"{median_ratio(theirs.seconds, ours.seconds):.3g}",
            " : ".join(f"{result.compile_seconds:.1f}" for result in both),
        )


if __name__ == "__main__":
    tyro.cli(main)
