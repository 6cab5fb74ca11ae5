"""What a rollout carries (`State`) and what it produces (`Step`)."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jvec._core.world.streams import Streams
from jvec.typing import Action, Memory, Obs, PyTree, Reward, Shape, World


class State(struct.PyTreeNode):
    """The full state of a batch of worlds. Every leaf starts with the batch axes."""

    world: World
    t: Array
    """Steps taken in this episode."""
    episode: Array
    """Index of this episode in its world."""
    episode_return: Reward
    terminated: PyTree
    """Per agent: whether it has terminated in this episode."""
    truncated: Array
    """The episode was cut off and, with auto-reset switched off, waits for `reset_where`."""
    memory: Memory
    initial_memory: Any
    streams: Streams
    env_name: str = struct.field(pytree_node=False)

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of worlds."""
        return self.t.shape

    @property
    def done(self) -> Array:
        """Per world: the episode is over. Never true after a step with auto-reset."""
        return self.truncated | all_agents(self.terminated, self.t.ndim)


def live_agents(state: State) -> PyTree:
    """Per agent of one world: it has not terminated, and the episode is not over."""
    is_over = state.done
    return jax.tree.map(lambda dead: ~dead & ~is_over, state.terminated)


class Step(struct.PyTreeNode):
    """One transition, `[*batch, agent, ...]`, or a trajectory, `[time, *batch, agent, ...]`."""

    obs: Obs
    action: Action
    reward: Reward
    next_obs: Obs
    """The true successor of `obs`, before any reset."""
    terminated: PyTree
    """Per agent: it terminated, on this step or before it. Do not bootstrap."""
    truncated: Array
    """Per world: cut off without having terminated. Bootstrap from `next_obs`."""
    done: Array
    """Per world: the episode ended."""
    alive: PyTree
    """Per agent: it was still in the episode at the start of the step."""
    t: Array
    """Index of the step in its episode, from 0."""
    episode: Array
    """Index of the episode in its world, from 0."""
    episode_return: Reward
    """Per agent: the return so far, this step included."""
    info: PyTree
    """What `Env.info` returned."""
    extras: PyTree
    """What the policy returned beside its action."""
    acting: PyTree = None
    """Per agent: it was alive, and it was its turn. None if the environment has no turns."""

    @property
    def num_frames(self) -> int:
        """The number of frames: time steps times worlds, however many agents there are."""
        return math.prod(self.done.shape)


def all_agents(flags: Any, leading_axes: int = 0) -> Array:
    """Whether a per-agent flag holds for every agent of every group."""
    groups = (jnp.all(x, tuple(range(leading_axes, x.ndim))) for x in jax.tree.leaves(flags))
    return functools.reduce(jnp.logical_and, groups)


def any_agent(flags: Any, leading_axes: int = 0) -> Array:
    """Whether a per-agent flag holds for some agent of some group."""
    return ~all_agents(jax.tree.map(jnp.logical_not, flags), leading_axes)


def select(mask: Array, if_true: Any, if_false: Any) -> Any:
    """`where` over pytrees, with `mask` on the *leading* axes of every leaf."""

    def choose(a: Array, b: Array) -> Array:
        if a is b:
            return a
        trailing = max(jnp.ndim(a), jnp.ndim(b)) - mask.ndim
        return jnp.where(mask.reshape(mask.shape + (1,) * trailing), a, b)

    return jax.tree.map(choose, if_true, if_false)
