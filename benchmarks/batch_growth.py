"""How time and memory grow with the number of worlds, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(
    id: str = "CartPole-v1", worlds: tuple[int, ...] = (4096, 12288, 40960), rounds: int = 15
) -> None:
    """Memory is the rise in the process's resident memory during one rollout of 128 steps."""
    # Otherwise glibc serves arrays under 32 MB from memory freed earlier, which hides them.
    fresh_pages = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    contenders = [
        Contender(str(count), "with_jvec:rollout", {"id": id, "worlds": count, "length": 128})
        for count in worlds
    ]
    results = race(contenders, rounds)
    for contender in contenders:
        contender.environment = fresh_pages
    memory = race(contenders, rounds)
    print_heading(
        "Worlds",
        "ms",
        "Time / first row",
        "The same, on fresh pages",
        "Kept, MB",
        "Memory, MB",
        "Memory / kept",
    )
    for name, result in results.items():
        print_row(
            name,
            f"{1e3 * median(result.seconds):.1f}",
            f"{median_ratio(result.seconds, results[str(worlds[0])].seconds):.2f}",
            f"{median_ratio(memory[name].seconds, memory[str(worlds[0])].seconds):.2f}",
            f"{result.kept_bytes / 1e6:.1f}",
            f"{memory[name].grown_bytes / 1e6:.1f}",
            f"{memory[name].grown_bytes / result.kept_bytes:.2f}",
        )


if __name__ == "__main__":
    tyro.cli(main)
