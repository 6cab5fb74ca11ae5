"""Exported policies, in onnxruntime and in JAX."""

import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from export_checks import Rover, assert_plays_the_bare_environment, disturbed, tiny, turn

import jvec
from jvec import learn, wrappers
from jvec.interop.host import HostEnv

DTYPES = {"float": np.float32, "double": np.float64, "int32": np.int32, "bool": bool}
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


def load(path):
    """A function like `jax.export`'s `call`, and zeros for its inputs."""
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    zeros = {
        x.name: np.zeros((1, *x.shape[1:]), DTYPES[x.type[len("tensor(") : -1]])
        for x in session.get_inputs()
    }
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True)), zeros


def test_gymnasium_is_played_without_jax_and_the_export_leaves_no_trace(tmp_path, capfd):
    env = wrappers.RescaleAction(jvec.make("Pendulum-v1"))
    learner, functions = tiny(env, learn.SAC, activation="swish"), dict(vars(jnp))
    learn.export(learner, state := disturbed(learner), tmp_path / "policy.onnx")
    assert capfd.readouterr() == ("", "")
    assert "jax2onnx" not in sys.modules
    assert vars(jnp) == functions
    assert jnp.cumsum(jnp.ones((1, 2)), 1).tolist() == [[1, 2]]

    def bare_policy(key, obs):
        return 2 * learner.policy(state).act(key, obs, None)[0]

    returns = subprocess.check_output([sys.executable, "-c", PLAY, tmp_path / "policy.onnx"])
    expected = HostEnv.make("Pendulum-v1").evaluate(bare_policy, range(3)).returns
    np.testing.assert_allclose(json.loads(returns), expected, rtol=1e-3)


class Party(Rover):
    """Unlike groups, with an image, a choice, a mask and a box among their spaces."""

    @property
    def action_space(self):
        return {"driver": super().action_space, "riders": jvec.Discrete(3, (2,))}

    @property
    def observation_space(self):
        driver = {"gear": jvec.Discrete(4), "image": jvec.Box(0, 1, (4, 4, 2))}
        return {"driver": driver, "riders": jvec.Box(-1, 1, (2, 2))}

    def step(self, key, world, action):
        return world, {"driver": 0.0, "riders": jnp.zeros(2)}, False

    def observe(self, world):
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self.observation_space)

    def action_mask(self, world):
        return {"driver": None, "riders": jnp.ones((2, 3), bool)}


@pytest.mark.parametrize(
    ("make_learner", "greedy", "inputs"),
    [
        (
            lambda: tiny(Party(), recurrent="lstm"),
            False,
            "action_mask.riders noise.driver noise.riders obs.driver.gear obs.driver.image "
            "obs.riders memory.driver.0 memory.driver.1 memory.riders.0 memory.riders.1",
        ),
        (
            lambda: tiny(jvec.make("Taxi-v4"), learn.PQN, recurrent="gru"),
            True,
            "action_mask obs memory",
        ),
    ],
    ids=["groups", "taxi"],
)
def test_both_forms_act_as_the_policy_does(make_learner, greedy, inputs, tmp_path):
    learner, rng = make_learner(), np.random.default_rng(0)
    learn.export(learner, state := disturbed(learner), tmp_path / "policy.onnx", greedy=greedy)
    call, zeros = load(tmp_path / "policy.onnx")
    assert list(zeros) == inputs.split()

    def draw(like):
        sample = rng.normal if like.dtype.kind == "f" else rng.integers
        return sample(0, 2, (9, *like.shape[1:])).astype(like.dtype)

    given = jax.tree.map(draw, zeros)
    expected = learn.export(learner, state, greedy=greedy).call(**given)
    if greedy:
        obs = {name: given[name] for name in ("obs", "action_mask")}
        act = jax.jit(jax.vmap(learner.policy(state).act, (None, 0, 0)))
        action, memory, _ = act(jax.random.key(0), obs, given["memory"])
        np.testing.assert_array_equal(expected["action"], action)
        np.testing.assert_allclose(expected["next_memory"], memory, atol=1e-4)
    for size in (9, 1):
        results = call(**{name: x[:size] for name, x in given.items()})
        assert results.keys() == expected.keys()
        for name, wanted in expected.items():
            np.testing.assert_allclose(results[name], wanted[:size], atol=1e-4, strict=True)


def test_wrappers_with_memory_and_a_users_loop_convert_with_x64(x64, tmp_path):
    class Wide(Rover):
        @property
        def observation_space(self):
            return jvec.Box(-1, 1, (2,), np.float64)

        def observe(self, world):
            return super().observe(world).astype(float)

    def look(obs):
        quarter, _ = jax.lax.scan(lambda x, _: (x / 2, None), obs, length=2)
        return {"quarter": quarter, "is_positive": obs > 0}

    env = wrappers.FrameStack(wrappers.TransformObservation(Wide(), look), 3)
    env = turn(wrappers.FlattenObservation(wrappers.ActionRepeat(wrappers.RescaleAction(env), 2)))
    learn.export(learner := tiny(env), state := disturbed(learner), tmp_path / "policy.onnx")
    call, zeros = load(tmp_path / "policy.onnx")
    assert zeros["obs"].dtype == np.float64
    assert_plays_the_bare_environment(call, zeros, learner, state)


def test_what_onnx_lacks_is_refused_with_the_cause(tmp_path):
    def on_host(obs):
        return jax.pure_callback(np.tanh, obs, obs, vmap_method="expand_dims")

    learner = tiny(wrappers.TransformObservation(Rover(), on_host))
    with pytest.raises(ValueError, match="ONNX has no counterpart of JAX's pure_callback"):
        learn.export(learner, disturbed(learner), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
