"""`learn.run`. All tests share one compiled learner, whose faults are traced parameters."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.learn._runs import folder as folders
from jvec.learn._runs import progress, settings
from jvec.learn._storage import files

from helpers import assert_same, count_compiles


class Drift(jvec.Env):
    """Episodes outlast a rollout. The observation or reward is NaN on a chosen step."""

    max_steps: int | None = 10
    bad_obs: int = -1
    bad_reward: int = -1

    @property
    def action_space(self):
        return jvec.Discrete(2)

    def reset(self, key):
        return jvec.random.uniform(key, (), jnp.float32), jnp.int32(0)

    def step(self, key, world, action):
        x, t = world[0] + action - 0.5, world[1] + 1
        return (x, t), jnp.where(t == self.bad_reward, jnp.nan, x), False

    def observe(self, world):
        return jnp.where(world[1] == self.bad_obs, jnp.nan, world[0])[None]


FRAMES = 16  # of one update
LEARNER = learn.PPO(
    Drift(), total_frames=2**40, num_envs=4, rollout_length=4, epochs=1, minibatches=1, hidden=()
)
SETTINGS = {"seed": 3, "eval_seeds": 5, "eval_every": 5 * FRAMES, "checkpoint_every": 2 * FRAMES}
SHORT = {"stop_at": 6 * FRAMES, "progress": False}


def start(folder, learner=LEARNER, **options):
    return learn.run(learner, folder, **(SETTINGS | SHORT | options))


def resume(folder, learner=LEARNER, **options):
    return learn.run(learner, folder, resume=True, **(SHORT | options))


def saved_updates(folder):
    return sorted(int(path.name) for path in folder.glob("checkpoints/[0-9]*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_state(got, expected, tolerance=0):
    plain = (state.replace(key=jax.random.key_data(state.key)) for state in (got, expected))
    assert_same(*plain, tolerance)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A whole run: its folder, its last state and the programs that it compiled."""
    folder, compiles = tmp_path_factory.mktemp("unbroken"), count_compiles()
    return folder, start(folder), [entry["fun_name"] for entry in compiles]


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken[0], tmp_path / "run")


@pytest.fixture
def assert_resumes(unbroken):
    def check(folder):
        assert_same_state(resume(folder), unbroken[1])
        logs = ((each / "metrics.jsonl").read_bytes() for each in (folder, unbroken[0]))
        assert next(logs) == next(logs)
        assert sorted(os.listdir(folder / "checkpoints")) == ["000000004", "000000006"]

    return check


def test_a_run_is_the_learners_updates_and_compiles_each_program_once(unbroken):
    folder, last, programs = unbroken
    counts = [programs.count(f"jit({name})") for name in ("_init", "_update", "_evaluate")]
    assert counts == [1, 1, 1]  # one evaluation plays both greedy and sampled actions
    state, rows = LEARNER.init(3), learn.read_metrics(folder)
    assert [(row["update"], row["frames"]) for row in rows] == [(n, 16 * n) for n in range(1, 7)]
    for row in rows:
        state, metrics = LEARNER.update(state)
        assert row["loss"] == metrics["loss"]
        if "eval_return" in row:
            exact = LEARNER.evaluate(state, range(5), greedy=row["eval_policy"] == "greedy")
            exact = exact.summary()
            logged = row["eval_return"], (row["eval_low"], row["eval_high"])
            assert logged == (exact.mean, exact.interval)
    assert [row["update"] for row in rows if "eval_return" in row] == [5]
    assert_same_state(last, state)
    assert_same_state(learn.open_run(folder, LEARNER)[1], state)
    assert learn.open_run(folder / "checkpoints/000000004", LEARNER)[1].updates == 4


def test_no_episode_is_not_a_return_of_zero(unbroken):
    rows = learn.read_metrics(unbroken[0])
    assert [row["episodes"] for row in rows] == [0, 0, 4, 0, 4, 0]
    assert [row["mean_length"] for row in rows] == [None, None, 10, None, 10, None]
    assert rows[0]["mean_return"] is None


def test_resuming_equals_an_unbroken_run_and_compiles_nothing(tmp_path, assert_resumes):
    compiles = count_compiles()
    assert start(tmp_path, stop_at=2 * FRAMES + 1).updates == 3
    with open(tmp_path / "metrics.jsonl", "a") as log:  # as a crash leaves it
        log.write('{"update": 4, "frames": 64}\n{"update": 5, "fra')
    assert len(learn.read_metrics(tmp_path)) == 4
    assert_resumes(tmp_path)
    assert not {"jit(_update)", "jit(_evaluate)"} & {entry["fun_name"] for entry in compiles}


