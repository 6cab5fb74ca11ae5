"""The policy's side of a step. The core plays it, on an environment that stands in for the real."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jvec._core import spaces, transition
from jvec._core.arguments import is_traced
from jvec._core.env import Env, as_arrays
from jvec._core.policy import Policy
from jvec._core.state import select
from jvec._core.stepping import Player
from jvec._core.streams import Streams
from jvec.interop.host._chunk import Columns


class HostSimulator(Env):
    """Its world is an observation and the action for the simulator. It pays 0, or else NaN."""

    action_leaves: tuple[spaces.Space, ...] = struct.field(pytree_node=False)
    action_structure: Any = struct.field(pytree_node=False)
    are_choices: tuple[bool, ...] = struct.field(pytree_node=False)  # in Gymnasium's space

    @property
    def action_space(self) -> Any:
        return self.action_structure.unflatten(self.action_leaves)

    def reset(self, key: Array) -> Any:
        return None, [spaces.neutral(space) for space in self.action_leaves]

    def step(self, key: Array, world: Any, action: Any) -> tuple[Any, Any, Any]:
        usable, is_valid = jax.tree.leaves(action), jnp.ones((), bool)
        for i, space in enumerate(self.action_leaves):
            if self.are_choices[i] and isinstance(space, spaces.Box):  # the core does not see these
                in_range = (usable[i] >= space.low) & (usable[i] <= space.high)
                usable[i] = jnp.where(in_range, usable[i], spaces.neutral(space))
                is_valid &= in_range.all()
        return (world[0], usable), jnp.where(is_valid, 0.0, np.nan), False

    def observe(self, world: Any) -> Any:
        return world[0]


class Decision(NamedTuple):
    """For every world."""

    action: Any  # as the policy gave it
    usable: list[Array]  # its leaves, with neutral values in place of invalid ones
    penalty: Array  # to add to the reward: NaN for an invalid action, else 0
    extras: Any
    next_streams: Array  # those of the world's next episode


class Actor:
    """Runs a policy for all of a pool's worlds, and holds its memory."""

    def __init__(self, env: HostSimulator, obs_space: Any, columns: Columns, memory: Any) -> None:
        self.columns, self._obs_structure = columns, jax.tree.structure(obs_space)
        self._env, self._initial = env, as_arrays(memory)
        self._memory = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (len(columns.reward), *leaf.shape)), self._initial
        )

    def observe(self) -> Any:
        """A copy, since JAX may keep the buffers that it is given."""
        return jax.tree.unflatten(self._obs_structure, [leaf.copy() for leaf in self.columns.obs])

    def act(self, policy: Policy, streams: np.ndarray, obs: Any, t: np.ndarray) -> Decision:
        """Write the actions of the worlds where `t` is not negative. Others keep their memory."""
        memory, decision = _decide(self._env, policy, self._initial, self._memory, streams, obs, t)
        _refuse_traced((memory, decision))
        acting = t >= 0
        for column, leaf in zip(self.columns.action, decision.usable, strict=True):
            column[acting] = np.asarray(leaf)[acting]
        self._memory = memory
        return decision


def streams_of(keys: Array) -> np.ndarray:
    """The words of each key's `Streams`: uint32 `[world, 2]`."""
    streams = _streams_of(keys)
    _refuse_traced(streams)
    return np.asarray(streams)


def simulator_seeds(keys: Array) -> list[int]:
    """A seed that fits any engine's int32. That of `jax.random.key(s)` is `s`."""
    return (np.asarray(jax.random.key_data(keys))[:, -1] & 0x7FFF_FFFF).tolist()


def _refuse_traced(tree: Any) -> None:
    if is_traced(tree):
        raise TypeError("a pool is impure, so it cannot be used under jit, vmap, scan or grad")


def _words(streams: Streams) -> Array:
    return jnp.stack([streams.high, streams.low])


_streams_of = jax.jit(jax.vmap(lambda key: _words(Streams.from_key(key))))


@jax.jit
def _decide(
    env: HostSimulator, policy: Policy, initial: Any, memory: Any, streams: Any, obs: Any, t: Any
) -> tuple[Any, Decision]:
    blank = transition.start(env, jax.random.key(0), initial)

    def decide(memory: Any, streams: Array, obs: Any, t: Array) -> tuple[Any, Decision]:
        state = blank.replace(
            world=(obs, blank.world[1]),
            t=t,
            memory=select(t == 0, blank.memory, memory),
            streams=Streams(*streams),
        )
        after, step, _ = Player().play(env, policy, state)
        next_streams = _words(state.streams.advance(jnp.ones((), bool)))
        decision = Decision(step.action, after.world[1], step.reward, step.extras, next_streams)
        return select(t < 0, memory, after.memory), decision

    return jax.vmap(decide)(memory, streams, obs, t)
