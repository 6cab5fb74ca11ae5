"""MPE/simple_world_comm_v3."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import GREEN, ORANGE, YELLOW
from jvec.envs.mpe._arrays import distances, for_each, join, of_others, offsets, scatter
from jvec.envs.mpe._chase import LANDMARK_RANGE, ChaseEnv
from jvec.envs.mpe._physics import Groups, Names, Space, grouped
from jvec.envs.mpe._scene import Scene

_WORDS = 4
_CATCH, _MEAL = 5.0, 2.0


class World(NamedTuple):
    position: Array  # [agent, 2]: the leader, the other adversaries, the good agents
    velocity: Array  # [agent, 2]
    landmarks: Array  # [landmark, 2]: obstacles, food, forests
    heard: Array  # [word]: what the leader said


class SimpleWorldComm(ChaseEnv, kw_only=True):
    """Tag with food, forests to hide in, and a lead adversary that sees all and can speak."""

    num_good: int = 2
    num_adversaries: int = 4  # the leader included
    num_obstacles: int = 1
    agent_size: float = 0.045
    num_food: int = jvec.parameter(2, at_least=1, static=True)
    num_forests: int = jvec.parameter(2, at_least=0, static=True)
    food_size: float = jvec.parameter(0.03, at_least=0)  # radius
    forest_size: float = jvec.parameter(0.3, at_least=0)

    @property
    def _num_pairs(self) -> int:
        return self._num_agents * (self._num_agents + self._forests.stop)

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(leadadversary=1, adversary=self.num_adversaries - 1, agent=self.num_good)

    @property
    def action_space(self) -> dict[str, Space]:
        return {**super().action_space, "leadadversary": self._space(1, words=_WORDS)}

    def reset(self, key: Array) -> World:
        position, landmarks = scatter(key, self._num_agents, self._forests.stop)
        at_rest, silence = jnp.zeros_like(position), jnp.zeros(_WORDS)
        return World(position, at_rest, LANDMARK_RANGE * landmarks, silence)

    def step(self, key: Array, world: World, action: Groups) -> tuple[World, Groups, bool]:
        direction = {
            group: self._direction(chosen, speaks=group == "leadadversary")
            for group, chosen in action.items()
        }
        world = self._run(world, self._merge(direction))
        world = world._replace(heard=self._message(action["leadadversary"], _WORDS)[0])

        catches = self._catches(world)
        hunting = _CATCH * catches.sum(0) - 0.1 * self._gaps(world).min(1)
        to_food = distances(world.landmarks[self._food], world.position[self.num_adversaries :])
        meals = (to_food < self.agent_size + self.food_size).astype(float).sum(0)
        foraging = _MEAL * meals - 0.05 * to_food.min(0)
        fleeing = -_CATCH * catches - 2 * self._straying(world)
        return world, self._groups(hunting, foraging + fleeing), False

    def observe(self, world: World) -> Groups:
        """As in tag, with zeros for hidden agents; also the forests it is in, and the message."""
        position, velocity, landmarks, heard = world
        split = self.num_adversaries
        inside = distances(position, landmarks[self._forests])
        inside = inside < self._sizes[:, None] + self.forest_size  # [agent, forest]
        in_the_open = ~inside.any(1)
        sees = inside.astype(float) @ inside.T.astype(float) > 0  # [agent, other]: they share one
        sees |= (in_the_open[:, None] & in_the_open) | (np.arange(len(position)) == 0)[:, None]

        others = of_others(jnp.where(sees[..., None], offsets(position, position), 0))
        parts = velocity, position, offsets(position, landmarks), others
        fleeing = jnp.where(sees[:, split:, None], velocity[split:], 0)
        cover = jnp.where(inside, 1.0, -1.0)
        hunters = [part[:split] for part in (*parts, fleeing, cover)]
        good = [part[split:] for part in (*parts, cover)]
        return self._groups(
            join(*hunters, for_each(split, heard)), join(*good, of_others(fleeing[split:]))
        )

    def render(self, world: World) -> np.ndarray:
        scene, landmarks = Scene(world), np.asarray(world.landmarks)
        scene.discs(landmarks[self._forests], self.forest_size, (*GREEN, 70))
        self._draw_bodies(scene, world)
        scene.discs(landmarks[self._food], self.food_size, ORANGE)
        scene.disc(np.asarray(world.position)[0], 0.4 * float(self.adversary_size), YELLOW)
        scene.captions(["leader"], [world.heard])
        return scene.pixels()

    @property
    def _food(self) -> slice:
        return slice(self.num_obstacles, self.num_obstacles + self.num_food)

    @property
    def _forests(self) -> slice:
        return slice(self._food.stop, self._food.stop + self.num_forests)

    def _groups(self, hunters: Array, good: Array) -> Groups:
        groups = {"leadadversary": hunters[:1], "adversary": hunters[1:], "agent": good}
        return {group: groups[group] for group in self.agent_names}
