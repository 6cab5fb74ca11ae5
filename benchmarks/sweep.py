"""A sweep's time, beside that of its runs as separate `jvec train` commands."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from harness import print_heading, print_row, time_training

RATES = "3e-4", "1e-3", "3e-3", "1e-2"
SEEDS = 4


def main(id: str = "CartPole-v1") -> None:
    """Half the commands run before the sweep and half after, so that drift cancels."""

    def apart(rates: tuple[str, ...]) -> float:
        runs = ((f"{id} --learning-rate {rate}", seed) for rate in rates for seed in range(SEEDS))
        return sum(time_training(*run, Path(folder, "one")) for run in runs)

    with tempfile.TemporaryDirectory() as folder:
        grid = [f"--seeds={SEEDS}", "--grid", f"learning_rate={','.join(RATES)}"]
        command = [
            sys.executable,
            "-m",
            "jvec",
            "sweep",
            id,
            *grid,
            f"--out={folder}/all",
            "--quiet",
        ]
        separate, started = apart(RATES[:2]), time.perf_counter()
        subprocess.run(command, check=True, stdout=sys.stderr)
        together = time.perf_counter() - started
        separate += apart(RATES[2:])
    print_heading("Runs", "`jvec sweep`, s", "`jvec train` for each, s", "Share")
    print_row(
        SEEDS * len(RATES), f"{together:.0f}", f"{separate:.0f}", f"{together / separate:.2f}"
    )


if __name__ == "__main__":
    tyro.cli(main)
