"""What the two humanoids share."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs._simulated import Range
from jvec.envs.mujoco._locomotion import Locomotion
from jvec.envs.mujoco._task import World

# What each reading starts with that is not observed: the world's row, or the free joint's dofs.
_SKIPPED = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}


class Human(Locomotion, kw_only=True):
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.4, "azimuth": 120, "height": 0.85}
    _ground_axes = 2
    fully_observed = True

    reset_noise_scale: float = 1e-2
    include_cinert_in_observation: bool = parameter(True, static=True)
    include_cvel_in_observation: bool = parameter(True, static=True)
    include_qfrc_actuator_in_observation: bool = parameter(True, static=True)
    include_cfrc_ext_in_observation: bool = parameter(True, static=True)

    def observe(self, world: World) -> Array:
        readings = [
            world.readings[name][skipped:].ravel()
            for name, skipped in _SKIPPED.items()
            if getattr(self, f"include_{name}_in_observation")
        ]
        return jnp.concatenate([super().observe(world), *readings])

    def info(self, world: World) -> dict[str, Array]:
        tendons = {name: world.readings[name] for name in ("tendon_length", "tendon_velocity")}
        return super().info(world) | tendons

    def _read(self, data: physics.Data) -> dict[str, Array]:
        tendons = {"tendon_length": data.ten_length, "tendon_velocity": data.ten_velocity}
        return {name: getattr(data, name) for name in _SKIPPED} | tendons


def contact_cost(world: World, weight: float, bounds: Range) -> Array:
    return jnp.clip(weight * (world.readings["cfrc_ext"] ** 2).sum(), *bounds)
