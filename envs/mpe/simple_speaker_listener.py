"""MPE/simple_speaker_listener_v4."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs.mpe._arrays import as_choice, join, offsets, one_hot, scatter
from jvec.envs.mpe._physics import Groups, Names, ParticleEnv, Space, grouped
from jvec.envs.mpe._scene import GOAL_COLOURS, Scene

_WORDS = 3


class World(NamedTuple):
    position: Array  # [1, 2], the listener's: the speaker's affects nothing
    velocity: Array  # [1, 2]
    landmarks: Array  # [landmark, 2]
    goal: Array  # index of a landmark
    heard: Array  # [1, word]


class SimpleSpeakerListener(ParticleEnv, kw_only=True):
    """A speaker that knows the goal landmark talks a listener to it."""

    agent_accel: float = 5.0

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(speaker=1, listener=1)

    @property
    def action_space(self) -> dict[str, Space]:
        return {"speaker": self._space(1, moves=False, words=_WORDS), "listener": self._space(1)}

    def reset(self, key: Array) -> World:
        position, landmarks, spare = scatter(key, 1, 3, 1)
        goal, silence = as_choice(spare[0, 0], 3), jnp.zeros((1, _WORDS))
        return World(position, jnp.zeros_like(position), landmarks, goal, silence)

    def step(self, key: Array, world: World, action: Groups) -> tuple[World, Groups, bool]:
        world = self._integrate(world, self.agent_accel * self._direction(action["listener"]))
        world = world._replace(heard=self._message(action["speaker"], _WORDS, moves=False))
        x, y = (world.landmarks[world.goal] - world.position).T
        return world, dict.fromkeys(self.agent_names, -(x**2 + y**2)), False

    def observe(self, world: World) -> Groups:
        """The goal's colour; and velocity, offsets to the landmarks and the speaker's message."""
        landmarks = offsets(world.position, world.landmarks)
        return {
            "speaker": 0.15 + 0.5 * one_hot(world.goal[None], 3),
            "listener": join(world.velocity, landmarks, world.heard),
        }

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        for landmark, colour in zip(np.asarray(world.landmarks), GOAL_COLOURS, strict=True):
            scene.box(landmark - 0.05, landmark + 0.05, colour)
        scene.agents(0, 0.075, GOAL_COLOURS[int(world.goal)])
        scene.captions(["speaker"], np.asarray(world.heard))
        return scene.pixels()
