"""What dm_control's tasks share."""

import math
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec import physics
from jvec.envs._simulated import Simulated, between, nan_if_diverged
from jvec.extend import vary_like

Obs = dict[str, Array]

XZ = np.s_[::2]  # of a vector, in the plane of a planar task
_MAX_DRAWS = 1000


class World(NamedTuple):
    qpos: Array
    qvel: Array
    target: Array  # empty, unless the task draws one for each episode
    touch: Array  # N, at each touch sensor during the last substep


class Task(Simulated, kw_only=True):
    """Rewards are from 0 to 1, and only time ends an episode."""

    _models = Path(__file__).with_name("models")
    _usual_target: ClassVar[tuple[float, ...]] = ()
    _touch_sensors: ClassVar[tuple[str, ...]] = ()
    _starts_clear: ClassVar[bool] = False  # a start with any contact is drawn again
    fully_observed = True

    frame_skip: int = 1

    def world_from(self, qpos: Any, qvel: Any, target: Any = None) -> World:
        """One world in this state, as dm_control has it after `reset_context`."""
        target = jnp.asarray(self._usual_target if target is None else target, float)
        if target.shape != (size := len(self._usual_target),):
            raise ValueError(f"target must have the shape ({size},), got {target.shape}")
        data = physics.forward(self.model, qpos, qvel)
        return World(data.qpos, data.qvel, target, self._touch(data))

    def reset(self, key: Array) -> World:
        model, extras = self._nominal, (self._usual_target, self._touch_sensors)
        blank = World._make(map(jnp.zeros, (model.nq, model.nv, *map(len, extras))))
        if not self._starts_clear:
            return self.world_from(*self._start(key, blank)[:3])

        def draw(carry: tuple[Array, World, Array]) -> tuple[Array, World, Array]:
            count, world, _ = carry
            world = self._start(jvec.random.fold_in(key, count), world)
            touches = physics.forward(self._nominal, world.qpos, world.qvel).ncon > 0
            world, touches = vary_like((world, touches), key)
            return count + 1, world, touches

        first = vary_like((jnp.int32(0), blank, jnp.array(True)), key)
        _, world, touches = lax.while_loop(lambda x: x[2] & (x[0] < _MAX_DRAWS), draw, first)
        return world._replace(qpos=jnp.where(touches, jnp.nan, world.qpos))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        data = physics.step(self.model, world.qpos, world.qvel, action, self.frame_skip)
        world = World(data.qpos, data.qvel, world.target, self._touch(data))
        reward = self._reward(self._data(world), world.target, action)
        return world, nan_if_diverged(reward, data), data.diverged

    def observe(self, world: World) -> Obs:
        touch = {"touch": jnp.log1p(world.touch)} if self._touch_sensors else {}
        return self._observe(self._data(world), world.target) | touch

    def _data(self, world: World) -> physics.Data:
        """Unlike Gymnasium, dm_control reads positions and speeds after the last integration."""
        return physics.forward(self.model, world.qpos, world.qvel)

    def _velocity(self, data: physics.Data) -> Array:
        """Of the centre of mass. Reading it from a sensor would compile all the other sensors."""
        spins, slides = jnp.split(data.cvel[1:], 2, 1)
        velocities = slides + jnp.cross(spins, data.xipos[1:] - data.subtree_com[1])
        masses = self.model.body_mass[1:, None]
        return (masses * velocities).sum(0) / masses.sum()

    def _touch(self, data: physics.Data) -> Array:
        return jnp.array([self._sensor(data, name)[0] for name in self._touch_sensors], float)

    def _random_joints(self, key: Array, first: int = 0) -> Array:
        """The joints from `first` on, anywhere in their ranges, or else in a full turn."""
        low, high = np.nan_to_num(self._nominal.jnt_range[first:], posinf=np.pi, neginf=-np.pi).T
        return between(key, low, high)

    # What a task defines.

    def _start(self, key: Array, world: World) -> World:
        """`world` is all zeros, or the start that was just rejected."""
        return world._replace(qpos=self._random_joints(key))

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        return {"position": data.qpos, "velocity": data.qvel}

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        raise NotImplementedError


def falloff(excess: Array, margin: float) -> Array:
    """A Gaussian that is 1 where there is no excess, and 0.1 at the margin."""
    return jnp.exp(math.log(0.1) * (jax.nn.relu(excess) / margin) ** 2)


def thrift(action: Array) -> Array:
    """A factor that falls from 1 to 0.8 as the controls grow."""
    return 0.8 + 0.2 * jax.nn.relu(1 - action**2).mean()


def share_of(speed: Array, goal: float) -> Array:
    return (speed / goal).clip(0, 1)
