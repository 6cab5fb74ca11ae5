"""What tag and world_comm share: slow adversaries chase quick agents among obstacles."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREY, RED
from jvec.envs.mpe._arrays import distances
from jvec.envs.mpe._physics import SolidParticleEnv
from jvec.envs.mpe._scene import Scene
from jvec.typing import World

LANDMARK_RANGE = 0.9  # landmarks start this near the centre, on each axis


class ChaseEnv(SolidParticleEnv, kw_only=True):
    """Adversaries come first among the agents, and obstacles first among the landmarks."""

    num_good: int = jvec.parameter(1, at_least=1, static=True)
    num_adversaries: int = jvec.parameter(3, at_least=1, static=True)
    num_obstacles: int = jvec.parameter(2, at_least=0, static=True)
    agent_size: float = jvec.parameter(0.05, at_least=0)  # radius
    agent_accel: float = 4.0
    agent_max_speed: float = jvec.parameter(1.3, above=0)
    adversary_size: float = jvec.parameter(0.075, at_least=0)
    adversary_accel: float = 3.0
    adversary_max_speed: float = jvec.parameter(1.0, above=0)
    obstacle_size: float = jvec.parameter(0.2, at_least=0)

    @property
    def _num_pairs(self) -> int:
        return self._num_agents * (self._num_agents + self.num_obstacles)

    @property
    def _num_agents(self) -> int:
        return self.num_adversaries + self.num_good

    @property
    def _sizes(self) -> Array:
        return self._by_side(self.adversary_size, self.agent_size)

    def _by_side(self, adversary: float, agent: float) -> Array:
        return jnp.where(np.arange(self._num_agents) < self.num_adversaries, adversary, agent)

    def _run(self, world: World, direction: Array) -> Any:
        bodies = jnp.concatenate([world.position, world.landmarks[: self.num_obstacles]])
        sizes = jnp.concatenate([self._sizes, jnp.full(self.num_obstacles, self.obstacle_size)])
        push = self._contact_forces(bodies, sizes, self._num_agents)
        drive = self._by_side(self.adversary_accel, self.agent_accel)[:, None] * direction
        max_speed = self._by_side(self.adversary_max_speed, self.agent_max_speed)
        return self._integrate(world, drive + push, max_speed)

    def _gaps(self, world: World) -> Array:
        """`[adversary, good agent]`."""
        split = self.num_adversaries
        return distances(world.position[:split], world.position[split:])

    def _catches(self, world: World) -> Array:
        """How many adversaries touch each good agent."""
        touching = self._gaps(world) < self.adversary_size + self.agent_size
        return touching.astype(float).sum(0)

    def _straying(self, world: World) -> Array:
        """What each good agent is fined for nearing or passing the arena's edge."""
        x = abs(world.position[self.num_adversaries :])
        outside = jnp.exp(jnp.minimum(2 * x - 2, np.log(10)))
        return jnp.where(x < 1, 10 * jnp.maximum(x - 0.9, 0), outside).sum(1)

    def _draw_bodies(self, scene: Scene, world: World) -> None:
        scene.discs(np.asarray(world.landmarks)[: self.num_obstacles], self.obstacle_size, GREY)
        scene.agents(np.s_[: self.num_adversaries], self.adversary_size, RED)
        scene.agents(np.s_[self.num_adversaries :], self.agent_size, BLUE)