def test_resuming_a_finished_run_changes_nothing(finished):
    before = contents(finished)
    assert resume(finished).updates == 6
    assert contents(finished) == before


KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from test_run import start

def kill(event, arguments):
    if event == "os.rename" and Path(arguments[1]).name == "000000004":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
start(sys.argv[1])
"""


def test_a_kill_during_a_save(tmp_path, assert_resumes):
    here = Path(__file__).parent
    paths = {"PYTHONPATH": os.pathsep.join([str(here), str(here.parent)])}
    command = [sys.executable, "-c", KILLED_RUN, tmp_path]
    child = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, timeout=300)
    assert child.returncode == -signal.SIGKILL
    assert saved_updates(tmp_path) == [0, 2]
    assert list(tmp_path.glob("checkpoints/.jvec-partial-*/arrays-*"))
    assert len(learn.read_metrics(tmp_path)) == 4
    assert_resumes(tmp_path)


def test_ctrl_c_saves_the_latest_update(tmp_path, assert_resumes):
    def interrupt(state, row):
        if row["update"] == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        start(tmp_path, callback=interrupt)
    assert saved_updates(tmp_path) == [2, 3]
    assert_resumes(tmp_path)


def test_ctrl_c_while_orbax_writes(tmp_path, assert_resumes, caplog):
    def interrupt_the_save():
        while not list(tmp_path.glob("checkpoints/.jvec-partial-*")) and not missed.is_set():
            time.sleep(0.001)
        time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def callback(state, row):
        if row["update"] == 2:
            watcher.start()
        if row["update"] == 3:  # the signal must not land outside this test
            missed.set()
            watcher.join()

    watcher, missed = threading.Thread(target=interrupt_the_save), threading.Event()
    with pytest.raises(KeyboardInterrupt):
        start(tmp_path, callback=callback)
    assert saved_updates(tmp_path)[-1] in (2, 3)
    gc.collect()
    assert not caplog.records
    assert_resumes(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message", "good"),
    [
        ({"env": Drift(bad_reward=7)}, r"update 2 \(32 frames\): every episode .* a reward", 1),
        ({"env": Drift(bad_obs=9)}, "update 4 .* 4 of the last 4 .* an observation that is NaN", 4),
        ({"learning_rate": 1e30}, "update 2 .* diverged; lower learning_rate", 1),
        ({"learning_rate": np.inf}, "update 1 .* weights .* not finite", 0),
    ],
)
def test_nan_stops_the_run_and_keeps_a_good_checkpoint(tmp_path, changes, message, good):
    learner = LEARNER.replace(**changes)
    with pytest.raises(FloatingPointError, match=message):
        start(tmp_path, learner)
    state = learn.open_run(tmp_path, learner)[1]
    assert state.updates == good
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.params))


def test_a_run_is_replaced_only_when_asked(finished):
    (finished / "notes.txt").write_text("mine")
    before = contents(finished)
    with pytest.raises(FileExistsError, match="already holds a run"):
        start(finished)
    with pytest.raises(ValueError, match="empty"):  # a mistake must not cost the old run
        start(finished, overwrite=True, devices=[])
    assert contents(finished) == before
    start(finished, overwrite=True, stop_at=1, eval_seeds=0, eval_every=1)
    assert saved_updates(finished) == [0, 1]
    (row,) = learn.read_metrics(finished)
    assert "eval_return" not in row
    assert (finished / "notes.txt").read_text() == "mine"


def test_by_default_checkpoints_follow_the_clock(tmp_path, monkeypatch):
    start(tmp_path / "quick", checkpoint_every=None, stop_at=3 * FRAMES, keep=9)
    assert saved_updates(tmp_path / "quick") == [0, 3]
    monkeypatch.setattr(settings, "_SECONDS_BETWEEN_SAVES", 0)
    resume(tmp_path / "quick", stop_at=5 * FRAMES)
    assert saved_updates(tmp_path / "quick") == [0, 3, 4, 5]


def test_another_programs_checkpoints_are_never_replaced(tmp_path):
    (tmp_path / "checkpoints/100").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="no run that jvec can read"):
        start(tmp_path, overwrite=True)


def test_files_that_the_run_did_not_write_stay(finished):
    names = "0/notes.txt", "000000004/policy.gif", "000000008/notes.txt", "000000002"
    for name in names:
        (finished / "checkpoints" / name).parent.mkdir(exist_ok=True)
        (finished / "checkpoints" / name).write_text("mine")
    shutil.copytree(finished / "checkpoints/000000006", finished / "checkpoints/6")
    assert resume(finished, stop_at=10 * FRAMES).updates == 10
    start(finished, overwrite=True, seed=4, keep=9)
    assert [(finished / "checkpoints" / name).read_text() for name in names] == ["mine"] * 4
    assert os.listdir(finished / "checkpoints/000000004") == ["policy.gif"]
    assert learn.load_config(finished / "checkpoints/6")["settings"]["seed"] == 3
    assert learn.load_config(finished)["settings"]["seed"] == 4
    assert [int(path.name[:9]) for path in folders.checkpoints(finished)] == [0, 2, 4, 6]


@pytest.mark.parametrize("spelling", ["{frames}", "{frames:09d}", "{update:09d}"])
def test_a_callbacks_checkpoints_and_the_runs_own_both_stay(tmp_path, spelling, unbroken):
    def save(state, row):
        learn.save(tmp_path / "checkpoints" / spelling.format(**row), row["update"])

    start(tmp_path, callback=save)
    assert_same_state(learn.open_run(tmp_path, LEARNER)[1], unbroken[1])
    start(tmp_path, overwrite=True)
    for row in learn.read_metrics(tmp_path):
        assert learn.load(tmp_path / "checkpoints" / spelling.format(**row), 0) == row["update"]


@pytest.mark.parametrize("text", ['{"step": 1}\n', "loss,0.5"])
def test_another_tools_metrics_are_never_lost(finished, tmp_path, text):
    (tmp_path / "theirs").mkdir()
    for folder, options in [
        (tmp_path / "theirs", {"overwrite": True}),
        (finished, {"overwrite": True}),
        (finished, {"resume": True}),
    ]:
        (folder / "metrics.jsonl").write_text(text)
        with pytest.raises(FileExistsError, match=r"metrics\.jsonl"):
            start(folder, **options)
        assert (folder / "metrics.jsonl").read_text() == text


def test_saved_trees_and_foreign_manifests_are_never_replaced(tmp_path):
    learn.save(tmp_path / "checkpoints/000000000", 7)
    with pytest.raises(FileExistsError, match="no run that jvec can read"):
        start(tmp_path, overwrite=True)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/checkpoint.json").write_text('{"epoch": 3}')
    with pytest.raises(FileExistsError, match="is not a jvec checkpoint"):
        learn.save(tmp_path / "theirs", 7, overwrite=True)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"hidden": (10**6, 10**6)}, {}, "needs .* TB.* Lower hidden"),
        ({"hidden": (10**30,)}, {}, "hidden must be at most 16,777,216"),
        (
            {"num_envs": 2**15, "rollout_length": 2**15, "hidden": (999,)},
            {},
            "An update of .* needs",
        ),
        ({"rollout_length": 10**12}, {}, "rollout_length must be at most 2147483647"),
        ({"epochs": 10**12}, {}, "epochs must be at most 100000"),
        ({}, {"eval_seeds": 10**12}, "eval_seeds must be at most 10,000,000"),
    ],
)
def test_what_is_too_large_is_refused_and_the_old_run_is_whole(finished, changes, options, message):
    before = contents(finished)
    with pytest.raises((MemoryError, ValueError), match=message):
        start(finished, LEARNER.replace(**changes), overwrite=True, **options)
    assert contents(finished) == before


FULL_DISK = """
import resource, signal, sys
from jvec._cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
main(["train", "CartPole-v1", "--out", sys.argv[1], "--overwrite", "--quiet", "--eval-seeds", "0",
      "--num-envs", "4", "--rollout-length", "4"])
