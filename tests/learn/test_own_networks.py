"""The user's networks, optimisers and schedules."""

import equinox
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jvec
from jvec import learn
from jvec.learn.extend import ALGORITHMS

from helpers import assert_same

SMALL = {"total_frames": 64, "num_envs": 4, "rollout_length": 4, "backend": "xla"}
ENV = jvec.make("CartPole-v1")
PPO = learn.PPO(ENV, **SMALL, epochs=1, minibatches=1, hidden=())


def largest_moves(before, after):
    return jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(a - b).max(), before, after))


@pytest.mark.parametrize(
    "network",
    [
        lambda: nnx.Sequential(nnx.Linear(4, 5, rngs=nnx.Rngs(0)), nnx.tanh),
        lambda: lambda key, obs: equinox.nn.MLP(obs.size, 5, 6, 1, key=key),
    ],
    ids=["an NNX module", "a function that makes an Equinox one"],
)
def test_a_network_is_trained_saved_and_opened(network, tmp_path):
    learner = PPO.replace(network=network())
    state = learn.run(learner, tmp_path, eval_seeds=0)
    assert state.params["actor"]["head"]["part0"]["kernel"].shape == (5, 2)
    assert min(largest_moves(learner.init(0).params, state.params)) > 0
    assert_same(learn.open_run(tmp_path, PPO.replace(network=network()))[1].params, state.params, 0)


class Dropping(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dropout(0.5, deterministic=False)(nn.Dense(3)(obs))


@pytest.mark.parametrize(
    "network",
    [
        Dropping,
        lambda: nn.BatchNorm(use_running_average=False),
        lambda: nnx.Sequential(nnx.Dropout(0.5, rngs=nnx.Rngs(0))),
        lambda: nnx.BatchNorm(4, rngs=nnx.Rngs(0)),
        lambda: equinox.nn.Sequential([equinox.nn.Dropout()]),
    ],
)
def test_dropout_and_other_state_are_refused(network):
    with pytest.raises(ValueError, match="a function of its weights alone"):
        PPO.replace(network=network()).init(0)


def test_an_optimiser_and_its_schedule_set_the_steps(tmp_path):
    rate = optax.piecewise_constant_schedule(0.25, {1: 0})
    learner = PPO.replace(optimizer=optax.sign_sgd, learning_rate=rate)
    states = [learner.init(0)]
    learn.run(learner, tmp_path, eval_seeds=0, callback=lambda state, _: states.append(state))
    assert max(largest_moves(states[0].params, states[1].params)) == pytest.approx(0.25)
    assert max(largest_moves(states[1].params, states[4].params)) == 0

    with pytest.raises(ValueError, match="not part of jvec"):
        learn.open_run(tmp_path)
    assert_same(learn.open_run(tmp_path, weights_only=True)[1].params, states[4].params, 0)


@pytest.mark.parametrize(
    "optimizer", ["muon", optax.adamw, optax.lbfgs(), optax.MultiSteps(optax.sgd(1), 2)]
)
def test_any_optimiser_fits_an_off_policy_learner(optimizer):
    learner = learn.DQN(ENV, **SMALL, hidden=(), optimizer=optimizer, warmup_frames=0)
    before = jax.eval_shape(learner.init, 0)
    after, _ = jax.eval_shape(learner.train, before)
    assert jax.tree.map(np.shape, after.optimiser) == jax.tree.map(np.shape, before.optimiser)


def test_a_rate_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="learning_rate would be ignored"):
        PPO.replace(optimizer=optax.adam(1e-2), learning_rate=0.5).init(0)


def test_an_optimiser_by_name():
    tuned = learn.make("HalfCheetah-v5")
    assert (tuned.optimizer, tuned.learning_rate) == ("muon", 1e-2)
    for other in ("adam", optax.adamw):  # the preset's rate is ten times too high for these
        assert learn.make("HalfCheetah-v5", optimizer=other).learning_rate == 1e-3
    assert PPO.replace(optimizer="adam") == PPO
    with pytest.raises(ValueError, match="Did you mean 'muon'"):
        PPO.replace(optimizer="moun")

    params = {"kernel": jnp.zeros((3, 3))}
    muon = PPO.replace(optimizer="muon", learning_rate=1.0).make_optimiser()
    steps, _ = muon.update(
        {"kernel": jnp.diag(jnp.array([0.1, 0.2, 0.4]))}, muon.init(params), params
    )
    np.testing.assert_allclose(steps["kernel"], -np.eye(3), atol=0.35)  # nearly orthogonal


def test_a_subclass_inherits_a_presets_optimiser_only_with_its_rate(monkeypatch):
    class Same(learn.PPO):
        pass

    class Slower(learn.PPO, kw_only=True):
        learning_rate: float = 3e-4

    monkeypatch.setattr("jvec.learn._registry.ALGORITHMS", dict(ALGORITHMS))
    learn.register("same", Same)
    learn.register("slower", Slower)
    learn.register("adamw", Same, optimizer=optax.adamw)
    made = [learn.make("HalfCheetah-v5", name) for name in ("same", "slower", "adamw")]
    expected = [("muon", 1e-2), (None, 3e-4), (optax.adamw, 1e-3)]
    assert [(x.optimizer, x.learning_rate) for x in made] == expected
