"""Sweeps, and the reports and figures of their runs."""

import contextlib
import csv
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from jvec import learn
from jvec._cli import main
from jvec.learn._runs import metrics, sweep_groups

from helpers import assert_same

pytestmark = pytest.mark.slow

OLD_RUN = Path(__file__).parents[1] / "learn/fixtures/version1/cartpole"
OPTIONS = """
env = "CartPole-v1"
total_frames = 96
num_envs = 4
rollout_length = 4
epochs = 1
minibatches = 1
hidden = []
eval_seeds = 3
eval_every = 32
checkpoint_every = 32
"""
GRID = "seeds = 2\n[grid]\nlearning_rate = [0.01, 1e30]\nenv.masscart = [2]\n"
NAMES = [f"learning_rate={rate},seed={seed}" for rate in ("0.01", "1e+30") for seed in (0, 1)]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "mine.toml").write_text(OPTIONS + GRID)
    main(["sweep", "--config", str(folder / "mine.toml"), "--out", str(folder / "out"), "--quiet"])
    return folder / "out"


def test_members_are_ordinary_runs_and_those_that_diverge_stop_alone(swept, command):
    assert sorted(path.name for path in swept.glob("[!.]*")) == [*NAMES, "sweep.toml"]
    assert [len(learn.read_metrics(swept / name)) for name in NAMES] == [6, 6, 1, 1]
    assert [bool(metrics.read_failure(swept / name)) for name in NAMES] == [False] * 2 + [True] * 2
    command("train --out alone --config", swept / NAMES[1] / "options.toml")
    (ours, state), (theirs, expected) = map(learn.open_run, (swept / NAMES[1], "alone"))
    assert (ours, ours.env.masscart) == (theirs, 2)
    assert_same(state.params, expected.params, 1e-5)
    for row, wanted in zip(*map(learn.read_metrics, (swept / NAMES[1], "alone")), strict=True):
        near = {k: pytest.approx(x, 1e-3, 1e-6) for k, x in wanted.items() if type(x) is float}
        assert row == wanted | near

    for name in NAMES[:2]:
        greedy = learn.load_config(swept / name / "best-evaluated")["eval_policy"] == "greedy"
        best = learn.evaluate(*learn.open_run(swept / name, best=True), range(3), greedy=greedy)
        returns = (row.get("eval_return", 0) for row in learn.read_metrics(swept / name))
        assert best.summary().mean == max(returns)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_sweep_resumes(swept, command, monkeypatch, is_killed):
    def stop_in_the_third(group):
        rows = advance(group)
        if group.updates == 3:
            if is_killed:
                raise MemoryError  # which saves nothing
            signal.raise_signal(signal.SIGINT)
        return rows

    advance = sweep_groups._Lockstep.advance
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(sweep_groups._Lockstep, "advance", stop_in_the_third)
        command("sweep --out again --config", swept.parent / "mine.toml")
    assert learn.open_run(f"again/{NAMES[0]}")[1].updates == (2 if is_killed else 3)
    assert command("sweep --resume --out again") == "again: 2 runs finished, 2 diverged\n"
    for name in NAMES[:2]:
        assert_same(*(learn.open_run(x / name)[1].params for x in (Path("again"), swept)), 0)
        assert learn.read_metrics(f"again/{name}") == learn.read_metrics(swept / name)
        assert [row["update"] for row in metrics.read_timings(Path("again", name))] == [
            *range(1, 7)
        ]


def test_rows_and_old_runs(swept, command):
    rows = learn.read_runs([swept, OLD_RUN])
    assert len(rows) == 16
    assert (rows[6]["seed"], rows[6]["learning_rate"], rows[6]["update"]) == (1, 0.01, 1)
    assert (rows[6]["seconds"] >= 0, rows[-1]["seconds"]) == (True, None)
    assert "1 (1 unfinished)" in command("report", OLD_RUN)
    assert json.loads(command("eval --best --json --seeds 4", OLD_RUN))["frames"] == 128
    assert "after 128 frames" in command("export --out old.jaxexport", OLD_RUN)


