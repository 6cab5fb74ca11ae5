"""CPU devices, uneven batches and chunks, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(id: str = "CartPole-v1", rounds: int = 21) -> None:
    """Each group of rows races, and is compared with its first row."""

    def entry(
        worlds: int,
        devices: int,
        chunk_size: int | None = None,
        *,
        cores: int = 2,
        rewards_only: bool = False,
    ) -> Contender:
        kept = "rewards" if rewards_only else "all"
        name = f"{worlds:,} | {devices} | {cores} | {chunk_size or ''} | {kept}"
        arguments = {
            "id": id,
            "worlds": worlds,
            "devices": devices,
            "chunk_size": chunk_size,
            "rewards_only": rewards_only,
        }
        return Contender(name, "with_jvec:scaled", arguments, cores=cores)

    million = [entry(10**6, *way, rewards_only=True) for way in [(1, None), (1, 4096), (2, 4096)]]
    print_heading(
        "Worlds", "Devices", "Cores", "Chunk", "Kept", "M steps/s", "Speed / first row", "Peak GB"
    )
    for group, turns in [
        ([entry(65_536, 1, cores=1), entry(65_536, 1), entry(65_536, 2)], rounds),
        ([entry(4096, 2), entry(4097, 2)], 5 * rounds),
        ([entry(4096, 1), entry(4097, 1)], 5 * rounds),
        (million, 3),
    ]:
        results = race(group, turns)
        pace = {c.name: [s / c.arguments["worlds"] for s in results[c.name].seconds] for c in group}
        for name, result in results.items():
            ratio = median_ratio(pace[group[0].name], pace[name])
            print_row(
                name,
                f"{128e-6 / median(pace[name]):.1f}",
                f"{ratio:.2f}",
                f"{result.peak_bytes / 1e9:.2f}",
            )


if __name__ == "__main__":
    tyro.cli(main)
