"""dm_control's manipulator."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import between
from jvec.envs.dm_control._task import XZ, Obs, Task, World, falloff

_ARM_JOINTS = "arm_root arm_shoulder arm_elbow arm_wrist finger fingertip thumb thumbtip"
_THUMB, _FINGER, _BALL = 4, 6, 8  # where their joints start
_TARGET_DEPTH = 0.001  # m: the target's y


class DMCManipulator(Task, kw_only=True):
    """Grasp a ball with a planar arm, and bring it to a target."""

    _name = "manipulator"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1.7, "elevation": 3, "lookat": (0, 0, 0.45)}
    _usual_target = 0.4, 0.4, 0  # x, z and an angle about y
    _touch_sensors = tuple(
        f"{x}_touch" for x in ("palm", "finger", "thumb", "fingertip", "thumbtip")
    )
    _starts_clear = True

    frame_skip: int = 10
    fully_observable: bool = parameter(True, static=True)  # or else it sees only the arm

    @property
    def fully_observed(self) -> bool:  # type: ignore[override]
        return self.fully_observable

    def _start(self, key: Array, world: World) -> World:
        """The ball is in the hand or at the target, each one time in ten, or else in flight."""
        keys, model = jvec.random.split(key, 5), self._nominal
        qpos = self._random_joints(keys[0])
        qpos = qpos.at[_FINGER].set(qpos[_THUMB])
        target = between(keys[1], np.array([-0.4, 0.1, -np.pi]), np.array([0.4, 0.4, np.pi]))
        data, grasp = physics.forward(model, qpos, world.qvel), model.site_id("grasp")
        across, up = data.site_xmat[grasp, XZ, 0]
        in_hand = jnp.append(data.site_xpos[grasp, XZ], np.pi - jnp.arctan2(up, across))
        in_flight = between(keys[2], np.array([-0.5, 0, 0]), np.array([0.5, 0.7, 2 * np.pi]))
        chance = jvec.random.uniform(keys[3])
        ball = jnp.select([chance < 0.1, chance < 0.2], [in_hand, target], in_flight)
        # As in dm_control, a ball that is not thrown keeps the speed of a start that was rejected.
        speed = jnp.where(chance < 0.2, world.qvel[_BALL], between(keys[4], -5, 5))
        return World(
            qpos.at[_BALL:].set(ball), world.qvel.at[_BALL].set(speed), target, world.touch
        )

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        model = self._nominal
        joints = [model.joint_id(name) for name in _ARM_JOINTS.split()]
        angles, speeds = (jnp.stack([x[i] for i in joints]) for x in (data.qpos, data.qvel))
        arm = {"arm_pos": jnp.stack([jnp.sin(angles), jnp.cos(angles)], 1), "arm_vel": speeds}
        if not self.fully_observable:
            return arm

        def pose(name: str) -> Array:
            return jnp.append(
                data.xpos[model.body_id(name), XZ], data.xquat[model.body_id(name), ::2]
            )

        x, z, angle = target
        return arm | {
            "hand_pos": pose("hand"),
            "object_pos": pose("ball"),
            "object_vel": data.qvel[_BALL:],
            "target_pos": jnp.stack([x, z, jnp.cos(angle / 2), jnp.sin(angle / 2)]),
        }

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        miss = data.site_xpos[self._nominal.site_id("ball"), XZ] - target[:2]
        return falloff(jnp.sqrt((miss**2).sum() + _TARGET_DEPTH**2) - 0.01, 0.02)

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(world.target[0], _TARGET_DEPTH, world.target[1], 0.02)]
