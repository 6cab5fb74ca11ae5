"""The opponents of `Versus`, which a game knows by their ids, however their pool changes."""

import functools
import re
import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Env, Policy
from jvec.extend import as_arrays, check_action, is_key, is_traced, seat_view
from jvec.typing import Action, Memory, World

_LEAST_ID = 2**30  # above any place in a pool, which is what older checkpoints hold instead


class Opponents(NamedTuple):
    """Policies that differ only in their weights."""

    policies: tuple[Policy, ...]
    ids: Array

    def choose(self, id: Array, *turn: Any) -> tuple[Action, Memory]:
        """The choice of the opponent with this id, from the arguments of `choice`."""
        # The whole pool chooses: gathering weights for each world would cost more.
        stack = jax.tree.map(lambda *weights: jnp.stack(weights), *self.policies)
        choices = jax.vmap(lambda x: choice(x, *turn), axis_size=len(self.policies))(stack)
        return jax.tree.map(lambda x: x[self.matches(id).argmax()], choices)

    def matches(self, id: Array) -> Array:
        return (self.ids == id) | (np.arange(len(self.policies)) == id)


def choice(
    policy: Policy, env: Env, key: Array, world: World, seat: Array, memory: Memory
) -> tuple[Action, Memory]:
    obs = seat_view(env, as_arrays(env.observe(world)), seat)
    action, memory, _ = policy.act(key, policy.perceive(env, world, obs), memory)
    return check_action(env, action, name="the opponent's action"), as_arrays(memory)


def identify(policies: tuple[Policy, ...], env: Env, memory: Memory) -> Array:
    """An int32 hash of each one's program and weights, which is the same in every process."""
    program = _hash_program(_first_choice.trace(policies[0], env, memory).jaxpr)
    xp: Any = jnp if is_traced(policies) else np
    ids = []
    for policy in policies:
        leaves = [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(policy)]
        numbers = xp.concatenate([xp.asarray(x, np.float32).ravel() for x in [0, *leaves]])
        words = numbers.view(np.uint32)
        places = np.arange(1, 2 * len(words), 2, dtype=np.uint32) * np.uint32(0x9E3779B1)
        ids.append(((words ^ words >> 15) * places).sum(dtype=np.uint32) ^ np.uint32(program))
    return (xp.stack(ids) % _LEAST_ID + _LEAST_ID).astype(np.int32)


@jax.jit
def _first_choice(policy: Policy, env: Env, memory: Memory) -> Any:
    key = jax.random.key(0)
    return choice(policy, env, key, as_arrays(env.reset(key)), jnp.int32(0), as_arrays(memory))


@functools.lru_cache(16)
def _hash_program(program: Any) -> int:
    return zlib.crc32(re.sub("0x[0-9a-f]+", "", str(program)).encode())  # without addresses
