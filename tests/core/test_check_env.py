"""Each check catches an environment that is broken in its way."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec.testing import EnvCheckError, check_env

from helpers import Counter, Squad, Walk

NOISE = np.random.default_rng(0)


class NoActions(jvec.Env):
    pass


class UsesNumpyRandom(Counter):
    def reset(self, key):
        return jnp.float32(NOISE.random())


class MutatesTheWorld(Walk):
    def step(self, key, world, action):
        world["position"] += action
        return world, 0.0, False


class BranchesInPython(Counter):
    def step(self, key, world, action):
        return world + 1, 1.0 if action else 0.0, False


class ChangesDtype(Counter):
    def step(self, key, world, action):
        return world + 0.5, 1.0, False


class ReusesTheResetKey(Counter):
    def reset(self, key):
        return jax.random.uniform(key) + jax.random.normal(key)


class ReusesAFusedKey(Counter):
    def step(self, key, world, action):
        return world, jvec.random.uniform(key), jvec.random.bernoulli(key)


class DrawsFromASplitKey(Counter):
    def reset(self, key):
        return jvec.random.uniform(jvec.random.split(key)[0]) + jax.random.uniform(key)


class IgnoresTheKey(Counter):
    def reset(self, key):
        return jax.random.uniform(jax.random.key(0))


class MixesWorlds(Counter):
    def reset(self, key):
        x = jax.random.uniform(key)
        return jax.pure_callback(lambda x: x - np.mean(x), x, x, vmap_method="expand_dims")


class LeavesItsSpace(Counter):
    @property
    def observation_space(self):
        return jvec.Discrete(3)  # the final observation is 3


class MisstatesItsShape(Counter):
    @property
    def observation_space(self):
        return jvec.Box(0, 9, (1,), np.int32)


class PaysNan(Counter):
    def step(self, key, world, action):
        return world + 1, jnp.log(1.5 - world), False


class HasNoAgentAxis(Squad):
    def observe(self, world):
        return {"boss": world["t"], "scouts": world["aim"]}


class MisshapesItsMask(Counter):
    def action_mask(self, world):
        return jnp.ones(3, bool)


class HasAFreshStaticField(Counter):
    settings: object = dataclasses.field(default_factory=object, metadata={"pytree_node": False})


class HasAStaticArray(Counter):
    table: object = jvec.parameter(None, static=True)


class Assumes32Bits(Counter):
    def reset(self, key):
        return jnp.zeros(2, jnp.float32)

    def step(self, key, world, action):
        return world + jnp.ones(2), 1.0, False


@pytest.mark.parametrize(
    ("env", "check", "message"),
    [
        (NoActions(), "definition", "must define the action_space property"),
        (UsesNumpyRandom(), "purity", "same key differ.*Draw only from the key"),
        (MutatesTheWorld(), "purity", r"before and after .* \['position'\].*return a new world"),
        (BranchesInPython(), "jit", "Use jnp.where"),
        (ChangesDtype(), "agreement", "world should be int32.*explicit dtype"),
        (ReusesTheResetKey(), "key_reuse", "use each part once"),
        (ReusesAFusedKey(), "key_reuse", "use each part once"),
        (DrawsFromASplitKey(), "key_reuse", "use each part once"),
        (IgnoresTheKey(), "key_reuse", "seed of its own"),
        (MixesWorlds(), "vmap", "keeps worlds apart"),
        (LeavesItsSpace(), "spaces", r"next_obs took the value 3, outside Discrete\(3\)"),
        (MisstatesItsShape(), "spaces", r"obs is int32\[\], but its space is Box"),
        (PaysNan(), "spaces", "NaN or infinite"),
        (HasNoAgentAxis(), "spaces", r"agent axes \(3,\)"),
        (MisshapesItsMask(), "spaces", r"action_mask for Discrete\(2\) is bool\[3\]"),
        (HasAFreshStaticField(), "retracing", "Static fields must equal their copies"),
        (HasAStaticArray(table=np.zeros(2)), "retracing", "table holds an array"),
        (Assumes32Bits(), "x64", "float64.*Name the dtype"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, jvec.Env) else "",
)
@pytest.mark.slow
def test_a_broken_environment_is_caught(env, check, message):
    with pytest.raises(
        EnvCheckError, match=f"(?s){type(env).__name__} failed .*{message}"
    ) as caught:
        check_env(env)
    assert caught.value.check == check


@pytest.mark.parametrize("env", [Counter(), Walk(), Squad()], ids=type)
def test_a_sound_environment_passes(env):
    check_env(env)


def test_checks_can_be_skipped_by_name():
    check_env(Assumes32Bits(), skip=["x64"])
    with pytest.raises(ValueError, match="Did you mean 'key_reuse'"):
        check_env(Counter(), skip=["keyreuse"])


def test_it_plays_only_legal_actions():
    class Strict(Counter):
        def step(self, key, world, action):
            return world + 1, jnp.where(action == 0, jnp.nan, 1.0), False

        def action_mask(self, world):
            return jnp.array([False, True])

    jvec.testing.check_env(Strict())
