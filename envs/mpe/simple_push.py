"""MPE/simple_push_v3."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREEN, GREY, RED
from jvec.envs.mpe._arrays import as_choice, join, norm, offsets, one_hot, scatter
from jvec.envs.mpe._physics import GoalWorld, Groups, Names, SolidParticleEnv, grouped
from jvec.envs.mpe._scene import Scene

_LANDMARK_COLOURS = np.array([[0.1, 0.9, 0.1, 0.1, 0.1, 0.9]])  # green, then blue


class SimplePush(SolidParticleEnv, kw_only=True):
    """An agent goes to its goal landmark while an adversary tries to push it away."""

    agent_size: float = jvec.parameter(0.05, at_least=0)  # radius
    agent_accel: float = 5.0

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(adversary=1, agent=1)

    def reset(self, key: Array) -> GoalWorld:
        position, landmarks, spare = scatter(key, 2, 2, 1)
        return GoalWorld(position, jnp.zeros_like(position), landmarks, as_choice(spare[0, 0], 2))

    def step(self, key: Array, world: GoalWorld, action: Groups) -> tuple[GoalWorld, Groups, bool]:
        push = self._contact_forces(world.position, self.agent_size)
        drive = self.agent_accel * self._direction(self._merge(action))
        world = self._integrate(world, drive + push)
        gaps = norm(world.landmarks[world.goal] - world.position)
        return world, {"adversary": gaps[1:] - gaps[:1], "agent": -gaps[1:]}, False

    def observe(self, world: GoalWorld) -> Groups:
        """Velocity, and offsets to the landmarks and the rival. The agent also sees its goal."""
        adversary, agent = world.position[:1], world.position[1:]
        return {
            "adversary": join(
                world.velocity[:1], offsets(adversary, world.landmarks), agent - adversary
            ),
            "agent": join(
                world.velocity[1:],
                world.landmarks[world.goal] - agent,
                0.25 + 0.5 * one_hot(world.goal[None] + 1, 3),  # it wears its goal's colour
                offsets(agent, world.landmarks),
                jnp.asarray(_LANDMARK_COLOURS),
                adversary - agent,
            ),
        }

    def render(self, world: GoalWorld) -> np.ndarray:
        scene = Scene(world)
        for i, landmark in enumerate(np.asarray(world.landmarks)):
            scene.disc(landmark, 0.05, GREEN if i == int(world.goal) else GREY)
        scene.agents(1, self.agent_size, BLUE)
        scene.agents(0, self.agent_size, RED)
        return scene.pixels()
