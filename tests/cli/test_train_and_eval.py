"""The commands on runs. Training takes the options of a stored run, so that it compiles once."""

import contextlib
import io
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jvec
from jvec import learn
from jvec._cli import main
from jvec.learn._runs import metrics

FIXTURES = Path(__file__).parents[1] / "learn/fixtures/version1"
OLD_RUN = FIXTURES / "cartpole"


def jvec_command(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    stored = learn.load_config(OLD_RUN / "checkpoints/000000002")["learner"]["options"]
    lines = [
        f"{k} = {json.dumps('none' if v is None else v)}" for k, v in stored.items() if k != "env"
    ]
    path = tmp_path_factory.mktemp("options") / "options.toml"
    lines += ["eval_seeds = 4", "eval_every = 192", "[env_options]", "masscart = 2"]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def trained(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    jvec_command("train", "CartPole-v1", "--config", options, "--seed", 1, "--out", folder)
    return folder


@pytest.fixture
def report(capsys):
    def evaluate(*arguments):
        capsys.readouterr()
        jvec_command("eval", *arguments, "--json")
        return json.loads(capsys.readouterr().out)

    return evaluate


def test_stop_and_resume_in_the_default_folder(options, trained, capsys):
    command = "train", "CartPole-v1", "--config", options, "--seed", 1
    first, second = Path("runs/CartPole-v1-ppo-seed1"), Path("runs/CartPole-v1-ppo-seed1-2")
    for folder in (first, second):
        jvec_command(*command, "--stop-at", "1e2", "--quiet")
        assert (
            f"128 frames of 256; go on with: jvec train --resume --out {folder}\n"
            in capsys.readouterr().out
        )
    jvec_command(*command, "--resume")
    assert f"{second}: 256 frames, evaluation return" in capsys.readouterr().out
    assert len(learn.read_metrics(first)) == 2
    jvec_command("train", "--resume", "--out", first)
    rows = learn.read_metrics(trained)
    assert learn.read_metrics(first) == learn.read_metrics(second) == rows
    assert [row["update"] for row in rows if "eval_return" in row] == [3, 4]


def test_a_version_1_run_resumes():
    shutil.copytree(OLD_RUN, "old")
    jvec_command("train", "CartPole-v1", "--out", "old", "--resume", "--algorithm", "ppo")
    rows = learn.read_metrics("old")
    assert rows[:2] == learn.read_metrics(OLD_RUN)
    assert [row["frames"] for row in rows] == [64, 128, 192, 256]


def test_ctrl_c_says_how_to_go_on(options, monkeypatch, capsys):
    monkeypatch.setattr(metrics, "evaluation_row", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        jvec_command("train", "CartPole-v1", "--config", options, "--out", "my run")
    assert "jvec train --resume --out 'my run'" in capsys.readouterr().err
    assert Path("my run/checkpoints/000000002").is_dir()


def test_nan_gives_one_line(options):
    with pytest.raises(SystemExit, match=r"^jvec: stopped at update .* lower learning_rate"):
        jvec_command("train", "CartPole-v1", "--config", options, "--learning-rate", "inf")


def test_flags_override_the_file(monkeypatch):
    def note(learner, folder, **settings):
        calls.append((learner, folder, settings))
        raise KeyboardInterrupt

    calls = []
    monkeypatch.setattr(learn, "run", note)
    Path("o.toml").write_text(
        'env = "FrozenLake-v1"\nalgorithm = "pqn"\nout = "007"\nseed = 4\ntotal-frames = 1e4\n'
        'recurrent = "gru"\ngamma = 0.5\nanneal = true\n[env_options]\nmax_steps = "none"\n'
    )
    flags = "--recurrent none --hidden 3,4 --anneal False --lam .5 --env-options map_name=8x8"
    with pytest.raises(SystemExit):
        jvec_command("train", "--config", "o.toml", "--seed", 0, *flags.split())
    ((learner, folder, settings),) = calls
    assert learner == learn.make(
        "FrozenLake-v1",
        "pqn",
        env_options={"max_steps": None, "map_name": "8x8"},
        **{"total_frames": 10_000, "recurrent": None, "hidden": (3, 4)},
        **{"gamma": 0.5, "lam": 0.5, "anneal": False},
    )
    assert (folder, settings["seed"]) == (Path("007"), 0)


def test_eval_reports_each_seed(trained, report, capsys):
    learner, state = learn.open_run(trained)
    exact = learner.evaluate(state, range(4), greedy=learn.is_greedy_better(trained))
    got = report(trained, "--seeds", 4)
    assert (got["seeds"], got["frames"], got["env"]) == ([0, 1, 2, 3], 256, "CartPole-v1")
    assert (got["returns"], got["lengths"]) == (exact.returns.tolist(), exact.lengths.tolist())
    assert got["mean"] == learn.read_metrics(trained)[-1]["eval_return"]

    Path("seeds.csv").write_bytes(b"\xef\xbb\xbfseed\r\n3\r\n1\r\n\r\n0\r\n2\r\n")
    listed = report(trained, "--seeds", "seeds.csv")
    assert listed["returns"] == [got["returns"][seed] for seed in (3, 1, 0, 2)]
    jvec_command("eval", trained, "--seeds", 4)
    assert capsys.readouterr().out.startswith(f"{exact.summary()}\n{trained} played with ")


def test_eval_is_paired(trained, report):
    got = report(trained, "--seeds", 4, "--against", OLD_RUN)
    old = json.loads((FIXTURES / "expected.json").read_text())["lengths"]
    assert got["baseline"]["lengths"] == old
    assert got["difference"]["mean"] == np.mean(np.subtract(got["returns"], old))
    assert report(trained, "--seeds", 4, "--against", trained)["difference"]["interval"] == [0, 0]


def test_eval_against_random_play(trained, report):
    env = jvec.make("CartPole-v1", masscart=2.0)
    exact = jvec.evaluate(env, jvec.random_policy(env), range(4))
    got = report(trained, "--seeds", 4, "--against", "random")
    assert got["baseline"]["returns"] == exact.returns.tolist()


def test_eval_of_unlike_groups_with_a_nan(trained, report, monkeypatch):
    returns = {"boss": np.array([3.0, np.nan]), "scouts": np.array([[0.0, 6.0], [1.0, 2.0]])}
    seeds, no = np.arange(2), np.zeros(2, bool)
    result = jvec.Evaluation(seeds, returns, seeds + 5, None, None, no, no)
    monkeypatch.setattr(learn.Learner, "evaluate", lambda *_, **__: result)
    got = report(trained, "--seeds", 2)
    assert (got["returns"], got["mean"], got["interval"]) == ([3, None], None, [None, None])
    assert got["agent_returns"] == {"boss": [3, None], "scouts": [[0, 6], [1, 2]]}
    assert report(trained, "--seeds", 2, "--group", "scouts")["returns"] == [3, 1.5]


def test_render_prefers_a_run_to_an_id_of_the_same_name(trained, capsys):
    shutil.copytree(trained, "Pendulum-v1")
    jvec_command("render", "Pendulum-v1", "--length", 4)
    assert "the policy of Pendulum-v1" in capsys.readouterr().out
    env = jvec.make("CartPole-v1")
    with Image.open("Pendulum-v1/policy.gif") as gif:
        assert gif.size[::-1] == env.render(jvec.reset(env, 0).world).shape[:2]
        assert gif.n_frames > 1


def test_plot(trained):
    jvec_command("plot", trained, OLD_RUN, "--metric", "loss", "--out", "loss.svg")
    assert all(text in Path("loss.svg").read_text() for text in ("CartPole-v1", "loss", "Frames"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])  # which decides how tyro draws
def test_a_misspelt_flag(encoding):
    output = io.TextIOWrapper(io.BytesIO(), encoding)
    with contextlib.redirect_stdout(output), pytest.raises(SystemExit) as caught:
        jvec_command("train", "--learning-rte")
    assert caught.value.code == (
        "jvec: Unrecognized options: --learning-rte (perhaps --learning-rate). See --help"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Expected one of"),
        ("trian", "Available subcommands: .*train"),
        ("train", "name an environment"),
        ("train Cartpole", "Did you mean 'CartPole-v1'"),
        ("train CartPole-v1 --gamma", "Missing value for .*--gamma"),
        ("train CartPole-v1 --gamma 0,9", "gamma must be a number"),
        ("train CartPole-v1 --seed 1.5", "seed must be an integer"),
        ("train CartPole-v1 --seed 99999999999", "seed 99999999999 is outside"),
        ("train CartPole-v1 --num-envs 0", "num_envs must be at least 1"),
        ("train CartPole-v1 --algorithm pqn --clip 0.1", "PQN has no parameter 'clip'"),
        ("train CartPole-v1 --env-options gravty=1", "Did you mean 'gravity'"),
        ("train CartPole-v1 --env-options gravity", "NAME=VALUE"),
        ("train CartPole-v1 --config no.toml", "No such file.*no.toml"),
        ("train CartPole-v1 --overwrite", "needs --out"),
        ("train CartPole-v1 --resume", "there is no run in runs"),
        ("train CartPole-v1 --out RUN", "already holds a run"),
        ("train CartPole-v1 --out RUN/metrics.jsonl", "is a file"),
        ("train Pendulum-v1 --algorithm pqn", "PQN needs Discrete actions"),
        ("train Acrobot-v1 --out RUN --resume", "env is 'CartPole', not 'Acrobot'"),
        ("train --out RUN --resume --algorithm mappo", "uses ppo, not mappo"),
        ("train --out RUN --resume --env-options masscart=3", "masscart is 2.0, not 3.0"),
        ("eval", "Missing"),
        ("eval .", "there is no run in ."),
        ("eval RUN --seeds 0", "--seeds must be at least 1"),
        ("eval RUN --seeds 1,2", "a count or a file"),
        ("eval RUN --against FIXTURES/pqn", "needs one environment"),
        ("eval FIXTURES/worlds", "not a run's checkpoint"),
        ("render Cartpole --out a.gif", "no run or environment .* Did you mean"),
        ("render CartPole-v1", "--out play.gif"),
        ("plot", "name at least one run"),
        ("plot nowhere", "no such folder"),
        ("plot RUN --out curves", "such as .png"),
    ],
)
def test_mistakes_give_one_line_and_write_nothing(trained, arguments, message, capsys):
    words = (
        x.replace("RUN", str(trained)).replace("FIXTURES", str(FIXTURES)) for x in arguments.split()
    )
    capsys.readouterr()
    with pytest.raises(SystemExit, match=message) as caught:
        jvec_command(*words)
    assert "\n" not in caught.value.code
    assert capsys.readouterr() == ("", "")
    assert not any(Path().iterdir())


@pytest.mark.slow
def test_an_untrained_policy_ties_with_random_legal_play(tmp_path, capsys):
    sizes = ["--num-envs", "4", "--rollout-length", "4", "--total-frames", "16", "--hidden", "4"]
    main(["train", "Taxi-v4", "--out", str(tmp_path), *sizes, "--eval-seeds", "0", "--quiet"])
    capsys.readouterr()
    main(["eval", str(tmp_path), "--against", "random", "--explore", "--json"])
    low, high = json.loads(capsys.readouterr().out)["difference"]["interval"]
    assert -20 < low <= 0 <= high < 20


@pytest.mark.parametrize(
    ("flag", "limit"), [("--seeds", "10,000,000"), ("--step-cap", "2,147,483,647")]
)
def test_huge_counts_are_refused_first(flag, limit):
    with pytest.raises(SystemExit, match=f"{flag} must be at most {limit}"):
        main(["eval", "nowhere", flag, str(10**12)])
