"""Exported policies, in onnxruntime and in JAX."""

import json
import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest

import jvec
from jvec import learn
from jvec.interop.host import HostEnv

PLAY = """
import json, sys
import gymnasium, onnxruntime

policy, env, returns = onnxruntime.InferenceSession(sys.argv[1]), gymnasium.make("Pendulum-v1"), []
for seed in range(3):
    obs, total, is_over = env.reset(seed=seed)[0], 0, False
    while not is_over:
        obs, reward, _, is_over, _ = env.step(policy.run(["action"], {"obs": obs[None]})[0][0])
        total += float(reward)
    returns.append(total)
assert not {"jax", "jvec"} & set(sys.modules)
print(json.dumps(returns))
"""


def disturbed(learner):
    """A state whose every weight and statistic matters."""
    state, rng = learner.init(0), np.random.default_rng(0)
    params = jax.tree.map(lambda x: x + rng.normal(0, 0.3, x.shape).astype("f"), state.params)
    moments = jax.tree.map(lambda x: x + rng.uniform(0, 0.5, x.shape).astype("f"), state.moments)
    return state.replace(params=params, moments=moments)


def test_gymnasium_is_played_in_a_process_without_jax(tmp_path):
    learner = learn.make("Pendulum-v1", hidden=(8,), num_envs=2, minibatches=1)
    learn.export(learner, state := disturbed(learner), tmp_path / "policy.onnx")
    returns = subprocess.check_output([sys.executable, "-c", PLAY, tmp_path / "policy.onnx"])
    expected = HostEnv.make("Pendulum-v1").evaluate(learner.policy(state), range(3)).returns
    np.testing.assert_allclose(json.loads(returns), expected, rtol=1e-3)


def by_name(tree):
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(at, simple=True, separator="."): np.asarray(x) for at, x in leaves}


@pytest.mark.parametrize(
    ("id", "options", "inputs"),
    [
        ("Pendulum-v1", {"algorithm": "sac", "activation": "swish"}, ["obs"]),
        ("Taxi-v4", {"algorithm": "pqn", "recurrent": "gru"}, ["action_mask", "obs", "memory"]),
        (
            "MiniGrid/Empty-v0",
            {"recurrent": "lstm"},
            ["obs.direction", "obs.image", "memory.0", "memory.1"],
        ),
        ("MPE/simple_speaker_listener_v4", {}, ["obs.listener", "obs.speaker"]),
    ],
)
def test_both_forms_act_as_the_policy_does(id, options, inputs, tmp_path):
    learner = learn.make(id, hidden=(8,), num_envs=4, backend="xla", **options)
    state, env = disturbed(learner), learner.acting_env
    learn.export(learner, state, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert [x.name for x in session.get_inputs()] == inputs

    def draw(like):
        return np.random.default_rng(0).normal(size=(9, *like.shape)).astype("f")

    obs = jvec.observe(env, jvec.reset(env, 0, 9))
    memory, policy = jax.tree.map(draw, learner.initial_memory), learner.policy(state)
    action, after, _ = jax.jit(jax.vmap(policy.act, (None, 0, 0)))(jax.random.key(0), obs, memory)
    feed = by_name(({"obs": obs} if env is learner.env else obs) | {"memory": memory})
    expected, in_jax = (
        by_name({"action": action, "next_memory": after}),
        learn.export(learner, state),
    )
    for size in (9, 1):
        part = {name: x[:size] for name, x in feed.items()}
        in_onnx = dict(zip(expected, session.run(list(expected), part), strict=True))
        for results in (in_onnx, in_jax.call(**part)):
            for name, wanted in expected.items():
                np.testing.assert_allclose(results[name], wanted[:size], atol=1e-4)


def test_a_wrapper_that_is_not_in_the_file_is_warned_of():
    learner = learn.PPO(
        jvec.wrappers.FrameStack(jvec.make("CartPole-v1"), 2), hidden=(), num_envs=4
    )
    with pytest.warns(UserWarning, match="what FrameStack does .* is not in the file"):
        learn.export(learner, learner.init(0))
