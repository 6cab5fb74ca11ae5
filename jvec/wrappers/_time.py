"""Wrappers that remember earlier steps, or take several at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Box, Discrete, Env, parameter, random
from jvec.extend import (
    Space,
    agents_of,
    all_agents,
    as_arrays,
    call_step,
    is_cut_off,
    name_of,
    neutral,
    replace_illegal,
    sanitize_action,
    select,
    takes_turns,
)
from jvec.typing import Action, Obs, PyTree, Shape, World
from jvec.wrappers._base import Wrapper, map_groups


class _Extended(Wrapper):
    """A wrapper that keeps the inner world in its own world's `inner` field."""

    def inner(self, world: World) -> tuple[Env, Any]:
        return self.env, world.inner

    def _no_agent(self) -> Any:
        return jax.tree.map(lambda reward: jnp.zeros(reward.shape, bool), agents_of(self.env))


class Stacked(NamedTuple):
    inner: Any
    frames: Any  # [agent, frame, ...]


class FrameStack(_Extended):
    """Show the last `size` observations, oldest first, on a new axis after the agent axis.

    An episode starts with the stack full of copies of its first observation.
    """

    size: int = parameter(at_least=1, static=True)

    @property
    def observation_space(self) -> Any:
        def stack(agents: Shape, space: Space) -> Space:
            if isinstance(space, Discrete):
                return Discrete(space.n, (*agents, self.size, *space.shape[len(agents) :]))
            return Box(
                self._repeat(agents, space.low), self._repeat(agents, space.high), dtype=space.dtype
            )

        return self._map_leaves(stack, self.env.observation_space)

    def reset(self, key: Array) -> Stacked:
        inner = super().reset(key)
        return Stacked(inner, self.first_frames(as_arrays(self.env.observe(inner))))

    def step(self, key: Array, world: Stacked, action: Action) -> tuple[Stacked, Any, Any]:
        inner, reward, terminated = super().step(key, world, action)
        frames = self.push_frame(world.frames, as_arrays(self.env.observe(inner)))
        return Stacked(inner, frames), reward, terminated

    def observe(self, world: Stacked) -> Obs:
        return world.frames

    def first_frames(self, obs: Obs) -> Obs:
        """The stack at the start of an episode."""
        return self._map_leaves(self._repeat, obs)

    def push_frame(self, frames: Obs, obs: Obs) -> Obs:
        """The stack with `obs` added, and without its oldest frame."""

        def push(agents: Shape, frames: Array, obs: Array) -> Array:
            axis = len(agents)
            kept = jax.lax.slice_in_dim(frames, 1, None, axis=axis)
            return jnp.concatenate([kept, jnp.expand_dims(obs, axis)], axis)

        return self._map_leaves(push, frames, obs)

    def _repeat(self, agents: Shape, x: Any) -> Array:
        return jnp.repeat(jnp.expand_dims(x, len(agents)), self.size, len(agents))

    def _map_leaves(self, function: Any, *trees: Any) -> Any:
        def map_group(agents: Shape, *groups: Any) -> Any:
            return jax.tree.map(lambda *leaves: function(agents, *leaves), *groups)

        return map_groups(map_group, self.env, *trees)


class Repeating(NamedTuple):
    inner: Any
    t: Array  # inner steps taken
    terminated: PyTree


class ActionRepeat(_Extended):
    """Take each action `repeats` times and sum the rewards, stopping where the episode ends.

    The inner time limit still counts inner steps; `max_steps` here counts this wrapper's. `info`
    is that of the last inner step.
    """

    repeats: int = parameter(at_least=1, static=True)

    @property  # type: ignore[misc]
    def max_steps(self) -> int | None:  # type: ignore[override]
        return self._in_outer_steps(self.env.max_steps)

    def time_limit(self, world: Repeating) -> Any:
        return self._in_outer_steps(super().time_limit(world))

    def reset(self, key: Array) -> Repeating:
        if takes_turns(self.env):
            raise ValueError(
                f"ActionRepeat cannot repeat a move of {name_of(self.env)}: it has turns"
            )
        return Repeating(super().reset(key), jnp.zeros((), jnp.int32), self._no_agent())

    def step(self, key: Array, world: Repeating, action: Action) -> tuple[Repeating, Any, Any]:
        def repeat(world: Repeating, turn: tuple[Array, Array]) -> tuple[Repeating, Any]:
            key, index = turn
            is_over = all_agents(world.terminated) | is_cut_off(self.env, world.inner, world.t)
            is_over &= index > 0
            alive = jax.tree.map(jnp.logical_not, world.terminated)
            usable, _ = sanitize_action(self.env.action_space, action, alive)
            inner, reward, terminated = call_step(self.env._among(alive), key, world.inner, usable)
            terminated = jax.tree.map(jnp.logical_or, world.terminated, terminated)
            after = select(is_over, world, Repeating(inner, world.t + 1, terminated))
            return after, jax.tree.map(lambda r: jnp.where(is_over, 0, r), reward)

        turns = random.split(key, self.repeats), jnp.arange(self.repeats)
        world, rewards = jax.lax.scan(repeat, world, turns)
        return world, jax.tree.map(lambda r: r.sum(0), rewards), world.terminated

    def _in_outer_steps(self, limit: Any) -> Any:
        return None if limit is None else -(-limit // self.repeats)


class Sticking(NamedTuple):
    inner: Any
    last_action: Any
    can_stick: Any  # per agent: it has acted in this episode, and lives


class StickyActions(_Extended):
    """With `probability`, replace each agent's action with its previous one in this episode.

    In a game with turns, that is its last move, unless that has become illegal.
    """

    probability: float = parameter(0.25, at_least=0, at_most=1)

    def reset(self, key: Array) -> Sticking:
        no_action = jax.tree.map(neutral, self.env.action_space)
        return Sticking(super().reset(key), no_action, self._no_agent())

    def step(self, key: Array, world: Sticking, action: Action) -> tuple[Sticking, Any, Any]:
        groups, structure = jax.tree.flatten(world.can_stick)
        step_key, *keys = random.split(key, 1 + len(groups))
        sticks = [
            can_stick & random.bernoulli(key, self.probability, can_stick.shape)
            for can_stick, key in zip(groups, keys, strict=True)
        ]
        acting, repeated = self.acting(world), world.last_action
        if acting is not None:
            sticks = list(map(jnp.logical_and, sticks, jax.tree.leaves(acting)))
            legal, _ = replace_illegal(self.action_mask(world), repeated, acting)
            repeated = jax.tree.map(
                lambda old, kept, new: jnp.where(old == kept, old, new), repeated, legal, action
            )
        action = jax.tree.map(select, jax.tree.unflatten(structure, sticks), repeated, action)
        inner, reward, terminated = super().step(step_key, world, action)
        can_stick = jax.tree.map(jnp.logical_not, terminated)
        if acting is not None:
            action = jax.tree.map(select, acting, action, world.last_action)
            can_stick = jax.tree.map(
                lambda a, b, c: a & (b | c), can_stick, acting, world.can_stick
            )
        return Sticking(inner, action, can_stick), reward, terminated
