"""Wrappers that change what agents are paid. `episode_return` sums the changed rewards."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jvec import parameter
from jvec.extend import agents_of
from jvec.typing import Action, PyTree, Reward, World
from jvec.wrappers._base import Wrapper
from jvec.wrappers._functions import WithFunction


class TransformReward(WithFunction):
    """Replace each group's array of rewards with `function(reward)`. NaN stays NaN."""

    function: Callable[[Array], Array] = parameter(static=True)

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        world, reward, terminated = super().step(key, world, action)
        return world, self._call(reward), terminated

    def _function(self) -> Callable[[Array], Array]:
        return self.function

    def _argument(self) -> Reward:
        return agents_of(self.env)

    def _apply(self, argument: Reward) -> Reward:
        return jax.tree.map(lambda r: jnp.where(jnp.isnan(r), r, self.function(r)), argument)


class ClipReward(Wrapper):
    """Clip every agent's reward."""

    low: float = -1.0
    high: float = parameter(1.0, at_least="low")

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        world, reward, terminated = super().step(key, world, action)
        return world, jax.tree.map(lambda r: r.clip(self.low, self.high), reward), terminated
