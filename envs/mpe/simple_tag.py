"""MPE/simple_tag_v4."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.mpe._arrays import for_each, join, of_others, offsets, scatter
from jvec.envs.mpe._chase import LANDMARK_RANGE, ChaseEnv
from jvec.envs.mpe._physics import Groups, Names, World, grouped
from jvec.envs.mpe._scene import Scene

_CATCH = 10.0


class SimpleTag(ChaseEnv, kw_only=True):
    """Slow adversaries chase quicker agents around obstacles."""

    terminate_on_success: bool = jvec.parameter(False, static=True)  # all are caught at once

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(adversary=self.num_adversaries, agent=self.num_good)

    def reset(self, key: Array) -> World:
        position, landmarks = scatter(key, self._num_agents, self.num_obstacles)
        return World(position, jnp.zeros_like(position), LANDMARK_RANGE * landmarks)

    def step(self, key: Array, world: World, action: Groups) -> tuple[World, Groups, Array | bool]:
        world = self._run(world, self._direction(self._merge(action)))
        catches = self._catches(world)
        reward = {
            "adversary": for_each(self.num_adversaries, _CATCH * catches.sum(0)),
            "agent": -_CATCH * catches - self._straying(world),
        }
        return world, reward, self.terminate_on_success and jnp.all(catches > 0)

    def observe(self, world: World) -> Groups:
        """Own motion, offsets to obstacles and to others, and the other good agents' velocities."""
        position, velocity, landmarks = world
        split = self.num_adversaries
        others = of_others(offsets(position, position))
        parts = velocity, position, offsets(position, landmarks), others
        fleeing = velocity[split:]
        return {
            "adversary": join(*(part[:split] for part in parts), for_each(split, fleeing)),
            "agent": join(
                *(part[split:] for part in parts), of_others(for_each(self.num_good, fleeing))
            ),
        }

    def render(self, world: World) -> np.ndarray:
        scene = Scene(world)
        self._draw_bodies(scene, world)
        return scene.pixels()
