"""An algorithm of the user's, in runs and commands; and weights without their worlds."""

import json
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest
from flax import struct

import jvec
from jvec import learn
from jvec._cli import main
from jvec.learn import _own_code
from jvec.learn._registry import ALGORITHMS

from helpers import assert_same

EXAMPLE = Path(__file__).parents[2] / "examples/single_file_ppo.py"


@pytest.fixture(autouse=True)
def _register_nothing_for_good(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(_own_code, "_ALLOWED", set())
    before = set(ALGORITHMS)
    yield
    for name in set(ALGORITHMS) - before:
        del ALGORITHMS[name]
    sys.modules.pop(EXAMPLE.stem, None)


def test_the_example_gets_every_command(capsys):
    def command(words, own=("--import", str(EXAMPLE))):
        main([*words.split(), *own])
        return capsys.readouterr().out

    small = "--total-frames 64 --num-envs 4 --rollout-length 4 --reward-scale 0.5 --eval-seeds 4"
    command(f"train CartPole-v1 --algorithm my-ppo {small} --out whole")
    stopped = command(f"train CartPole-v1 --algorithm my-ppo {small} --out run --stop-at 32")
    assert stopped.endswith(f"jvec train --resume --out run --import {EXAMPLE}\n")
    command("train --resume --out run")
    assert learn.read_metrics("run") == learn.read_metrics("whole")
    assert learn.open_run("run")[0].reward_scale == 0.5
    report = json.loads(command("eval run --seeds 4 --json"))
    assert report["mean"] == learn.read_metrics("run")[-1]["eval_return"]
    command("render run --length 2")
    assert Path("run/policy.gif").stat().st_size

    del ALGORITHMS["my-ppo"]
    _own_code._ALLOWED.clear()
    assert "curves.png" in command("plot run --metric loss", ())
    with pytest.raises(SystemExit, match=r"uses MyPPO.* add --import single_file_ppo, or"):
        command("eval run", ())
    with pytest.raises(SystemExit, match="--import nowhere failed: No module named"):
        command("eval run --import nowhere", ())


class Tally(NamedTuple):
    params: jax.Array
    updates: jax.Array


class Counting(struct.PyTreeNode):
    """The least that the protocol asks for. `spoil` changes what `update` returns."""

    env: jvec.Env
    total_frames: int = struct.field(pytree_node=False, default=4)
    spoil: object = struct.field(pytree_node=False, default=lambda *result: result)
    frames_per_update = 1

    def init(self, key):
        return Tally(0.0, 0)

    def update(self, state, *, devices=None):
        return self.spoil(Tally(state.params + 2, state.updates + 1), {"a": {"b": state.params}})

    def policy(self, state, *, greedy=True):
        return jvec.random_policy(self.env)


def counting(**options):
    learn.register("counting", Counting)
    return learn.make("CartPole-v1", "counting", **options)


def test_the_least_algorithm_runs_is_interrupted_and_opens(monkeypatch):
    def interrupt(row):
        if '"update": 3' in (text := dumps(row)):
            signal.raise_signal(signal.SIGINT)  # its earlier state has been donated by now
        return text

    dumps = json.dumps
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(json, "dumps", lambda x, **how: dumps(x, **how) if how else interrupt(x))
        learn.run(counting(), "run", eval_seeds=0)
    algorithm, state = learn.open_run("run")
    assert state == (6, 3)
    assert learn.run(algorithm, "run", resume=True) == (8, 4)
    assert [row["a/b"] for row in learn.read_metrics("run")] == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state, _: state, "must return the new state and a dict"),
        (
            lambda state, _: (state._replace(params=jnp.ones(2)), {}),
            r"params should be float32\[\]",
        ),
        (lambda state, _: (state._replace(updates=0), {}), "updates must count from 0"),
        (lambda state, _: (state, {"losses": jnp.ones(2)}), "'losses' must be a scalar"),
        (lambda state, _: (state, {"frames": 0}), "counts 'frames' itself"),
    ],
)
def test_a_broken_contract_is_named_before_anything_is_written(spoil, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learn.run(counting(spoil=spoil), "run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: learn.register("ppo", Counting), "already registered"),
        (lambda: learn.register("mine", jvec.Env), "it has no env, total_frames"),
        (lambda: learn.register("mine", Counting, spoilt=1), "Did you mean 'spoil'"),
        (lambda: learn.run("CartPole-v1", "run"), r"must be a learn\.Algorithm"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_weights_open_after_a_worlds_field_is_renamed():
    def learner_with(name):
        class Line(jvec.Env):
            part = name
            max_steps: int | None = 3
            action_space = property(lambda self: jvec.Discrete(2))

            def reset(self, key):
                return {self.part: jvec.random.normal(key, (1,))}

            def step(self, key, world, action):
                return {self.part: world[self.part] + action}, world[self.part][0] * action, False

            def observe(self, world):
                return world[self.part]

        return learn.PPO(Line(), total_frames=16, num_envs=4, rollout_length=4, hidden=())

    old, new = learner_with("x"), learner_with("position")
    trained = learn.run(old, "run", eval_seeds=0)
    with pytest.raises(learn.CheckpointError, match=r"no worlds/world/position.* weights_only"):
        learn.open_run("run", new)
    state = learn.open_run("run", new, weights_only=True)[1]
    assert_same((state.params, state.moments), (trained.params, trained.moments), 0)
    assert_same(new.evaluate(state, range(9)).returns, old.evaluate(trained, range(9)).returns, 0)
    with pytest.raises(ValueError, match="opened with weights_only"):
        new.update(state)
    with pytest.raises(ValueError, match="activation is 'tanh', not 'relu'"):
        learn.open_run("run", new.replace(activation="relu"), weights_only=True)
    part = learn.load("run/checkpoints/000000001", {"params": state.params}, partial=True)
    assert_same(part["params"], trained.params, 0)
