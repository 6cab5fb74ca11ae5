"""PPO's speed beside rejax and Stable-Baselines3, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(worlds: int = 64, length: int = 128, updates: int = 4, rounds: int = 21) -> None:
    """Race the three on CartPole.

    Args:
        worlds: Worlds.
        length: Steps of each world between updates.
        updates: Updates in each timed turn.
        rounds: Timed turns for each contender.
    """
    size = {"worlds": worlds, "length": length, "updates": updates}
    contenders = [
        Contender("jvec", "training:with_jvec", size),
        Contender("rejax", "training:with_rejax", size, "rejax"),
        Contender("Stable-Baselines3", "training:with_sb3", size, "sb3"),
    ]
    results = race(contenders, rounds)
    print_heading("Library", "Steps/s", "jvec / library", "Compile s")
    for name, result in results.items():
        print_row(
            name,
            f"{worlds * length * updates / median(result.seconds):,.0f}",
            f"{median_ratio(result.seconds, results['jvec'].seconds):.3g}",
            f"{result.compile_seconds:.1f}",
        )


if __name__ == "__main__":
    tyro.cli(main)
