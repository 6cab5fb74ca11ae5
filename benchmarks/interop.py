"""The Gymnasium vector view beside other vector environments, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128


def main(worlds: tuple[int, ...] = (64, 4096), rounds: int = 25) -> None:
    """Step CartPole from a Python loop, with NumPy arrays in and out.

    Args:
        worlds: The batch sizes to race at.
        rounds: Timed turns for each contender.
    """
    print_heading("Worlds", "Vector environment", "M steps/s", "µs a call", "jvec / this")
    for count in worlds:
        work = {"id": "CartPole-v1", "worlds": count, "length": LENGTH}
        in_numpy = work | {"mode": "vector_entry_point"}
        # Both peers reset in the next step, so that is the mode to compare.
        contenders = [
            Contender("jvec", "interop:vector_view", work | {"autoreset_mode": "NextStep"}),
            Contender("Gymnasium NumPy", "on_host:gymnasium_rollout", in_numpy, "gymnasium"),
            Contender("EnvPool", "on_host:envpool_rollout", work, "envpool"),
            Contender(
                "jvec, same-step", "interop:vector_view", work | {"autoreset_mode": "SameStep"}
            ),
        ]
        results = race(contenders, rounds)
        for name, result in results.items():
            per_call = median(result.seconds) / LENGTH
            ratio = median_ratio(result.seconds, results["jvec"].seconds)
            print_row(
                count,
                name,
                f"{count / per_call / 1e6:.3g}",
                f"{per_call * 1e6:.0f}",
                f"{ratio:.3g}",
            )


if __name__ == "__main__":
    tyro.cli(main)