"""


def test_a_failed_write_is_one_line_and_the_old_run_is_whole(finished):
    before, command = contents(finished), [sys.executable, "-B", "-c", FULL_DISK, finished]
    uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    child = subprocess.run(command, env=uncached, capture_output=True, text=True, timeout=300)
    assert child.returncode == 1
    (line,) = child.stderr.splitlines()
    assert "cannot save the checkpoint" in line
    assert line.endswith("File too large")
    assert contents(finished) == before


def test_a_runs_folder_is_not_a_checkpoint(unbroken):
    with pytest.raises(learn.CheckpointError, match=r"is a run's folder.* learn\.open_run"):
        learn.load(unbroken[0], 0)


def test_an_infinite_parameter_is_not_blamed_on_the_learning_rate(tmp_path):
    learner = LEARNER.replace(env=jvec.make("CartPole-v1", gravity=np.inf))
    with pytest.raises(FloatingPointError, match=r"an observation .* an infinite gravity"):
        start(tmp_path, learner)


def test_other_bounds_in_a_wrapper_are_refused(tmp_path):
    def bounded(low):
        space = jvec.Box(low, 9, (1,))
        return LEARNER.replace(env=jvec.wrappers.TransformObservation(Drift(), jnp.abs, space))

    start(tmp_path, bounded(0), stop_at=1)
    learn.open_run(tmp_path, bounded(0))
    with pytest.raises(ValueError, match=r"env\.space\.low is '0', not '-1'"):
        resume(tmp_path, bounded(-1))


def test_one_writer_at_a_time(finished):
    with files.locked(finished):
        for options in ({"resume": True}, {"overwrite": True}):
            with pytest.raises(BlockingIOError, match="another process is writing"):
                start(finished, **options)
    assert saved_updates(finished) == [4, 6]


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (LEARNER.replace(gamma=0.5), {}, "gamma is .*, not 0.5"),
        (LEARNER.replace(env=Drift(max_steps=9)), {}, "env.max_steps is 10, not 9"),
        (LEARNER.replace(total_frames=16), {}, r"total_frames is \d+, not 16"),
        (learn.PQN(Drift()), {}, "the learner is 'PPO', not 'PQN'"),
        (LEARNER, {"seed": 4}, "has seed 3, not 4"),
        (LEARNER, {"overwrite": True}, "choose one"),
        (LEARNER, {"keep": 0}, "keep must be at least 1"),
    ],
)
def test_resuming_as_something_else_is_refused(unbroken, learner, options, message):
    with pytest.raises(ValueError, match=message):
        resume(unbroken[0], learner, **options)


def test_resuming_needs_a_run(unbroken, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        resume(tmp_path / "typo")
    with pytest.raises(ValueError, match="is one checkpoint"):
        resume(unbroken[0] / "checkpoints/000000004")
    assert not any(tmp_path.iterdir())


def test_a_run_on_the_users_own_code_needs_its_learner(unbroken):
    with pytest.raises(ValueError, match=r"uses Drift.*open_run\(folder, learner\)"):
        learn.open_run(unbroken[0])


def test_a_damaged_checkpoint_names_the_one_before_it(finished, assert_resumes):
    latest = finished / "checkpoints/000000006"
    next(latest.rglob("manifest.ocdbt")).write_bytes(b"")
    with pytest.raises(learn.CheckpointError, match=r"damaged.* go back to .*000000004"):
        resume(finished)
    shutil.rmtree(latest)
    assert_resumes(finished)


def test_a_larger_budget_counts_frames_past_32_bits(finished):
    updates = 2**32 // FRAMES - 1
    state = learn.open_run(finished, LEARNER)[1].replace(updates=jnp.int32(updates))
    config = learn.load_config(finished / "checkpoints/000000006")
    config["learner"]["options"]["total_frames"] = updates * FRAMES
    learn.save(finished / f"checkpoints/{updates}", state, config=config)
    with pytest.warns(UserWarning, match="lacks updates 7 to"):
        resume(finished, stop_at=2**32 + FRAMES, eval_seeds=0)
    assert [row["frames"] for row in learn.read_metrics(finished)[-2:]] == [2**32, 2**32 + 16]


def test_nothing_piles_up_in_memory(tmp_path):
    def measure(state, row):
        if row["update"] in (10, 1000):
            gc.collect()
            sizes.append((sum(x.nbytes for x in jax.live_arrays()), sys.getallocatedblocks()))

    sizes = []
    start(tmp_path, stop_at=1001 * FRAMES, eval_seeds=0, checkpoint_every=2**40, callback=measure)
    assert sizes[1][0] <= sizes[0][0]
    assert sizes[1][1] - sizes[0][1] < 3 * 1000  # a row that was kept would take a dozen


def test_progress_is_lines_in_a_log_and_a_bar_on_a_terminal(unbroken, capsys, monkeypatch):
    def show(is_shown):
        with progress.reporter(LEARNER.replace(total_frames=96), 0, is_shown) as report:
            for row in learn.read_metrics(unbroken[0]):
                report(row)
        return capsys.readouterr().err

    monkeypatch.delenv("FORCE_COLOR", raising=False)
    assert show(False) == ""
    lines = show(True).splitlines()
    assert [line.split(", ")[0] for line in lines] == ["80 of 96 frames", "96 of 96 frames"]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert all(part in show(True) for part in ("96 of 96 frames", "evaluation", "━"))


def test_curves_show_the_metrics(unbroken, finished):
    rows = learn.read_metrics(finished)
    (panel,) = learn.plot_runs({"PPO": [unbroken[0], finished]}).axes
    points = [[row["frames"], row["eval_return"]] for row in rows if "eval_return" in row]
    assert [line.get_xydata().tolist() for line in panel.lines] == [points]
    assert (panel.get_title(), panel.get_legend_handles_labels()[1]) == ("Drift", ["PPO"])
    (line,) = learn.plot_runs(finished, metric="mean_return").axes[0].lines
    assert line.get_xdata().tolist() == [48, 80]
    with pytest.raises(ValueError, match="Did you mean 'entropy'"):
        learn.plot_runs(finished, metric="entrpy")
