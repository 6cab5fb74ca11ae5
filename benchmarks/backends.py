"""Every built-in id that needs no physics on both back ends, as a Markdown table."""

import json
import os
import subprocess
import sys
from statistics import geometric_mean, median

import tyro

import jvec

from harness import FRESH, median_ratio, print_heading, print_row


def main(only: tuple[str, ...] = ("",), worlds: int = 1024, rounds: int = 31) -> None:
    """It runs `jvec bench --backend both`. physics.py has the other ids.

    Args:
        only: Run the ids that contain one of these.
        worlds: The batch size.
        rounds: Timed turns for each back end. They must outlast a burst of other load.
    """
    ids = [id for id in jvec.list_envs() if any(part in id for part in only)]
    ids = [id for id in ids if not hasattr(type(jvec.make(id)), "model")]
    flags = ["--backend=both", f"--batch-sizes={worlds}", f"--repeats={rounds}", "--json"]
    command = [sys.executable, "-m", "jvec", "bench", *ids, *flags]
    rows = json.loads(subprocess.check_output(command, env=os.environ | FRESH))["results"]
    print_heading("Id", "Kernel, M steps/s", "XLA, M steps/s", "Kernel / XLA", "Compile s")
    ratios = []
    for both in zip(rows[1::2], rows[::2], strict=True):
        ratios.append(median_ratio(*(row["turns"] for row in both)))
        speeds = (f"{row['steps_per_second'] / 1e6:.3g}" for row in both)
        waits = " : ".join(f"{row['compile_seconds']:.1f}" for row in both)
        print_row(both[0]["env"], *speeds, f"{ratios[-1]:.3g}", waits)
    waits = " : ".join(f"{median(x['compile_seconds'] for x in rows[i::2]):.1f}" for i in (1, 0))
    print_row("Geometric mean; median", "", "", f"{geometric_mean(ratios):.3g}", waits)


if __name__ == "__main__":
    tyro.cli(main)
