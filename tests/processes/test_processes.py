"""Two real processes on loopback. The example compares their batch with one process's."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import train_together

from jvec import learn

from helpers import assert_same

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "several_processes.py"


@pytest.fixture
def start():
    started = []

    def start_both(*arguments, trains=False):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            coordinator = f"127.0.0.1:{unused.getsockname()[1]}"
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
        for index in "01":
            command = [sys.executable, EXAMPLE, "--coordinator", coordinator, "--index", index]
            if trains:
                command = [sys.executable, train_together.__file__, coordinator, index]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen([*command, *arguments], env=environment, **pipes))
        return started[-2:]

    yield start_both
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(("worlds", "share"), [(64, "holds 32 of 64"), (17, "of 17")])
def test_one_global_batch(start, worlds, share):
    for process in start("--worlds", str(worlds)):
        output, errors = process.communicate(timeout=180)
        assert process.returncode == 0, errors
        assert f"{share} worlds; batch 1 equals one process's" in output


@pytest.mark.parametrize("victim", [0, 1], ids=["the coordinator", "the other"])
def test_when_one_dies_the_other_ends_with_an_error(start, victim):
    processes = start("--batches", "1000000")
    assert any("batch 0 equals" in line for line in processes[victim].stdout)
    processes[victim].kill()
    survivor = processes[1 - victim]
    _, errors = survivor.communicate(timeout=90)
    assert survivor.returncode != 0
    assert "error" in errors.lower()


def test_a_run_survives_a_kill_and_opens_in_one_process(start, tmp_path):
    folder = tmp_path / "together"
    for process in start(folder, "die", trains=True):
        process.communicate(timeout=180)
        assert process.returncode != 0
    assert learn.open_run(folder)[1].updates == 2
    for process in start(folder, "resume", trains=True):
        output, errors = process.communicate(timeout=180)
        assert process.returncode == 0, errors
        assert "already holds a run" in output  # the first process's error reaches both
        assert "worlds here: 4" in output

    learner, state = learn.open_run(folder)
    alone = learn.run(learner, tmp_path / "alone", **train_together.SETTINGS)
    assert_same((state.params, state.buffer), (alone.params, alone.buffer), 1e-4)
    for row, expected in zip(*map(learn.read_metrics, (folder, tmp_path / "alone")), strict=True):
        near = {name: pytest.approx(x, 1e-3) for name, x in expected.items() if type(x) is float}
        assert row == expected | near
