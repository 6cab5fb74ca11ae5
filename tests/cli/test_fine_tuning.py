"""Runs that start from another's weights or from data, and are evaluated elsewhere."""

import json

import jax
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec._cli import main

from helpers import assert_same

pytestmark = pytest.mark.slow

SMALL = "--num-envs 4 --rollout-length 8 --total-frames 64 --hidden 8 --eval-seeds 2 --quiet"
TD3 = "--algorithm td3 --buffer-size 512 --warmup-frames 0 --gradient-steps 1 --batch-size 4"
TRAIN = f"train Pendulum-v1 {SMALL} {TD3} --normalize-observations true"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    main([*TRAIN.split(), "--out", str(folder := tmp_path_factory.mktemp("runs") / "first")])
    return folder


def test_a_run_starts_from_the_weights_and_remembers_whose_they_were(first, command, tmp_path):
    tune = f"{TRAIN} --env-options g=13 --out second --keep 9 --init-from {first}"
    command(f"{tune} --stop-at 32")
    command(f"{tune} --resume")
    theirs, ours = learn.open_run(first)[1], learn.open_run("second/checkpoints/000000000")[1]
    assert_same((ours.params, ours.moments), (theirs.params, theirs.moments), 0)
    assert_same(ours.targets, theirs.params, 0)
    assert not any(x.any() for x in jax.tree.leaves((ours.updates, ours.optimiser, ours.buffer)))
    origin = learn.load_config("second")["origin"]
    assert (origin["checkpoint"], origin["env"]) == (
        f"{first}/checkpoints/000000002",
        "Pendulum-v1",
    )

    command("train --config second/options.toml --quiet --out again")
    assert learn.read_metrics("again") == learn.read_metrics("second")
    command(f"{TRAIN} --env-options g=13 --out fresh --seed 1")
    assert len({row["group"] for row in learn.read_runs(["fresh", "second"])}) == 2
    with pytest.raises(SystemExit, match="has init_from None, not"):
        command("train --resume --out fresh --init-from second")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hidden": (9,)}, r"params/actor/\S+ is float32\[8, ?1\], where float32\[9, ?1\]"),
        ({"hidden": (8, 8)}, "it has no params/actor/torso/dense1"),
        ({"layer_norm": False}, "it also holds params/actor/torso/dense0"),
        ({"normalize_observations": False}, "it also holds moments/inputs"),
        ({"activation": "tanh"}, "its activation is 'relu', not 'tanh'"),
        (
            {"env": jvec.make("MountainCarContinuous-v0")},
            r"float32\[3, ?8\], where float32\[2, ?8\]",
        ),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(first, changes, cause):
    learner = learn.open_run(first, weights_only=True)[0].replace(**changes)
    with pytest.raises((ValueError, learn.CheckpointError), match=f"do not fit: .*{cause}"):
        learn.init_from(learner, jax.eval_shape(learner.init, 0), first)


def test_evaluations_can_have_other_parameters(first, command, tmp_path):
    command(f"{TRAIN} --eval-env-options g=11 --out other --stop-at 32")
    command("train --resume --quiet --out other")
    row, plain = learn.read_metrics("other")[-1], learn.read_metrics(first)[-1]
    report = json.loads(command("eval other --seeds 2 --json --greedy --env-options g=11"))
    assert row["eval_greedy_return"] == pytest.approx(report["mean"])
    assert (row["loss"], row["eval_return"] != plain["eval_return"]) == (plain["loss"], True)
    with pytest.raises(SystemExit, match="'g'"):
        command(f"{TRAIN} --eval-env-options gg=11 --out bad")
    with pytest.raises(SystemExit, match="change the observation_space"):
        command("train MemoryChain-v0 --eval-env-options num_bits=2 --out bad")
    assert not (tmp_path / "bad").exists()


def test_collected_episodes_start_a_buffer(first, command, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    said = command(f"collect {first} --episodes 2 --out data.npz --minari own/first-v0")
    report = json.loads(command(f"eval {first} --seeds 2 --json"))
    assert f"2 episodes, 400 frames, mean return {report['mean']:.4g}" in said
    rewards = np.load("data.npz")["rewards"]
    with pytest.raises(SystemExit, match="exists"):
        command(f"collect {first} --out data.npz")

    command(f"{TRAIN} --data data.npz --out offline")
    command(f"sweep Pendulum-v1 {SMALL} {TD3} --seeds 1 --data minari:own/first-v0 --out swept")
    for folder in ("offline", "swept/seed=0"):
        buffer = learn.open_run(folder)[1].buffer
        assert buffer.size == 464
        assert_same(np.sort(buffer.steps.reward[:400]), np.sort(rewards), 0)
    with pytest.raises(SystemExit, match="PPO cannot start from data"):
        command("train Pendulum-v1 --data data.npz")


def test_a_curriculum_takes_options(command):
    train = f"CartPole-v1 {SMALL} --curriculum sfl --curriculum-options"
    command(f"train {train} capacity=4 candidates=8 --out run --stop-at 32")
    command(f"train {train} capacity=4 candidates=8 --out run --resume")
    command("train --config run/options.toml --quiet --out again")
    command(f"sweep {train} candidates=8 --grid curriculum.capacity=4 --seeds 1 --out swept")
    for folder in ("run", "again", "swept/seed=0"):
        learner = learn.open_run(folder, weights_only=True)[0]
        assert learner.curriculum == learn.curricula.Learnability(capacity=4, candidates=8)
    with pytest.raises(SystemExit, match="'capacity'"):
        command(f"train {train} capasity=4")
    with pytest.raises(SystemExit, match="widening needs a threshold"):
        command("train CartPole-v1 --curriculum widening")
