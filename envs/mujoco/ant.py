"""Ant-v5."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs._simulated import Range
from jvec.envs.mujoco._locomotion import UprightRunner
from jvec.envs.mujoco._task import World


class Ant(UprightRunner, kw_only=True):
    """Run on four legs, with the torso neither too low nor too high."""

    _name = "ant"
    _gymnasium_file = "ant.xml"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.6, "elevation": 30, "height": 0.4}
    _ground_axes = 2
    _normal_speeds = True
    fully_observed = True

    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    main_body: int | str = parameter(1, static=True)  # whose speed is paid
    healthy_z_range: Range = (0.2, 1.0)  # m
    contact_force_range: Range = (-1.0, 1.0)
    include_cfrc_ext_in_observation: bool = parameter(True, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self._nominal.description.body_name.tolist()
        if self.main_body not in (*range(len(names)), *filter(None, names)):
            raise ValueError(
                f"Ant: main_body must be below {len(names)}, or one of {[*filter(None, names)]}; "
                f"got {self.main_body!r}"
            )

    def observe(self, world: World) -> Array:
        forces = [self._contact_forces(world)[1:].ravel()] * self.include_cfrc_ext_in_observation
        return jnp.concatenate([super().observe(world), *forces])

    def _read(self, data: physics.Data) -> dict[str, Array]:
        body = self.main_body
        position = data.xpos[self._nominal.body_id(body) if isinstance(body, str) else body]
        return {"lead": position[:2] - data.qpos[:2], "cfrc_ext": data.cfrc_ext}

    def _contact_forces(self, world: World) -> Array:
        return jnp.clip(world.readings["cfrc_ext"], *self.contact_force_range)

    def _judge(self, world: World) -> tuple[dict[str, Array], Any]:
        terms, terminated = super()._judge(world)
        cost = self.contact_cost_weight * (self._contact_forces(world) ** 2).sum()
        return terms | {"reward_contact": -cost}, terminated

    def _is_healthy(self, world: World) -> Array:
        low, high = self.healthy_z_range
        return (low <= world.qpos[2]) & (world.qpos[2] <= high)
