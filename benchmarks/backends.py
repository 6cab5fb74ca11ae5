"""The built-in environments but MuJoCo's on both back ends, as a Markdown table."""

from statistics import geometric_mean, median

import tyro

import jvec

from harness import Contender, median_ratio, print_heading, print_row, race

LENGTH = 128


def main(only: tuple[str, ...] = ("",), worlds: int = 1024, rounds: int = 7) -> None:
    """The first result is tracing, compiling and one rollout, in a fresh process.

    Args:
        only: Run the ids that contain one of these.
        worlds: The batch size.
        rounds: Timed turns for each back end.
    """
    print_heading(
        "Id", "auto, M steps/s", "XLA, M steps/s", "auto / XLA", "First result s, auto : XLA"
    )
    ratios, waits = [], []
    for id in jvec.list_envs():
        if id.endswith("-v5") or not any(part in id for part in only):  # physics.py has those
            continue
        work = {"id": id, "worlds": worlds, "length": LENGTH}
        contenders = [
            Contender(backend, "with_jvec:rollout", work | {"backend": backend})
            for backend in ("auto", "xla")
        ]
        both = auto, xla = tuple(race(contenders, rounds).values())
        ratios.append(median_ratio(xla.seconds, auto.seconds))
        waits.append([result.compile_seconds + median(result.seconds) for result in both])
        speeds = (f"{worlds * LENGTH / 1e6 / median(result.seconds):.3g}" for result in both)
        print_row(id, *speeds, f"{ratios[-1]:.3g}", " : ".join(f"{s:.2f}" for s in waits[-1]))
    medians = " : ".join(f"{median(column):.2f}" for column in zip(*waits, strict=True))
    print_row("Geometric mean; median", "", "", f"{geometric_mean(ratios):.3g}", medians)


if __name__ == "__main__":
    tyro.cli(main)
