"""Humanoid-v5."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jvec import physics
from jvec.envs._simulated import Range
from jvec.envs.mujoco._human import Human, contact_cost
from jvec.envs.mujoco._locomotion import UprightRunner
from jvec.envs.mujoco._task import World, is_within


class Humanoid(Human, UprightRunner, kw_only=True):
    """Run on two legs in three dimensions, without falling."""

    _name = "humanoid"
    _gymnasium_file = "humanoid.xml"

    forward_reward_weight: float = 1.25
    healthy_reward: float = 5.0
    contact_cost_weight: float = 5e-7
    contact_cost_range: Range = (-math.inf, 10.0)
    healthy_z_range: Range = (1.0, 2.0)  # m

    def _read(self, data: physics.Data) -> dict[str, Array]:
        centre = jnp.average(data.xipos, 0, self.model.body_mass)
        return super()._read(data) | {"lead": centre[:2] - data.qpos[:2]}

    def _judge(self, world: World) -> tuple[dict[str, Array], Any]:
        terms, terminated = super()._judge(world)
        cost = contact_cost(world, self.contact_cost_weight, self.contact_cost_range)
        return terms | {"reward_contact": -cost}, terminated

    def _is_healthy(self, world: World) -> Array:
        return is_within(world.qpos[2], self.healthy_z_range)
