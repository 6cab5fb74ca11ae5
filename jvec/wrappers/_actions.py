"""Wrappers that change how agents act."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Box, Discrete, Env, parameter
from jvec.extend import Space, agents_of, check_action, is_traced, name_of, nan_if, usable_action
from jvec.typing import Action, PyTree, Reward, Shape, World
from jvec.wrappers._base import Wrapper, map_groups
from jvec.wrappers._functions import WithFunction


class TransformAction(WithFunction):
    """Take actions from `space`, by default the inner one, and pass on `function(action)`.

    If `function` gives a live agent an invalid action, the reward is NaN. The inner action mask is
    dropped: it no longer applies.
    """

    function: Callable[[Any], Any] = parameter(static=True)
    space: Any = parameter(None, static=True)
    _alive: Any = dataclasses.field(default=None, kw_only=True, repr=False)  # during a step

    @property
    def action_space(self) -> Any:
        return self.env.action_space if self.space is None else self.space

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        action = check_action(self.env, self._call(action), name="the transformed action")
        alive = jax.tree.map(lambda r: jnp.ones(r.shape, bool), agents_of(self.env))
        # A wrapper outside this one may have other agents.
        if jax.tree.map(jnp.shape, self._alive) == jax.tree.map(jnp.shape, alive):
            alive = self._alive
        action, invalid, _ = usable_action(self.env, world, action, alive)
        world, reward, terminated = super().step(key, world, action)
        return world, nan_if(invalid, reward), terminated

    def _function(self) -> Callable[[Any], Any]:
        return self.function

    def _argument(self) -> Action:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), self.action_space)

    def _among(self, alive: PyTree) -> Env:
        return Env.replace(self, env=self.env._among(alive), _alive=alive)

    def action_mask(self, world: World) -> None:
        return None


class ClipAction(Wrapper):
    """Clip every `Box` action to its bounds."""

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        def clip(space: Space, x: Array) -> Array:
            return jnp.clip(x, space.low, space.high) if isinstance(space, Box) else x

        return super().step(key, world, jax.tree.map(clip, self.env.action_space, action))


class RescaleAction(Wrapper):
    """Take continuous actions from `[low, high]`, and map them linearly onto the inner bounds."""

    low: float = -1.0
    high: float = parameter(1.0, above="low")

    def __post_init__(self) -> None:
        largest = float(np.finfo(np.float32).max)
        if any(isinstance(x, numbers.Real) and abs(x) > largest for x in (self.low, self.high)):
            raise ValueError(f"RescaleAction needs finite bounds, got {self.low} and {self.high}")

    @property
    def action_space(self) -> Any:
        space = self.env.action_space
        boxes = list(filter(_is_continuous, jax.tree.leaves(space)))
        known = [bound for box in boxes for bound in (box.low, box.high) if not is_traced(bound)]
        if not boxes or not all(np.isfinite(bound).all() for bound in known):
            raise ValueError(
                f"RescaleAction needs a bounded, continuous Box; {name_of(self.env)} has {space}"
            )
        return jax.tree.map(
            lambda s: Box(self.low, self.high, s.shape, s.dtype) if _is_continuous(s) else s, space
        )

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        def rescale(space: Any, x: Array) -> Array:
            if not _is_continuous(space):
                return x
            # Either range may be wider than the largest float.
            fraction = (x / 2 - self.low / 2) / (self.high / 2 - self.low / 2)
            half_way = space.low / 2 + fraction * (space.high / 2 - space.low / 2)
            largest = jnp.finfo(space.dtype).max
            low = jnp.where(x >= self.low, space.low, -largest)
            high = jnp.where(x <= self.high, space.high, largest)
            return jnp.clip(2 * half_way, low, high)

        return super().step(key, world, jax.tree.map(rescale, self.env.action_space, action))


def _is_continuous(space: Space) -> bool:
    return jnp.issubdtype(space.dtype, jnp.floating)


class FlattenAction(Wrapper):
    """Give each agent one action: its boxes as one vector, or its choices as one joint choice.

    Parts go in key order. In a joint choice the first part varies slowest.
    """

    @property
    def action_space(self) -> Any:
        def flatten(agents: Shape, space: Any) -> Space:
            parts = jax.tree.leaves(space)
            if all(isinstance(part, Discrete) for part in parts):
                joint = math.prod(part.n ** _size(agents, part) for part in parts)
                if joint >= 2**31:
                    raise ValueError(f"FlattenAction: {space} has too many joint choices for int32")
                return Discrete(joint, agents)
            if not all(map(_is_continuous, parts)):
                raise ValueError(
                    f"FlattenAction needs all Discrete or all continuous parts, got {space}; "
                    "use TransformAction for a mixture"
                )
            low = jnp.concatenate([part.low.reshape(*agents, -1) for part in parts], -1)
            high = jnp.concatenate([part.high.reshape(*agents, -1) for part in parts], -1)
            return Box(low, high, dtype=low.dtype)

        return map_groups(flatten, self.env, self.env.action_space)

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        def unflatten(agents: Shape, space: Any, flat: Array) -> Any:
            parts, structure = jax.tree.flatten(space)
            if isinstance(parts[0], Discrete):
                radices = [part.n for part in parts for _ in range(_size(agents, part))]
                flat = jnp.stack(jnp.unravel_index(flat, radices), -1)
            pieces = jnp.split(flat, np.cumsum([_size(agents, part) for part in parts])[:-1], -1)
            pairs = zip(parts, pieces, strict=True)
            return jax.tree.unflatten(
                structure, [x.reshape(s.shape).astype(s.dtype) for s, x in pairs]
            )

        return super().step(
            key, world, map_groups(unflatten, self.env, self.env.action_space, action)
        )

    def action_mask(self, world: World) -> PyTree:
        def join(agents: Shape, masks: Any, space: Any) -> Array | None:
            if not jax.tree.leaves(masks):
                return None
            joint = jnp.ones((*agents, 1), bool)
            spread = jax.tree.broadcast(masks, space, is_leaf=lambda mask: mask is None)
            each = jax.tree.leaves(spread, is_leaf=lambda mask: mask is None)
            for part, mask in zip(jax.tree.leaves(space), each, strict=True):
                mask = jnp.ones((*part.shape, part.n), bool) if mask is None else mask
                for row in jnp.unstack(mask.reshape(*agents, -1, part.n), axis=-2):
                    joint = (joint[..., None] & row[..., None, :]).reshape(*agents, -1)
            return joint

        masks = super().action_mask(world)
        return None if masks is None else map_groups(join, self.env, masks, self.env.action_space)


def _size(agents: Shape, space: Space) -> int:
    """Elements per agent."""
    return math.prod(space.shape[len(agents) :])
