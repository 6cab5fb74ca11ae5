"""`evaluate`'s queue of seeds against playing them in waves, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(seeds: int = 10_000, worlds: int = 256, rounds: int = 15) -> None:
    """Nine episodes in ten last 10 steps, and the rest 500."""
    size = {"seeds": seeds, "worlds": worlds}
    results = race(
        [Contender(way, f"evaluating:{way}", size) for way in ("queued", "in_waves")], rounds
    )
    queued, in_waves = results["queued"].seconds, results["in_waves"].seconds
    print_heading("Seeds", "Worlds", "`evaluate`, ms", "In waves, ms", "Speed-up")
    times = (f"{1e3 * median(seconds):.1f}" for seconds in (queued, in_waves))
    print_row(seeds, worlds, *times, f"{median_ratio(in_waves, queued):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
