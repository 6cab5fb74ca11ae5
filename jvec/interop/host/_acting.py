"""The policy's side of a step. The core plays it, on an environment that stands in for the real."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jvec import Box, Env, Policy, State
from jvec.extend import (
    Space,
    act,
    advance,
    as_arrays,
    is_traced,
    neutral,
    restart_if,
    select,
    start,
)
from jvec.interop.host._chunk import Columns
from jvec.typing import Action, Memory, Obs, PyTree, Reward, World


class HostSimulator(Env):
    """Its world is an observation and the action for the simulator. It pays 0, or else NaN."""

    action_leaves: tuple[Space, ...] = struct.field(pytree_node=False)
    action_structure: Any = struct.field(pytree_node=False)
    are_choices: tuple[bool, ...] = struct.field(pytree_node=False)  # in Gymnasium's space

    @property
    def action_space(self) -> Any:
        return self.action_structure.unflatten(self.action_leaves)

    def reset(self, key: Array) -> World:
        return None, [neutral(space) for space in self.action_leaves]

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        usable, is_valid = jax.tree.leaves(action), jnp.ones((), bool)
        for i, space in enumerate(self.action_leaves):
            if self.are_choices[i] and isinstance(space, Box):  # the core does not see these
                in_range = (usable[i] >= space.low) & (usable[i] <= space.high)
                usable[i] = jnp.where(in_range, usable[i], neutral(space))
                is_valid &= in_range.all()
        return (world[0], usable), jnp.where(is_valid, 0.0, np.nan), False

    def observe(self, world: World) -> Obs:
        return world[0]


class Decision(NamedTuple):
    """For every world."""

    action: Action  # as the policy gave it
    usable: list[Array]  # its leaves, with neutral values in place of invalid ones
    penalty: Array  # to add to the reward: NaN for an invalid action, else 0
    extras: PyTree
    next_streams: Array  # those of the world's next episode


class Actor:
    """Runs a policy for all of a pool's worlds, and holds its memory."""

    def __init__(
        self, env: HostSimulator, obs_space: Any, columns: Columns, memory: Memory
    ) -> None:
        self.columns, self._obs_structure = columns, jax.tree.structure(obs_space)
        self._env, self._initial = env, as_arrays(memory)
        self._memory = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (len(columns.reward), *leaf.shape)), self._initial
        )

    def observe(self) -> Any:
        """A copy, since JAX may keep the buffers that it is given."""
        return jax.tree.unflatten(self._obs_structure, [leaf.copy() for leaf in self.columns.obs])

    def streams_of(self, keys: Array) -> np.ndarray:
        """The words from which each world's keys are made: uint32 `[world, 2]`."""
        streams = _streams_of(self._env, keys)
        _refuse_traced(streams)
        return np.asarray(streams)

    def use(self, policy: Policy) -> None:
        """Flatten the policy and send it to the device once, rather than on every step."""
        _refuse_traced(policy)
        leaves, self._structure = jax.tree.flatten((self._env, policy, self._initial))
        self._constants = jax.device_put(leaves)

    def act(self, streams: np.ndarray, obs: Obs, t: np.ndarray) -> Decision:
        """Write the actions of the worlds where `t` is not negative. Others keep their memory."""
        memory, decision = _decide(self._structure, self._constants, self._memory, streams, obs, t)
        _refuse_traced((memory, decision))
        acting = t >= 0
        for column, leaf in zip(self.columns.action, decision.usable, strict=True):
            column[acting] = np.asarray(leaf)[acting]
        self._memory = memory
        return decision


def simulator_seeds(keys: Array) -> list[int]:
    """A seed that fits any engine's int32. That of `jax.random.key(s)` is `s`."""
    return (np.asarray(jax.random.key_data(keys))[:, -1] & 0x7FFF_FFFF).tolist()


def _refuse_traced(tree: PyTree) -> None:
    if is_traced(tree):
        raise TypeError("a pool is impure, so it cannot be used under jit, vmap, scan or grad")


def _words(state: State) -> Array:
    return jnp.stack(jax.tree.leaves(state.streams))


@jax.jit
def _streams_of(env: HostSimulator, keys: Array) -> Array:
    return jax.vmap(lambda key: _words(start(env, key, None)))(keys)


@functools.partial(jax.jit, static_argnums=0)
def _decide(
    structure: Any, constants: list[Any], memory: Memory, streams: Any, obs: Obs, t: Any
) -> tuple[Any, Decision]:
    env, policy, initial = structure.unflatten(constants)
    blank = start(env, jax.random.key(0), initial)

    def decide(memory: Memory, streams: Array, obs: Obs, t: Array) -> tuple[Any, Decision]:
        state = blank.replace(
            world=(obs, blank.world[1]),
            t=t,
            memory=select(t == 0, blank.memory, memory),
            streams=jax.tree.unflatten(jax.tree.structure(blank.streams), streams),
        )
        action, remembered, extras = act(env, policy, state, obs)
        after, step, _ = advance(env, state, action)
        next_streams = _words(restart_if(env, state.replace(world=blank.world), jnp.ones((), bool)))
        decision = Decision(step.action, after.world[1], step.reward, extras, next_streams)
        return select(t < 0, memory, remembered), decision

    return jax.vmap(decide)(memory, streams, obs, t)
