"""A pool of host simulators beside `AsyncVectorEnv`'s process for each, as a Markdown table."""

from statistics import median

import tyro

from harness import Contender, median_ratio, print_heading, print_row, race


def main(worlds: int = 64, workers: int = 2, length: int = 128, rounds: int = 11) -> None:
    """Race on Gymnasium's CartPole, under random actions.

    The pool calls a JAX policy on every step and keeps whole `Step`s. Gymnasium's actions are drawn
    beforehand, and its processes hold no JAX.

    Args:
        worlds: Worlds, and processes for `AsyncVectorEnv`.
        workers: The pool's processes.
        length: Steps of each world in each timed turn.
        rounds: Timed turns for each contender.
    """
    size = {"id": "CartPole-v1", "worlds": worlds, "length": length}
    ours = f"`Pool`, {workers} workers"
    contenders = [
        Contender(ours, "host:pool_rollout", size | {"workers": workers}),
        Contender("`Pool`, in-process", "host:pool_rollout", size | {"workers": 0}),
        *(
            Contender(name, "on_host:gymnasium_rollout", size | {"mode": mode}, "gymnasium")
            for name, mode in [
                (f"`AsyncVectorEnv`, {worlds} processes", "async"),
                ("`SyncVectorEnv`", "sync"),
            ]
        ),
    ]
    results = race(contenders, rounds)
    print_heading("Runner", "Steps/s", f"{ours} / runner")
    for name, result in results.items():
        print_row(
            name,
            f"{worlds * length / median(result.seconds):,.0f}",
            f"{median_ratio(result.seconds, results[ours].seconds):.3g}",
        )


if __name__ == "__main__":
    tyro.cli(main)
