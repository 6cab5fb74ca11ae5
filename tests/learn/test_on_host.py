"""Training on host simulators."""

import json
import os
import signal
from pathlib import Path

import gymnasium
import jax
import numpy as np
import psutil
import pytest
from PIL import Image

import jvec
from jvec import learn
from jvec._cli import main
from jvec.interop.host import HostEnv, Pool, SimulatorError

from helpers import assert_same

pytestmark = pytest.mark.slow


class Ramp(gymnasium.Env):
    """It shows and pays its count of steps, and is cut off after three."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), self.count, False, self.count == 3, {}


class PureRamp(jvec.Env):
    max_steps: int | None = 3
    space: object = jvec.parameter(None, static=True)
    action_space = property(lambda self: self.space)
    observation_space = property(lambda self: jvec.Box(0, 9, (1,)))

    def reset(self, key):
        return np.zeros(1, "f")

    def step(self, key, world, action):
        return world + 1, world[0] + 1, False

    def observe(self, world):
        return world


SMALL = {"total_frames": 48, "rollout_length": 4, "hidden": (4,)}
FRESH = SMALL | {"epochs": 1, "minibatches": 1}
REPLAYED = SMALL | {"buffer_size": 64, "warmup_frames": 0, "gradient_steps": 1, "batch_size": 4}
CHOICE, FORCE = gymnasium.spaces.Discrete(1), gymnasium.spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("cls", "options"),
    [(learn.PPO, FRESH | {"recurrent": "gru", "memory_size": 2}), (learn.DQN, REPLAYED)],
)
def test_a_pool_teaches_what_the_same_pure_environment_does(cls, options):
    """With one action there is no noise. Episodes span the rollouts, and are truncated."""
    with Pool(lambda _: Ramp(CHOICE), 2) as pool:
        hosted = cls(pool, **options)
        pure = cls(PureRamp(space=pool.action_space), **options, num_envs=2, backend="xla")
        ours, theirs = hosted.init(0), pure.init(0)
        for _ in range(3):
            (ours, got), (theirs, wanted) = hosted.update(ours), pure.update(theirs)
            assert_same(got, wanted, 1e-5)
    assert_same((ours.params, ours.moments), (theirs.params, theirs.moments), 1e-5)


@pytest.mark.parametrize(
    ("cls", "options", "space"),
    [(learn.PQN, FRESH, CHOICE), (learn.SAC, REPLAYED, FORCE)],
)
def test_a_run_on_a_pool_evaluates_and_resumes(cls, options, space, tmp_path):
    with Pool(lambda _: Ramp(space), 2) as pool, Pool(lambda _: Ramp(space), 3) as other:
        env = HostEnv.of(pool, other) if cls is learn.PQN else pool
        learner = cls(env, **options, num_envs=2)
        learn.run(learner, tmp_path, stop_at=16, eval_seeds=3)
        learn.run(learner, tmp_path, resume=True)
    rows = learn.read_metrics(tmp_path)
    assert [row["episodes"] for row in rows] == [2, 2, 4, 2, 2, 4]  # evaluation cut none short
    assert {(row["mean_return"], row["eval_return"]) for row in rows} == {(6, 6)}
    with pytest.raises(ValueError, match=r"uses Pool.*open_run\(folder, learner\)"):
        learn.open_run(tmp_path)


def test_a_users_own_evaluations_leave_the_training_episodes_alone():
    def factory(index):
        made.append(index)
        return Ramp(CHOICE)

    made = []
    with Pool(factory, 2) as pool:
        learner = learn.PQN(pool, **FRESH)
        state, _ = learner.update(learner.init(0))
        assert learner.evaluate(state, range(3)).returns.tolist() == [6] * 3
        assert pool.evaluate(learner.policy(state), [0]).returns.tolist() == [6]
        assert learner.collect(state)[1].t[:, 0].tolist() == [1, 2, 0, 1]
        spare = pool._spare
    assert (made, spare.is_closed) == ([0, 1, 2, 3], True)


def test_a_factory_that_has_no_more_simulators_is_told_what_to_do():
    with Pool([Ramp(CHOICE)].__getitem__, 1) as pool:
        env = HostEnv.of(pool)
        env.rollout(pool.random_policy(), jax.random.key(0), 1, 1)
        with pytest.raises(SimulatorError, match=r"HostEnv.of\(pool, eval_pool\).*IndexError"):
            env.evaluate(pool.random_policy(), [0])
        assert pool.rollout(pool.random_policy(), 1).t.tolist() == [[1]]


def test_the_commands_and_a_worker_that_dies(tmp_path, monkeypatch, capsys):
    def kill_a_worker(state, row):
        if row["update"] == 3:
            os.kill(workers()[0].pid, signal.SIGKILL)

    def workers():
        return [x for x in psutil.Process().children() if "spawn_main" in str(x.cmdline())]

    monkeypatch.chdir(tmp_path)
    options = {"env_options": {"g": 3.0, "max_episode_steps": 5}, "num_envs": 2, **REPLAYED}
    learner = learn.make("Pendulum-v1", "sac", host=True, workers=2, **options)
    with pytest.raises(SimulatorError, match=r"worker \d \(world \d\) died .*signal 9"):
        learn.run(learner, "run", callback=kill_a_worker, eval_seeds=2, eval_every=48)
    assert (learn.open_run("run")[1].updates, workers()) == (3, [])

    main(["train", "--resume", "--out", "run", "--workers", "0"])
    rows = learn.read_metrics("run")
    assert [row["episodes"] for row in rows] == [0, 2, 2, 0, 2, 2]  # the episodes began again
    capsys.readouterr()
    main(["eval", "run", "--seeds", "2", "--json", "--against", "random"])
    report = json.loads(capsys.readouterr().out)
    assert (report["env"], report["mean"]) == ("Pendulum-v1", rows[-1]["eval_return"])
    assert report["lengths"] == report["baseline"]["lengths"] == [5, 5]
    main(["render", "run", "--length", "3"])
    with Image.open("run/policy.gif") as gif:
        assert (gif.size, gif.n_frames) == ((500, 500), 3)
    main(["plot", "run"])
    assert Path("run/curves.png").stat().st_size
    with pytest.raises(SystemExit, match=r"\['g'\] is 3.0, not 9"):
        main(["train", "--resume", "--out", "run", "--env-options", "g=9"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("LunarLander-v3", "is Gymnasium's and not jvec's; add .* --host"),
        ("CartPole-v1 --workers 2", "workers are for Gymnasium's simulators"),
        ("Cartpole --host", "no environment 'Cartpole'. Did you mean"),
        ("this:CartPole-v1 --host", "add --import MODULE"),
        ("CartPole-v1 --host --env-options gravty=1", "unexpected keyword argument 'gravty'"),
        ("CartPole-v1 --host --devices 2", "train on one device"),
    ],
)
def test_mistakes_give_one_line_and_write_nothing(arguments, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        main(["train", *arguments.split(), "--out", str(tmp_path / "run")])
    assert not any(tmp_path.iterdir())


def test_a_pool_sets_the_number_of_worlds():
    with Pool(lambda _: Ramp(CHOICE), 4) as pool:
        assert learn.PPO(pool).num_envs == 4
        with pytest.raises(ValueError, match="num_envs is 8, but the pool has 4"):
            learn.PPO(pool, num_envs=8).init(0)
        with pytest.raises(TypeError, match="cannot be traced"):
            jvec.reset(HostEnv.of(pool), 0)
