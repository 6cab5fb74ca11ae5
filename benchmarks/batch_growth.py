"""How time and memory grow with the number of worlds, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, print_heading, print_row, race


def main(
    id: str = "CartPole-v1", worlds: tuple[int, ...] = (4096, 40960), rounds: int = 25
) -> None:
    """Memory is the rise in the process's resident memory during one rollout of 128 steps."""
    # Otherwise glibc serves arrays under 32 MB from memory freed earlier, which hides them.
    fresh_pages = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    contenders = []
    for count in worlds:
        work = {"id": id, "worlds": count, "length": 128}
        contenders.append(Contender(f"{count}", "with_jvec:rollout", work))
        contenders.append(
            Contender(f"{count} fresh", "with_jvec:fresh_rollout", work, environment=fresh_pages)
        )
    results = race(contenders, rounds)
    print_heading("Worlds", "On reused memory, ms", "On fresh memory, ms", "Kept, MB", "Memory, MB")
    for count in worlds:
        both = _, fresh = results[f"{count}"], results[f"{count} fresh"]
        times = ([1e3 * f(x.seconds) for f in (median, min, max)] for x in both)
        sizes = (f"{size / 1e6:.1f}" for size in (fresh.kept_bytes, fresh.grown_bytes))
        print_row(f"{count:,}", *("{:.1f} ({:.1f} to {:.1f})".format(*x) for x in times), *sizes)


if __name__ == "__main__":
    tyro.cli(main)
