"""Wrappers that change what agents see."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Box, Discrete, parameter
from jvec.extend import Space, as_arrays, name_of, obs_shapes
from jvec.typing import Obs, Shape, World
from jvec.wrappers._base import Wrapper, map_groups
from jvec.wrappers._functions import WithFunction


class TransformObservation(WithFunction):
    """Replace one world's observation with `function(obs)`. `space` is inferred if left out."""

    function: Callable[[Any], Any] = parameter(static=True)
    space: Any = parameter(None, static=True)

    @property
    def observation_space(self) -> Any:
        return super().observation_space if self.space is None else self.space

    def observe(self, world: World) -> Obs:
        return self._call(super().observe(world))

    def _function(self) -> Callable[[Any], Any]:
        return self.function

    def _argument(self) -> Obs:
        return obs_shapes(self.env)


class ClipObservation(Wrapper):
    """Clip every floating-point part of the observation."""

    low: float
    high: float = parameter(at_least="low")

    @property
    def observation_space(self) -> Any:
        def clip(space: Space) -> Space:
            if isinstance(space, Discrete):
                return space
            return Box(self._clip(space.low), self._clip(space.high), space.shape, space.dtype)

        return jax.tree.map(clip, self.env.observation_space)

    def observe(self, world: World) -> Obs:
        return jax.tree.map(self._clip, super().observe(world))

    def _clip(self, x: Any) -> Any:
        if not jnp.issubdtype(x.dtype, jnp.floating):
            return x
        return jnp.clip(x, self.low, self.high).astype(x.dtype)


class FlattenObservation(Wrapper):
    """Give each agent one float vector. `Discrete` parts become one-hot; dicts go in key order."""

    @property
    def observation_space(self) -> Any:
        def bounds(space: Space) -> tuple[Any, Any]:
            if isinstance(space, Box):
                return space.low, space.high
            return jnp.zeros((*space.shape, space.n), bool), jnp.ones((*space.shape, space.n), bool)

        def flatten(agents: Shape, space: Any) -> Box:
            lows, highs = zip(*map(bounds, jax.tree.leaves(space)), strict=True)
            low = _join(agents, lows)
            return Box(low, _join(agents, highs), dtype=low.dtype)

        return map_groups(flatten, self.env, self.env.observation_space)

    def observe(self, world: World) -> Obs:
        def encode(space: Space, x: Array) -> Array:
            return x[..., None] == jnp.arange(space.n) if isinstance(space, Discrete) else x

        obs = jax.tree.map(encode, self.env.observation_space, super().observe(world))
        return map_groups(
            lambda agents, group: _join(agents, jax.tree.leaves(group)), self.env, obs
        )


def _join(agents: Shape, parts: Any) -> Array:
    floats = (part.dtype for part in parts if jnp.issubdtype(part.dtype, jnp.floating))
    dtype = jnp.result_type(jnp.float32, *floats)
    return jnp.concatenate([jnp.asarray(part, dtype).reshape(*agents, -1) for part in parts], -1)


class AugmentObservation(Wrapper):
    """Show each group of agents a dict: `"obs"`, and `"action_mask"` or `"global_state"` or both.

    This is how a policy gets to see those hooks. Every agent gets its own copy of the global state.
    """

    with_action_mask: bool = parameter(True, static=True)
    with_global_state: bool = parameter(False, static=True)

    @property
    def observation_space(self) -> Any:
        def keep_bounds(_: Shape, inferred: Any, inner: Any) -> Any:
            return {**inferred, "obs": inner}

        inferred = super().observation_space
        return map_groups(keep_bounds, self.env, inferred, self.env.observation_space)

    def observe(self, world: World) -> Obs:
        parts = {"obs": super().observe(world)}
        if self.with_action_mask:
            parts["action_mask"] = self.action_mask(world)
            if parts["action_mask"] is None:
                raise ValueError(
                    f"{name_of(self.env)} has no action mask; pass with_action_mask=False"
                )

        def gather(agents: Shape, *values: Any) -> dict[str, Any]:
            group = dict(zip(parts, values, strict=True))
            if self.with_global_state:
                group["global_state"] = jax.tree.map(
                    lambda x: jnp.broadcast_to(x, agents + x.shape),
                    as_arrays(self.global_state(world)),
                )
            return group

        return map_groups(gather, self.env, *parts.values())
