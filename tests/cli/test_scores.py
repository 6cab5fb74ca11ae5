"""What runs report, and what `eval` and `report` make of it."""

import json

import numpy as np
import pytest
from scipy import stats

import jvec
from jvec import learn, wrappers
from jvec.learn._runs import reports, results

TINY = {"num_envs": 4, "rollout_length": 4, "hidden": (4,), "epochs": 1, "minibatches": 1}
TASKS = '''
import jax.numpy as jnp
import jvec

class Vary(jvec.Env):
    """It shows nothing, and pays for each change of action. A greedy policy never changes."""

    max_steps: int | None = 8
    pay: float = 2.0

    @property
    def action_space(self):
        return jvec.Discrete(2)

    def reset(self, key):
        return jnp.int32(-1)

    def step(self, key, world, action):
        return action, self.pay * (world == 1 - action), False

    def observe(self, world):
        return jnp.zeros(1)

    def render(self, world):
        return jnp.full((2, 2, 3), 100 * (world + 1), jnp.uint8)

class Doubled(jvec.Wrapper):
    def step(self, key, world, action):
        world, reward, terminated = super().step(key, world, action)
        return world, 2 * reward, terminated
'''


@pytest.fixture
def tasks(command, tmp_path, monkeypatch):
    (tmp_path / "tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__("tasks")


def train(env, folder, **options):
    learner = learn.PPO(env, total_frames=32, learning_rate=0.0, backend="xla", **TINY)
    learn.run(learner, folder, eval_seeds=8, progress=False, **options)
    return learn.read_metrics(folder)[-1]


def test_a_run_reports_the_better_way_and_the_commands_follow_it(command, tasks):
    def evaluate(words):
        return json.loads(command(f"eval {words} --json --backend xla --import tasks"))

    row = train(tasks.Vary(), "run")
    assert (row["eval_policy"], row["eval_greedy_return"]) == ("sampled", 0)
    assert row["eval_return"] == row["eval_sampled_return"] > 4
    assert learn.report("run")[0]["mean"] == row["eval_return"]
    plain, best = evaluate("run --seeds 8"), evaluate("run --seeds 8 --best")
    assert (plain["policy"], plain["mean"]) == ("sampled", row["eval_return"])
    assert (best["policy"], best["seeds"]) == ("sampled", [*range(8, 16)])
    assert evaluate("run/best-evaluated --seeds 8")["returns"] == best["returns"]
    assert evaluate("run --seeds 8 --greedy")["mean"] == 0
    assert "sampled actions" in command("render run --length 2 --backend xla --import tasks")

    row = train(tasks.Vary(pay=-2.0), "costly")
    assert (row["eval_policy"], row["eval_return"]) == ("greedy", 0)
    assert (learn.is_greedy_better("costly"), learn.is_greedy_better("run")) == (True, False)


@pytest.mark.slow
def test_runs_are_compared_on_the_same_rewards(command, tasks):
    plain, clipped = train(tasks.Vary(), "a"), train(wrappers.ClipReward(tasks.Vary()), "b")
    assert plain["eval_return"] == 2 * clipped["eval_return"]
    words = "--seeds 8 --json --backend xla --import tasks"
    paired = json.loads(command(f"eval b --against a {words}"))
    assert (paired["mean"], paired["difference"]["interval"]) == (plain["eval_return"], [0, 0])

    train(tasks.Doubled(tasks.Vary()), "c")
    with pytest.raises(SystemExit, match="differ in Doubled"):
        command(f"eval a --against c {words}")
    rows = learn.report(["a", "b", "c"])
    names = ["Vary", "Vary under ClipReward(low=-1, high=1)", "Vary under Doubled()"]
    assert [(row["env"], row["improvement"]) for row in rows] == [(x, None) for x in names]


@pytest.mark.slow
def test_a_game_is_scored_against_random_play(command):
    row = train(jvec.make("TicTacToe-v0"), "run")
    words = "eval run --seeds 8 --backend xla"
    alone, paired = (json.loads(command(f"{words} --json {x}")) for x in ("", "--against random"))
    assert alone["mean"] == paired["mean"] == row["eval_return"]
    assert alone["interval"] == [row["eval_low"], row["eval_high"]] != [0, 0]
    assert "against random play" in command(words)


def write_run(folder, curve):
    folder.mkdir(parents=True)
    rows = ({"update": n, "frames": n, "eval_return": x} for n, x in enumerate(curve, 1))
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in rows))
    return folder


def test_a_run_whose_last_evaluation_is_nan_fails(tmp_path):
    good, lost = write_run(tmp_path / "a", [1, 2]), write_run(tmp_path / "b", [9, None])
    _, row = learn.report({"good": good, "lost": lost})
    assert (row["runs"], row["failed"], row["mean"], row["improvement"]) == (0, 1, None, 0)


def test_a_run_that_diverged_fails_until_it_goes_on(command, tasks):
    def diverge(state, row):
        raise FloatingPointError("the loss is nan")

    with pytest.raises(FloatingPointError):
        train(tasks.Vary(), "run", callback=diverge)
    (row,) = learn.report("run")
    assert (row["runs"], row["failed"], row["unfinished"], row["scores"]) == (0, 1, 0, [])
    assert "0, and 1 failed" in command("report run")
    train(tasks.Vary(), "run", resume=True)
    assert learn.report("run")[0]["failed"] == 0


@pytest.mark.parametrize("runs", [3, 5, 10])
def test_each_interval_of_a_report_covers_95_percent(runs):
    trials, chance = 1500, stats.norm.cdf(1 / 2**0.5)
    ours, theirs = np.random.default_rng(runs).normal([[[1]], [[0]]], 1, (2, trials, runs))
    estimates = {
        "mean": (1, np.transpose(reports.mean_interval(ours))),
        "middle": (1, [reports._interquartile_mean(x)[1:] for x in ours]),
        "chance": (chance, [reports._improvement(*x)[1:] for x in zip(ours, theirs, strict=True)]),
    }
    for name, (truth, intervals) in estimates.items():
        covered = np.mean([low <= truth <= high for low, high in intervals])
        assert 0.93 < covered < 0.99, name


def test_grouping_compares_each_run_once(monkeypatch, tmp_path):
    def make(index):
        options = {"env": {"id": "CartPole-v1"}, "rate": index // 2}
        config = {"learner": {"class": "PPO", "options": options}, "settings": {"seed": index % 2}}
        return results.Run(tmp_path / str(index), [], config)

    compared, differing = [], results._differing
    monkeypatch.setattr(results, "_find_runs", lambda _: list(map(make, range(200))))
    monkeypatch.setattr(results, "_differing", lambda x: compared.extend(x) or differing(x))
    assert [len(group.runs) for group in results.find_groups("any")] == [2] * 100
    assert len(compared) == 200


def test_names_stay_text_in_a_plot(command, tmp_path):
    name = r"$\cost$ 5 to $_6"
    write_run(tmp_path / name, [1, 2])
    command("plot --out plot.svg --title", name, "--ylabel", name, name)
    assert (tmp_path / "plot.svg").read_text().count(f"<!-- {name} -->") == 3
