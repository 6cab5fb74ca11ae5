"""Declaring environments, their parameters and their ids."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization

import jvec
from jvec._core.world import registry

from helpers import Counter, CountingPolicy, play


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    entries = dict(registry._entries())
    monkeypatch.setattr(registry, "_entries", lambda: entries)


def test_make_sets_parameters():
    assert jvec.make("CartPole-v1", masscart=2.0) == jvec.envs.CartPole(masscart=2.0)


@pytest.mark.parametrize(
    ("id", "options", "error", "message"),
    [
        ("CartPole-v1", {"gravty": 1}, TypeError, "no parameter 'gravty'. Did you mean 'gravity'"),
        ("CartPole-v1", {"zzz": 1}, TypeError, "Choose from: max_steps, gravity"),
        ("Cartpole-v1", {}, ValueError, "Did you mean 'CartPole-v1'"),
        ("simple_spread", {}, ValueError, "Did you mean 'MPE/simple_spread_v4'"),
        ("CartPole-v1", {"masscart": 0}, ValueError, "CartPole: masscart must be above 0, got 0"),
        ("CartPole-v1", {"masscart": np.array([1, -1])}, ValueError, "masscart must be above 0"),
        ("CartPole-v1", {"gravity": np.nan}, ValueError, "gravity must be a number"),
        ("CartPole-v1", {"gravity": "9.8"}, TypeError, "gravity must be a number"),
        ("CartPole-v1", {"gravity": None}, TypeError, "gravity must be a number"),
        ("CartPole-v1", {"max_steps": 2.5}, TypeError, "max_steps must be an integer"),
        ("CartPole-v1", {"sutton_barto_reward": "no"}, TypeError, "True or False"),
        ("MPE/simple_spread_v4", {"N": 0}, ValueError, "N must be at least 1"),
        ("MPE/simple_spread_v4", {"local_ratio": 2}, ValueError, "local_ratio must be at most 1"),
    ],
)
def test_make_refuses(id, options, error, message):
    with pytest.raises(error, match=message):
        jvec.make(id, **options)


def test_replace_suggests_names():
    with pytest.raises(TypeError, match="Did you mean 'gravity'"):
        jvec.make("CartPole-v1").replace(gravty=1)


@pytest.mark.parametrize(
    "factory", [Counter, "helpers:Counter", lambda **options: Counter(**options)]
)
def test_register(factory):
    jvec.register("Counter-v0", factory, max_steps=7)
    assert "Counter-v0" in jvec.list_envs()
    assert jvec.make("Counter-v0") == Counter(7)
    assert jvec.make("Counter-v0", max_steps=2) == Counter(2)


def test_register_never_replaces():
    with pytest.raises(ValueError, match="already registered"):
        jvec.register("CartPole-v1", Counter)
    assert isinstance(jvec.make("CartPole-v1"), jvec.envs.CartPole)
    with pytest.raises(TypeError, match="the factory must be"):
        jvec.register("Counter-v0", Counter())


def test_a_default_without_an_annotation_is_not_ignored():
    class Short(Counter):
        max_steps = 2

    class Crowd(jvec.envs.SimpleSpread):
        N = 5

    assert play(Short(), 3).obs.tolist() == [0, 1, 0]
    assert play(Crowd(), 1).reward.shape == (1, 5)  # N is still static


def test_max_steps_may_be_derived():
    class Sized(Counter):
        size: int = 1

        @property
        def max_steps(self):
            return 2 * self.size

    assert play(Sized(size=2), 5).obs.tolist() == [0, 1, 2, 3, 0]


def test_positional_arguments_follow_the_order_written():
    class Sized(jvec.Env):
        size: int
        max_steps: int = 9

    assert (Sized(4).size, Sized(4).max_steps) == (4, 9)


def test_a_text_field_must_be_static():
    class Named(Counter):
        mode: str = "easy"

    with pytest.raises(TypeError, match=r"Named: mode must be numeric.*static=True"):
        jvec.reset(Named(), 0)


def test_the_observation_space_is_inferred():
    class Mixed(Counter):
        def observe(self, world):
            return {"a": jnp.zeros(2), "b": world > 0, "c": world.astype(jnp.uint8)}

    assert Mixed().observation_space == {
        "a": jvec.Box(-np.inf, np.inf, (2,)),
        "b": jvec.Box(0, 1, (), bool),
        "c": jvec.Box(0, 255, (), np.uint8),
    }


def test_classes_with_the_same_fields_never_share_a_compiled_program():
    class Other(Counter):
        pass

    assert jax.tree.structure(Other()) != jax.tree.structure(Counter())
    assert jax.tree.structure(CountingPolicy()) != jax.tree.structure(jvec.Policy())


def test_flax_can_save_and_restore_parameters():
    env = jvec.wrappers.ClipReward(jvec.make("CartPole-v1"))
    changed = env.replace(high=3.0, masscart=2.0)
    assert serialization.from_bytes(env, serialization.to_bytes(changed)) == changed
