"""Plays an adapted environment, and keeps what its library needs to take the same steps."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

import jvec


@pytest.fixture(autouse=True, scope="module")
def quick_compiles():
    """These programs take far longer to optimise than to run. Import this to use it."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


class Played(NamedTuple):
    """Every leaf is `[steps * worlds, ...]`."""

    key: Any
    before: Any  # the library's own state
    mask: Any
    global_state: Any
    step: jvec.Step


class Witness(jvec.Wrapper):
    """Adds the key and the world of each step to its info."""

    def inner(self, world):
        return self.env, world["now"]

    def reset(self, key):
        start = super().reset(key)
        return {"now": start, "before": start, "key": jax.random.key_data(key)}

    def step(self, key, world, action):
        now, reward, terminated = super().step(key, world, action)
        world = {"now": now, "before": world["now"], "key": jax.random.key_data(key)}
        return world, reward, terminated

    def info(self, world):
        before = world["before"]
        seen = self.env.action_mask(before), self.env.global_state(before)
        return super().info(world), (world["key"], before.state, *seen)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _play(env, steps, worlds, policy):
    env = Witness(env)
    state = jvec.reset(env, 0, worlds)
    return jvec.rollout(env, policy or jvec.random_policy(env), state, steps)[1]


def played(env, steps, worlds, policy=None):
    """By default under random actions."""
    step = _play(env, steps, worlds, policy)
    step = jax.tree.map(lambda x: np.asarray(x).reshape(steps * worlds, *x.shape[2:]), step)
    info, witnessed = step.info
    return Played(*witnessed, step.replace(info=info))


def for_each(function, *arguments):
    return jax.device_get(jax.jit(jax.vmap(function))(*arguments))


def count_distinct(rows):
    return len(np.unique(rows.reshape(len(rows), -1), axis=0))