def write_runs(folder, curves):
    """Metrics alone, with an evaluation every 100 frames."""
    for index, curve in enumerate(curves):
        (folder / f"{index}").mkdir(parents=True)
        rows = ({"update": n, "frames": 100 * n, "eval_return": x} for n, x in enumerate(curve, 1))
        (folder / f"{index}/metrics.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in rows))
    return folder


def test_statistics_equal_scipys(tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 2, 60).round(), rng.normal(1, 2, 50).round()  # with ties
    folders = {
        name: write_runs(tmp_path / name, x[:, None]) for name, x in zip("ab", (a, b), strict=True)
    }
    first, second = learn.report(folders)
    assert (first["improvement"], second["baseline"], second["scores"]) == (None, "a", b.tolist())
    assert (second["mean"], second["interquartile_mean"]) == (b.mean(), stats.trim_mean(b, 0.25))
    assert second["improvement"] == pytest.approx(stats.mannwhitneyu(b, a).statistic / 3000)
    normal = stats.norm.interval(0.95, b.mean(), b.std() / 50**0.5)
    assert (second["mean_low"], second["mean_high"]) == pytest.approx(normal, abs=0.03)
    draws = rng.choice(b, (4000, 50)), rng.choice(a, (4000, 60))
    for name, values, tolerance in (
        ("interquartile_mean", stats.trim_mean(draws[0], 0.25, 1), 0.06),
        ("improvement", stats.mannwhitneyu(*draws, axis=1).statistic / 3000, 0.01),
    ):
        bounds = np.percentile(values, [2.5, 97.5])
        assert (second[f"{name}_low"], second[f"{name}_high"]) == pytest.approx(
            bounds, abs=tolerance
        )


def test_names_stay_text_in_a_spreadsheet(command):
    with contextlib.chdir(write_runs(Path("all"), [[1]] * 4)):
        names = ["=1+1", "3e-4", "Mar-1", "plain"]
        for index, name in enumerate(names):
            Path(f"{index}").rename(name)
        rows = csv.DictReader(command("report --csv", *names).splitlines())
    assert [row["group"] for row in rows] == ["'=1+1", "'3e-4", "'Mar-1", "plain"]


def test_a_copied_run_is_not_a_second_seed(swept, tmp_path):
    copy = shutil.copytree(swept / NAMES[0], tmp_path / "copy")
    rows = learn.report([swept / NAMES[0], swept / NAMES[1], copy])
    assert [row["runs"] for row in rows] == [2, 1]


def test_the_band_is_across_training_seeds(tmp_path):
    runs = {"ours": write_runs(tmp_path, [[0, 3, 0, 9], [2, 3, 10]])}
    (panel,) = learn.plot_runs(runs, labels=["mine"]).axes
    assert panel.lines[0].get_xydata().tolist() == [[100, 1], [200, 3], [300, 5]]
    corners = {tuple(x) for x in panel.collections[0].get_paths()[0].vertices}
    t = stats.t.ppf(0.975, 1)  # the standard errors are 1, 0 and 5
    expected = [(100, 1 - t), (100, 1 + t), (200, 3), (300, 5 - 5 * t), (300, 5 + 5 * t)]
    np.testing.assert_allclose(sorted(corners), expected)
    assert [text.get_text() for text in panel.get_legend().texts] == ["mine"]
    (panel,) = learn.plot_runs(tmp_path / "0", smooth=3).axes
    assert (panel.lines[0].get_ydata().tolist(), len(panel.collections)) == ([1.5, 1, 4, 4.5], 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep CartPole-v1", "name an environment and a folder"),
        ("sweep CartPole-v1 --out o --grid gama=0.5,0.9", "Did you mean 'gamma'"),
        ("sweep CartPole-v1 --out o --grid gamma=0.5,2", "gamma must be at most 1"),
        ("sweep CartPole-v1 --out o --grid gamma=0.5,.5", "repeats a value of gamma"),
        ("sweep CartPole-v1 --out o --grid gamma", "--grid takes NAME=A,B"),
        ("sweep CartPole-v1 --out o --grid seed=1,2", "as in --seeds"),
        ("sweep CartPole-v1 --out o --grid algorithm=ppo,sac", "SAC needs Box actions"),
        ("sweep CartPole-v1 --out o --seeds 0", "seeds must be at least 1"),
        ("sweep CartPole-v1 --out o --seeds 1,1", "seed 1 is given twice"),
        ("sweep CartPole-v1 --out o --seeds 99999999999", "at most 10,000"),
        ("sweep --config SWEPT/sweep.toml --out SWEPT", "already holds a run"),
        ("sweep --resume --out SWEPT --gamma 0.5", "gamma is 0.99, not 0.5"),
        ("report SWEPT --baseline nobody", "no group 'nobody'"),
        ("report SWEPT --metric los", "Did you mean 'loss'"),
        ("plot SWEPT --labels one", "1 labels for 2 curves"),
    ],
)
def test_mistakes_give_one_line_and_write_nothing(swept, command, words, message):
    before = (swept / "sweep.toml").read_text()
    with pytest.raises(SystemExit, match=message) as caught:
        command(words.replace("SWEPT", str(swept)))
    assert "\n" not in caught.value.code
    assert (list(Path().iterdir()), (swept / "sweep.toml").read_text()) == ([], before)
