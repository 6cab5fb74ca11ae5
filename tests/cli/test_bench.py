import json
import subprocess
import sys

import jax.numpy as jnp
import pytest

from jvec._cli import main, timing
from jvec._core.support import limits

pytestmark = pytest.mark.slow


def test_json(capsys):
    sizes = ["--batch-sizes", "8", str(10**12), "--length", "16", "--repeats", "1"]
    main(["bench", "CartPole-v1", *sizes, "--json"])
    report = json.loads(capsys.readouterr().out)
    small, huge = report["results"]
    assert report["device"]
    assert small["kept_bytes"] == 8 * 16 * (16 + 4 + 4 + 1 + 1)
    assert small["memory_bytes"] >= small["kept_bytes"]
    assert small["steps_per_second"] > 0
    assert small["compile_seconds"] > 0
    assert huge["error"].startswith("out of memory")


def test_devices_and_chunks():
    flags = (
        "--cpu-cores --devices 3 --chunk-size 2 --batch-sizes 7 12 --length 4 --repeats 1 --json"
    )
    command = [sys.executable, "-m", "jvec", "bench", "CartPole-v1", *flags.split()]
    report = json.loads(subprocess.check_output(command, timeout=200))
    assert report["device_count"] == 3
    assert [row["kept_bytes"] for row in report["results"]] == [7 * 4 * 26, 12 * 4 * 26]


def test_training(capsys):
    sizes = ["--batch-sizes", "4", str(10**9), "--length", "2", "--devices", "2", "--repeats", "1"]
    main(["bench", "CartPole-v1", "--train", *sizes, "--json"])
    small, huge = json.loads(capsys.readouterr().out)["results"]
    assert (small["work"], small["steps_per_second"] > 0) == ("train", True)
    assert huge["error"].startswith("out of memory")


def test_a_sweep_has_a_row_for_every_size_even_if_it_is_too_slow(capsys):
    main(["bench", "MountainCar-v0", "--sweep", "--time-limit", "1e-9", "--json"])
    first, *rest = json.loads(capsys.readouterr().out)["results"]
    assert (first["batch_size"], "error" in first, rest[-1]["batch_size"]) == (64, False, 2**20)
    assert all(row["error"].startswith("too slow") for row in rest)


def test_scratch_that_does_not_fit_is_refused_before_it_is_taken(monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda _: 5 * 10**7)
    work = timing.Work(lambda size, x: (jnp.sort(x * jnp.arange(2**24))[size], None), 0, 1.0)
    with pytest.raises(MemoryError, match="the program needs"):
        timing.measure(work, 1, 1, 1)


def test_table(capsys):
    main(
        [
            "bench",
            "Pendulum-v1",
            "MountainCar-v0",
            "--batch-sizes",
            "2",
            "--length",
            "2",
            "--repeats",
            "1",
        ]
    )
    lines = capsys.readouterr().out.splitlines()
    assert "JAX" in lines[0]
    assert [line.split()[0] for line in lines[1:]] == [
        "environment",
        "Pendulum-v1",
        "MountainCar-v0",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["CartPole-v1", "--batch-sizes", "0"], "--batch-sizes must be at least 1"),
        (["CartPole-v1", "--devices", "99"], "add --cpu-cores"),
        (["CartPole-v1", "--chunk-size", "0"], "chunk_size must be at least 1"),
        (["CartPole-v1", "--cpu-cores", "--devices", "3"], "too late"),
        (["CartPole-v1", "--length", "-3"], "--length must be at least 1"),
        (["CartPole-v1", "--sweep", "--batch-sizes", "8"], "not both"),
        (["CartPole-v1", "--train", "--chunk-size", "8"], "does not go with --train"),
        (["CartPole-v1", "--time-limit", "nan"], "--time-limit must be above 0"),
    ],
)
def test_mistakes_give_one_line(arguments, message):
    with pytest.raises(SystemExit, match=message) as caught:
        main(["bench", *arguments])
    assert "\n" not in caught.value.code
