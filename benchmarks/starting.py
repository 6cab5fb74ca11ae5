"""How long `jvec train` takes to start, beside other checkouts of jvec."""

import tempfile
from pathlib import Path
from statistics import median

import tyro

from harness import HERE, median_ratio, print_heading, print_row, time_training


def main(
    others: tuple[Path, ...], /, command: str = "Acrobot-v1 --total-frames 8192", rounds: int = 5
) -> None:
    """Run the command with empty caches, and then again with another seed and learning rate.

    Args:
        others: The folders of the other checkouts.
        command: The arguments of `jvec train`. By default it makes one update.
        rounds: Turns for each checkout.
    """
    checkouts = HERE.parent, *others
    cases = {"Empty caches": command, "Another seed and rate": f"{command} --learning-rate 0.002"}
    seconds: dict[tuple[str, Path], list[float]] = {(x, y): [] for x in cases for y in checkouts}
    for checkout in checkouts * rounds:
        with tempfile.TemporaryDirectory() as folder:
            for seed, (case, arguments) in enumerate(cases.items()):
                taken = time_training(arguments, seed, Path(folder, "run"), checkout, folder)
                seconds[case, checkout].append(taken)
    print_heading("Case", "Checkout", "Seconds", "This time / the first checkout's")
    for (case, checkout), times in seconds.items():
        ratio = median_ratio(times, seconds[case, HERE.parent])
        print_row(case, checkout.name, f"{median(times):.1f}", f"{ratio:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
