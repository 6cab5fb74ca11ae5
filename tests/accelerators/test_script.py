"""benchmarks/accelerator.py, as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "accelerator.py"


def run(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_results_are_saved_drawn_and_compared(tmp_path):
    first, second, plot = (tmp_path / name for name in ("a.json", "b.json", "both.png"))
    run("measure", first, "--envs", "MountainCar-v0", "--train", "--time-limit", "1e-9")
    report = json.loads(first.read_text())
    assert report["versions"]["jax"]
    assert "exists" in run("measure", first).stderr

    report["results"][0]["steps_per_second"] *= 3
    second.write_text(json.dumps(report), encoding="utf-16")
    rows = run("compare", first, second, "--plot", plot).stdout.splitlines()
    assert rows[2].endswith("| 3 |")
    assert "| 1,048,576 | too slow | too slow |" in rows[-1]
    assert Image.open(plot).size == Image.open(first.with_suffix(".png")).size
    assert "not a file of benchmark results" in run("compare", first, plot).stderr
