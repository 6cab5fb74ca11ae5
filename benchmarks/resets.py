"""The ways to pay for a reset that takes 50 steps, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128
EPISODES = [(1, 40), (1, 400), (10, 30), (25, 25), (1, 4)]  # shortest and longest, in steps


def main(worlds: int = 4096, rounds: int = 15) -> None:
    """Each cell is a multiple of the time of `step` on XLA, with a reset that is nearly free."""
    forms: dict[str, tuple[str, dict[str, object]]] = {
        "Masked select": ("steps", {"by_select": True}),
        "`step`": ("steps", {}),
        "`rollout`": ("rollout", {"backend": "xla"}),
        "`lazy_reset=False`": ("rollout", {"backend": "xla", "lazy_reset": False}),
        "Kernel": ("rollout", {}),
    }
    print_heading("Episode, steps", "With a free reset, ms", *forms)
    for shortest, longest in EPISODES:
        size = {"worlds": worlds, "length": LENGTH, "shortest": shortest, "longest": longest}
        contenders = [Contender("free", "resetting:steps", size | {"settling": 0})]
        contenders += [Contender(k, f"resetting:{how}", size | x) for k, (how, x) in forms.items()]
        free, *others = (result.seconds for result in race(contenders, rounds).values())
        multiples = (f"{median_ratio(seconds, free):.3g}" for seconds in others)
        print_row(f"{shortest} to {longest}", f"{1e3 * median(free):.0f}", *multiples)


if __name__ == "__main__":
    tyro.cli(main)
