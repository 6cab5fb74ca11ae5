"""MPE/simple_reference_v3."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.mpe._arrays import as_choice, join, norm, offsets, one_hot, scatter
from jvec.envs.mpe._physics import Names, ParticleEnv, Space, numbered
from jvec.envs.mpe._scene import GOAL_COLOURS, Scene

_WORDS = 10


class World(NamedTuple):
    position: Array  # [agent, 2]
    velocity: Array  # [agent, 2]
    landmarks: Array  # [landmark, 2]
    goal: Array  # [agent]: the landmark that it knows, and that the other agent must reach
    heard: Array  # [agent, word]: what the other agent said


class SimpleReference(ParticleEnv, kw_only=True):
    """Two agents each know the other's goal landmark, and must talk each other there."""

    local_ratio: float = jvec.parameter(0.5, at_least=0, at_most=1)  # weight of the partner's gap
    agent_accel: float = 5.0

    @property
    def agent_names(self) -> Names:
        return numbered("agent", 2)

    @property
    def action_space(self) -> Space:
        return self._space(2, words=_WORDS)

    def reset(self, key: Array) -> World:
        position, landmarks, spare = scatter(key, 2, 3, 1)
        goal, silence = as_choice(spare[0], 3), jnp.zeros((2, _WORDS))
        return World(position, jnp.zeros_like(position), landmarks, goal, silence)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, bool]:
        world = self._integrate(world, self.agent_accel * self._direction(action, speaks=True))
        gaps = norm(world.landmarks[world.goal] - world.position[::-1])
        reward = -self.local_ratio * gaps - (1 - self.local_ratio) * (gaps[0] + gaps[1]) / 2
        return world._replace(heard=self._message(action[::-1], _WORDS)), reward, False

    def observe(self, world: World) -> Array:
        """`[2, 21]`: velocity, offsets to landmarks, the other's goal's colour, and its message."""
        colour = 0.25 + 0.5 * one_hot(world.goal, 3)
        return join(world.velocity, offsets(world.position, world.landmarks), colour, world.heard)

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        for landmark, colour in zip(np.asarray(world.landmarks), GOAL_COLOURS, strict=True):
            scene.box(landmark - 0.05, landmark + 0.05, colour)
        for agent, goal in enumerate(np.asarray(world.goal)[::-1]):
            scene.agents(agent, 0.06, GOAL_COLOURS[goal])
        scene.captions(self.agent_names, np.asarray(world.heard)[::-1])
        return scene.pixels()
