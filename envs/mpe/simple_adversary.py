"""MPE/simple_adversary_v3."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import GREEN, INK, RED, SKY
from jvec.envs.mpe._arrays import as_choice, for_each, join, norm, of_others, offsets, scatter
from jvec.envs.mpe._physics import GoalWorld, Groups, Names, ParticleEnv, grouped
from jvec.envs.mpe._scene import Scene


class SimpleAdversary(ParticleEnv, kw_only=True):
    """`N` agents reach a goal landmark without showing an adversary which one it is."""

    N: int = jvec.parameter(2, at_least=1, static=True)
    agent_accel: float = 5.0

    @property
    def _num_pairs(self) -> int:
        return 2 * self.N**2

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(adversary=1, agent=self.N)

    def reset(self, key: Array) -> GoalWorld:
        position, landmarks, spare = scatter(key, 1 + self.N, self.N, 1)
        goal = as_choice(spare[0, 0], self.N)
        return GoalWorld(position, jnp.zeros_like(position), landmarks, goal)

    def step(self, key: Array, world: GoalWorld, action: Groups) -> tuple[GoalWorld, Groups, bool]:
        world = self._integrate(world, self.agent_accel * self._direction(self._merge(action)))
        gaps = norm(world.landmarks[world.goal] - world.position)
        lead = gaps[0] - gaps[1:].min(0)
        return world, {"adversary": -gaps[:1], "agent": for_each(self.N, lead)}, False

    def observe(self, world: GoalWorld) -> Groups:
        """Offsets to the goal (not for the adversary), to the landmarks and to the others."""
        position = world.position
        goal = world.landmarks[world.goal] - position
        landmarks = offsets(position, world.landmarks)
        others = of_others(offsets(position, position))
        return {
            "adversary": join(landmarks[:1], others[:1]),
            "agent": join(goal[1:], landmarks[1:], others[1:]),
        }

    def render(self, world: GoalWorld) -> np.ndarray:
        scene = Scene(world)
        for i, landmark in enumerate(np.asarray(world.landmarks)):
            scene.disc(landmark, 0.08, GREEN if i == int(world.goal) else INK)
        scene.agents(np.s_[1:], 0.15, SKY)
        scene.agents(0, 0.15, RED)
        return scene.pixels()
