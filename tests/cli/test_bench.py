import json
import subprocess
import sys

import pytest

from jvec._cli import main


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
    flags = "--cpu-cores --devices 3 --chunk-size 2 --batch-sizes 7 12 --length 4 --json"
    command = [sys.executable, "-m", "jvec", "bench", "CartPole-v1", *flags.split()]
    report = json.loads(subprocess.check_output(command, timeout=200))
    assert report["device_count"] == 3
    assert [row["kept_bytes"] for row in report["results"]] == [7 * 4 * 26, 12 * 4 * 26]


def test_table(capsys):
    main(["bench", "Pendulum-v1", "MountainCar-v0", "--batch-sizes", "2", "--length", "2"])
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
    ],
)
def test_mistakes_give_one_line(arguments, message):
    with pytest.raises(SystemExit, match=message) as caught:
        main(["bench", *arguments])
    assert "\n" not in caught.value.code
