"""Every format version that was ever written still opens, and means what it meant.

`tests/cli/test_train_and_eval.py` also plays and resumes the CartPole run.
"""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.learn._own_code import NeedsCode
from jvec.learn._runs import config, rebuilding
from jvec.learn._storage import manifest


@pytest.fixture(params=range(1, manifest.VERSION + 1))
def folder(request):
    return Path(__file__).parent / f"fixtures/version{request.param}"


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def total(params):
    return sum(np.abs(np.asarray(x, float)).sum() for x in jax.tree.leaves(params))


# The versions of a run are neighbours, so that they share what is compiled.
RUNS = sorted(Path(__file__).parent.glob("fixtures/*/*/checkpoints"), key=lambda x: x.parts[::-1])
each_run = pytest.mark.parametrize("run", RUNS, ids=lambda x: "-".join(x.parts[-3:-1]))


@each_run
def test_an_old_run_has_its_weights_and_acts_as_it_did(run):
    folder, name = run.parents[1], run.parent.name
    learner, state = learn.open_run(folder / name)
    if stored := json.loads((folder / "expected.json").read_text())["sums"].get(name):
        assert total(state.params) == pytest.approx(stored, rel=1e-12)
    env, policy = learner.acting_env, learner.policy(state)
    worlds = jvec.reset(env, 0, 4, memory=learner.initial_memory)
    actions = jax.tree.leaves(jvec.rollout(env, policy, worlds, 6)[1].action)
    expected = json.loads((folder / "actions.json").read_text())[name]
    for got, stored in zip(actions, expected, strict=True):
        np.testing.assert_allclose(got, stored, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [x for x in RUNS if x.parent.name not in ("dqn", "sac", "td3")],  # these are still warming up
    ids=lambda x: "-".join(x.parts[-3:-1]),
)
def test_an_old_run_resumes(run, tmp_path):
    folder = shutil.copytree(run.parent, tmp_path / "run")
    learner, before = learn.open_run(folder)
    updates = int(before.updates) + 1
    frames = updates * learner.frames_per_update
    learn.run(learner, folder, resume=True, stop_at=frames, eval_seeds=0, progress=False)
    reopened, after = learn.open_run(folder)
    assert (reopened, after.updates) == (learner, updates)
    has_gradient = learn.read_metrics(folder)[-1]["gradient_norm"] > 0  # "pqn" meets no reward
    assert (total(after.params) != total(before.params)) == has_gradient
    assert total(after.params) == pytest.approx(total(before.params), rel=0.1)  # it went on


def test_an_old_run_on_stacked_frames_resumes_with_its_own_network(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "fixtures/version1/stack", tmp_path / "run")
    stored, before = learn.open_run(run)
    as_written_then = stored.replace(frames_as_depth=True)
    after = learn.run(as_written_then, run, resume=True, stop_at=1, progress=False)
    assert jax.tree.map(np.shape, after.params) == jax.tree.map(np.shape, before.params)
    assert learn.open_run(run)[0] == stored


def test_a_space_that_an_old_run_only_named_still_fits():
    env = jvec.wrappers.TransformAction(jvec.make("Pendulum-v1"), abs, jvec.Box(0, 1, (1,)))
    stored = through_json(env)
    del stored["options"]["space"]["settings"]
    assert list(config.differences(stored, through_json(env))) == []


def test_old_worlds_go_on_as_they_did(folder, expected):
    env = jvec.make("Pendulum-v1")
    state = learn.load(folder / "worlds", jax.eval_shape(lambda: jvec.reset(env, 0, 2)))
    _, traj = jvec.rollout(env, jvec.random_policy(env), state, 2)
    np.testing.assert_allclose(traj.reward, expected["rewards"], rtol=1e-5)
    assert learn.load_config(folder / "worlds") == {"steps": 3}


def through_json(value):
    return json.loads(json.dumps(config.describe(value), allow_nan=False))


@pytest.mark.parametrize("id", jvec.list_envs())
def test_every_built_in_can_be_rebuilt(id):
    learner = learn.PPO(jvec.make(id))
    stored = json.loads(json.dumps(config.describe_algorithm(learner), allow_nan=False))
    assert rebuilding.build_algorithm(stored) == learner
    assert config.env_label(stored) == id


def test_wrappers_are_rebuilt_and_functions_are_not():
    env = jvec.make("Pendulum-v1", max_steps=None)
    stacked = jvec.wrappers.FrameStack(jvec.wrappers.ClipReward(env, -np.inf, 0.0), 3)
    assert rebuilding.build(through_json(stacked)) == stacked
    with pytest.raises(NeedsCode, match="lambda"):
        rebuilding.build(through_json(jvec.wrappers.TransformReward(env, lambda reward: reward)))


def test_an_old_run_keeps_its_levels_and_the_options_that_plr_then_stood_for():
    learner, state = learn.open_run(Path(__file__).parent / "fixtures/version2/plr")
    assert learner.curriculum == learn.curricula.LevelReplay(temperature=0.3, score="value_loss")
    assert np.isfinite(state.curriculum.scores).any()
