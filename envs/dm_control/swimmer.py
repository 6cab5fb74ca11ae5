"""dm_control's swimmer."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import in_frame, noise
from jvec.envs.dm_control._task import Obs, Task, World

_TARGET_RADIUS = 0.1  # m
_FIRST_LINK_SENSOR = 12  # from there, each link has a velocimeter and a gyro


class DMCSwimmer(Task, kw_only=True):
    """Swim a chain of links through a fluid, nose first, to a target."""

    _camera: ClassVar[dict[str, Any]] = {"distance": 3, "elevation": 65}
    _usual_target = 1, 1

    frame_skip: int = 15
    n_links: int = parameter(6, static=True)

    def __post_init__(self) -> None:
        if self.n_links not in (6, 15):
            raise ValueError(f"DMCSwimmer: n_links must be 6 or 15, got {self.n_links!r:.200}")
        super().__post_init__()

    @property
    def _name(self) -> str:  # type: ignore[override]
        return f"swimmer{self.n_links}"

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key, 3)
        target = jnp.where(jvec.random.bernoulli(keys[0], 0.2), 0.3, 2) * noise(keys[1], 2)
        return world._replace(qpos=jnp.pad(self._random_joints(keys[2], 2), (2, 0)), target=target)

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        links = data.sensordata[_FIRST_LINK_SENSOR:].reshape(-1, 6)
        nose = data.geom_xpos[self._nominal.geom_id("nose"), :2]
        return {
            "joints": data.qpos[3:],
            "to_target": in_frame(data.xmat[1, :2, :2], target - nose),
            "body_velocities": jnp.concatenate([links[:, :2], links[:, 5:]], 1).ravel(),
        }

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        miss = (jnp.hypot(*self._observe(data, target)["to_target"]) - _TARGET_RADIUS).clip(0)
        return 1 / (1 + 9 * (miss / (5 * _TARGET_RADIUS)) ** 2)

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(*world.target, 0, _TARGET_RADIUS)]
