"""Runs that differ in a schedule, a function or a model's file are told apart."""

import argparse
import functools
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import pytest
from flax import nnx

import jvec
from jvec import learn
from jvec.learn._runs import folder as folders
from jvec.learn._runs import opening
from jvec.learn._runs.results import Run

from helpers import Counter

LOG = logging.getLogger("descriptions")


class Scale:
    def __init__(self, factor):
        self.factor, self.made_at = factor, id(self)

    def __call__(self, reward):
        return self.apply(reward)

    def apply(self, reward):
        LOG.debug("tracing")
        return self.factor * reward


def times(reward, factor=1, key=None):
    return reward * factor


def paying(pay):
    class Paying(Counter):
        def step(self, key, world, action):
            return world + 1, pay, False

    return Paying()


def shaped(function):
    return learn.PPO(jvec.wrappers.TransformReward(Counter(), function))


def scheduled(schedule):
    return learn.PPO(Counter(), learning_rate=schedule)


def optimised(optimizer):
    return learn.PPO(Counter(), optimizer=optimizer)


def with_arguments(**arguments):
    args = argparse.Namespace(**arguments)
    return shaped(lambda reward: args.factor * reward + arguments["factor"])


# Each makes a learner from 2 or from 3, and has the option that then differs.
MAKERS = {
    "optimizer.cosine_decay_schedule.decay_steps": lambda n: scheduled(
        optax.cosine_decay_schedule(1e-3, n)
    ),
    "optimizer.piecewise_constant_schedule.boundaries_and_scales.2": lambda n: scheduled(
        optax.piecewise_constant_schedule(1e-3, {n: 0.1})
    ),
    "optimizer.polynomial_schedule.end_value": lambda n: scheduled(
        optax.warmup_cosine_decay_schedule(0, n, 10, 100)
    ),
    "optimizer.scale.step_size": lambda n: optimised(optax.adam(n)),
    "optimizer.code": lambda n: optimised(optax.adam(1) if n == 2 else optax.sgd(1)),
    "optimizer.weight_decay": lambda n: optimised(functools.partial(optax.adamw, weight_decay=n)),
    "optimizer.inject_hyperparams.numeric_hps.learning_rate": lambda n: optimised(
        optax.inject_hyperparams(optax.sgd)(learning_rate=n)
    ),
    "env.function.n": lambda n: shaped(lambda reward: n * reward),
    "env.function.default": lambda n: shaped(lambda reward, default=n: default * reward),
    "env.function.factor": lambda n: shaped(functools.partial(times, factor=n)),
    "env.function.factor ": lambda n: shaped(Scale(n)),
    "env.function.factor  ": lambda n: shaped(Scale(n).apply),
    "env.function.n ": lambda n: shaped(jax.jit(lambda reward: n * reward)),
    "env.function.table": lambda n: shaped(lambda r, table=jnp.arange(20) * n: table[1] * r),  # noqa: B008
    "env.function.key": lambda n: shaped(functools.partial(times, key=jax.random.key(n))),
    "env.function": lambda n: shaped((lambda r: 2 * r) if n == 2 else (lambda r: 3 * r)),
    "env.function ": lambda n: shaped(jnp.tanh if n == 2 else jnp.sign),
    "env.function.args.factor": lambda n: with_arguments(factor=n),
    "env.pay": lambda n: learn.PPO(paying(n)),
    "network.shapes": lambda n: learn.PPO(Counter(), network=nnx.Linear(1, n, rngs=nnx.Rngs(n))),
}


def stored(learner):
    return json.loads(json.dumps(folders.make_config(learner, {"seed": 0}), allow_nan=False))


def options(learner):
    return Run(folder=Path(), rows=[], config=stored(learner)).options


@pytest.mark.parametrize("name", MAKERS)
def test_learners_that_differ_in_code_are_neither_pooled_nor_resumed_as_each_other(name):
    first, again, other = map(MAKERS[name], (2, 2, 3))
    assert options(first) == options(again)
    assert options(first)[name.strip()] != options(other).get(name.strip())
    opening.check_learner("run", stored(first), again)
    with pytest.raises(ValueError, match=name.strip()):
        opening.check_learner("run", stored(first), other)


def test_what_a_function_does_not_read_does_not_count():
    first, second = (with_arguments(factor=2, seed=n, resume=bool(n)) for n in (0, 1))
    assert options(first) == options(second)
    assert options(shaped(lambda x: x in {"a", "b"})) == options(shaped(lambda y: y in {"b", "a"}))


@pytest.mark.slow
def test_descriptions_are_the_same_in_another_process():
    script = "from test_descriptions import *\n"
    script += "print(json.dumps([stored(make(2)) for make in MAKERS.values()]))"
    path = os.pathsep.join(str(x) for x in Path(__file__).parents[:3])
    changes = {"PYTHONPATH": path, "PYTHONHASHSEED": "1"}
    text = subprocess.check_output([sys.executable, "-c", script], env=os.environ | changes)
    assert json.loads(text) == [stored(make(2)) for make in MAKERS.values()]


def test_runs_that_only_named_their_code_resume():
    learner = scheduled(optax.linear_schedule(1, 0, 10)).replace(env=shaped(lambda r: r).env)
    config = stored(learner)
    entry = config["learner"]["options"]
    entry["optimizer"] = [{"code": "init_fn"}, {"code": "update_fn"}]
    entry["env"]["options"]["function"] = {"code": "<lambda>"}
    assert opening.check_learner("run", config, learner) is learner


def test_under_another_version_of_optax_the_values_are_still_compared():
    config = stored(optimised(optax.adam(2)))
    entry = config["learner"]["options"]["optimizer"]
    entry["versions"] = "optax 0.1"
    entry["captures"] |= {"code": "renamed", "scale.dropped": "1"}
    opening.check_learner("run", config, optimised(optax.adam(2)))
    with pytest.raises(ValueError, match=r"optimizer\.scale\.step_size is '-2', not '-3'"):
        opening.check_learner("run", config, optimised(optax.adam(3)))


def test_an_edited_model_is_noticed(tmp_path):
    import gymnasium

    text = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml").read_text()
    (file := tmp_path / "mine.xml").write_text(text)

    def make():
        env = jvec.make("Hopper-v5", xml_file=str(file))
        return learn.PPO(jvec.wrappers.ClipReward(env, -1.0, 1.0))

    config, before = stored(make()), options(make())
    opening.build_learner("run", config)
    file.write_text(text.replace('gear="200.0"', 'gear="20.0"'))
    assert options(make()) != before
    message = r"in the run in run, the fingerprint of env\.env's file is"
    with pytest.raises(ValueError, match=message):
        opening.check_learner("run", config, make())
    with pytest.raises(ValueError, match=message):
        opening.build_learner("run", config)
    with pytest.warns(UserWarning, match=message):
        opening.build_learner("run", config, to_train=False)

    del config["learner"]["options"]["env"]["options"]["env"]["fingerprint"]  # an older run
    opening.check_learner("run", config, opening.build_learner("run", config))
