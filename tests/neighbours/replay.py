"""Plays an adapted environment, and keeps what its library needs to take the same steps."""

from typing import Any, NamedTuple

import jax
import numpy as np

import jvec

from helpers import play

# These programs take far longer to optimise than to run.
_QUICK_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_llvm_disable_expensive_passes": True,
}


def run_once(function, *arguments):
    return jax.device_get(jax.jit(function, compiler_options=_QUICK_COMPILE)(*arguments))


def play_once(env, *arguments, **options):
    return run_once(lambda env: play(env, *arguments, **options), env)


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


def played(env, steps, worlds):
    """Under random actions."""
    step = play_once(Witness(env), steps, worlds)
    step = jax.tree.map(lambda x: x.reshape(steps * worlds, *x.shape[2:]), step)
    info, witnessed = step.info
    return Played(*witnessed, step.replace(info=info))


def for_each(function, *arguments):
    return run_once(jax.vmap(function), *arguments)


def count_distinct(rows):
    return len(np.unique(rows.reshape(len(rows), -1), axis=0))
