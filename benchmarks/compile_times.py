"""Compile time of every built-in environment, and its growth with agents, as Markdown tables."""

import time
from statistics import median
from typing import Any

import tyro

import jvec

from contenders.with_jvec import rollout
from harness import print_heading, print_row

AGENT_COUNTS = {
    "MPE/simple_spread_v4": ("N", (3, 12, 48)),
    "Flocking-v0": ("num_agents", (4, 32, 256)),
    "Battle-v0": ("num_knights", (2, 8, 32)),
}


def main(worlds: int = 512, repeats: int = 1) -> None:
    """Seconds to trace, lower and compile a rollout of 128 steps, from empty caches."""

    def seconds(id: str, **options: Any) -> float:
        work, times = rollout(id, worlds, 128, **options), []
        for _ in range(repeats):
            started = time.perf_counter()
            work.compile()
            times.append(time.perf_counter() - started)
        return median(times)

    families: dict[str, dict[str, float]] = {}
    for id in jvec.list_envs():
        family = type(jvec.make(id)).__module__.split(".")[2]
        families.setdefault(family, {})[id] = seconds(id)
    print_heading("Family", "Quickest, s", "Slowest, s", "The slowest")
    for family, times in families.items():
        slowest = max(times, key=times.__getitem__)
        print_row(family, f"{min(times.values()):.1f}", f"{times[slowest]:.1f}", slowest)

    print()
    print_heading("Environment", "Alike agents", "Compile, s")
    for id, (option, counts) in AGENT_COUNTS.items():
        shown = (f"{seconds(id, **{option: count}):.1f}" for count in counts)
        print_row(id, ", ".join(map(str, counts)), ", ".join(shown))


if __name__ == "__main__":
    tyro.cli(main)
