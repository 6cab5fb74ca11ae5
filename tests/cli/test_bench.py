import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import pytest

import jvec
from jvec._cli import main
from jvec._cli.bench import agreement, command, timing, verifying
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
        timing.Timer(work, 1)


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
        "work",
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
        (["CartPole-v1", "--plot", "speed.txt"], "--plot must end in a picture's suffix"),
        (["CartPole-v1", "--plot", "no/such/speed.png"], "there is no folder"),
        (["CartPole-v1", "--env-options", "gravty=1"], "gravity"),
        (["CartPole-v1", "--json", "--csv"], "neither --csv nor --compare"),
        (["--verify", "--sweep"], "--verify takes one batch size"),
        (["CartPole-v1", "--time-limit", "nan"], "--time-limit must be above 0"),
    ],
)
def test_mistakes_give_one_line(arguments, message):
    with pytest.raises(SystemExit, match=message) as caught:
        main(["bench", *arguments])
    assert "\n" not in caught.value.code


def test_both_back_ends_are_saved_compared_and_drawn(tmp_path, capsys):
    sizes = ["--batch-sizes", "4", "8", "--length", "2", "--repeats", "3", "--backend", "both"]
    main(["bench", "Catch-v0", "--env-options", "rows=6", *sizes, "--json"])
    report = json.loads(capsys.readouterr().out)
    rows = report["results"]
    assert [row["ran_on"] for row in rows] == ["xla", "kernel"] * 2
    assert rows[0]["kept_bytes"] == 4 * 2 * (
        jvec.make("Catch-v0", rows=6).observation_space.sample(jax.random.key(0)).nbytes + 10
    )
    for row in rows:
        assert sorted(row["turns"]) == [row["slowest"], row["steps_per_second"], row["fastest"]]

    (first := tmp_path / "first.json").write_text(json.dumps(report))
    rows[0]["steps_per_second"] *= 3
    (second := tmp_path / "$second_{$.json").write_text(json.dumps(report), encoding="utf-16")
    for suffix, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        picture = tmp_path / f"speed.{suffix}"
        main(["bench", "--compare", str(first), str(second), "--csv", "--plot", str(picture)])
        table = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        assert picture.read_bytes().startswith(start)
    assert [(x["work"], x["backend"]) for x in table[:2]] == [
        ("Catch-v0 rows=6", x) for x in ("xla", "kernel")
    ]
    assert [float(table[i]["ratio"]) for i in (0, 2)] == pytest.approx([1, 3])
    assert (
        picture.read_text().count("<!-- Catch-v0 rows=6, 2 steps: ") == 4
    )  # a label for each curve


def test_an_environment_with_no_kernel_costs_only_that_row():
    class Prints(jvec.envs.Catch):
        def step(self, key, world, action):
            jax.debug.callback(lambda _: None, action)
            return super().step(key, world, action)

    with mock.patch.object(jvec, "make", return_value=Prints()):
        xla, kernel = timing.measure(timing.Job("", {}, None, 2, 2), ("xla", "kernel"), None, 1, 1)
    assert (xla["ran_on"], kernel["error"].split(":")[0]) == ("xla", "no kernel")


RELEASED = {
    "device": "[red]A processor",
    "platform": "cpu",
    "device_count": 1,
    "versions": {"jax": "0.10.2"},
    "results": [
        {
            "env": "[b]Catch-v0",
            "batch_size": 64,
            "work": "rollout",
            "length": 128,
            "chunk_size": None,
        }
        | {"backend": "auto", "steps_per_second": 1234567.8, "compile_seconds": 1.0}
        | {"kept_bytes": 1, "memory_bytes": 2}
    ],
}


def test_a_report_from_the_last_release_is_read(tmp_path, capsys):
    (path := tmp_path / "old.json").write_text(json.dumps(RELEASED), encoding="utf-8-sig")
    main(["bench", "--compare", str(path)])
    assert capsys.readouterr().out.splitlines()[2].split()[:4] == [
        "[b]Catch-v0",
        "auto",
        "64",
        "1,234,568",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1234567.8", '"fast"', "steps_per_second is 'fast'"),
        ("1234567.8", "NaN", "steps_per_second is nan"),
        ('"length"', '"steps"', "it has no 'length'"),
        ("]}", "", "Expecting"),
    ],
)
def test_a_damaged_report_is_refused_with_the_cause(tmp_path, old, new, cause):
    (path := tmp_path / "old.json").write_text(json.dumps(RELEASED).replace(old, new))
    with pytest.raises(SystemExit, match=f"old.json is not a report.*{cause}"):
        main(["bench", "--compare", str(path)])


def test_verify_on_the_mock_driver_goes_on_after_failures(tmp_path):
    ids = "Catch-v0", "rehearsal:Refused", "rehearsal:Crashes"
    flags = f"--verify --batch-sizes 8 --length 4 --repeats 1 --report {tmp_path}/card.json"
    command = [sys.executable, "-m", "jvec", "bench", *ids, *flags.split(), "--import=rehearsal"]
    options = {"cwd": Path(__file__).parents[1], "capture_output": True, "text": True}
    assert (
        "not all is well with rehearsal:Refused, rehearsal:Crashes"
        in subprocess.run(command, **options).stderr
    )
    report = json.loads((tmp_path / "card.json").read_text())
    good, refused, crashed = report["checks"]
    assert (good["agrees"], good["worst_error"]) == (True, 0)
    assert "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" in refused["error"]
    assert crashed["error"] == "its process crashed"
    timed = [(x["work"], x["ran_on"]) for x in report["results"] if "error" not in x]
    assert timed[:4] == [(work, x) for work in ("rollout", "train") for x in ("xla", "kernel")]
    assert timed[4:] == [("rollout", "xla")]
    assert "card.json exists" in subprocess.run(command, **options).stderr


@pytest.mark.parametrize(("platform", "worlds"), [("cpu", 256), ("gpu", 4096)])
def test_verify_takes_every_family_at_a_size_that_the_device_can_finish(
    monkeypatch, platform, worlds
):
    jobs = []
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    monkeypatch.setattr(verifying, "verify", lambda given, *_: jobs.extend(given))
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    command.bench([], verify=True)
    assert [(job.env, job.batch_size) for job in jobs] == [(x, worlds) for x in verifying.FAMILIES]


def test_verify_stops_a_task_that_hangs_and_skips_what_is_left(monkeypatch):
    monkeypatch.setattr(verifying, "_TOTAL_SECONDS", 1)
    worker = verifying._Worker([], [])
    assert "had not finished after 1 s" in worker.call(time.sleep, 3600)["error"]
    assert "no time was left" in worker.call(dict)["error"]


def test_verify_notices_a_wrong_kernel(monkeypatch):
    def skewed(*arguments, backend, rollout=jvec.rollout, **options):
        state, traj = rollout(*arguments, backend=backend, **options)
        return state.replace(episode_return=state.episode_return + (backend == "xla")), traj

    monkeypatch.setattr(jvec, "rollout", skewed)
    assert not agreement.compare(timing.Job("Catch-v0", {}, None, 1, 1))["agrees"]
