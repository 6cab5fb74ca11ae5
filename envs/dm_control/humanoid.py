"""dm_control's humanoid."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import in_frame
from jvec.envs.dm_control._task import Obs, Task, World, falloff, share_of, thrift

_HEAD_HEIGHT = 1.4  # m, when standing
_EXTREMITIES = "left_hand", "left_foot", "right_hand", "right_foot"


class DMCHumanoid(Task, kw_only=True):
    """Get a humanoid of 21 joints up from a fall, and stand, walk or run."""

    _name = "humanoid"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.5, "height": 0.9}
    _starts_clear = True

    frame_skip: int = 5
    move_speed: float = parameter(1.0, at_least=0, static=True)  # m/s; 0 is standing

    def _start(self, key: Array, world: World) -> World:
        keys = jvec.random.split(key)
        turn = jvec.random.uniform(keys[0], 4)  # as in dm_control, not uniform over rotations
        root = jnp.append(self._nominal.qpos0[:3], turn / jnp.linalg.norm(turn))
        return world._replace(qpos=jnp.append(root, self._random_joints(keys[1], 1)))

    def _observe(self, data: physics.Data, target: Array) -> Obs:
        body_id = self._nominal.body_id
        limbs = (data.xpos[body_id(name)] - data.xpos[1] for name in _EXTREMITIES)
        return {
            "joint_angles": data.qpos[7:],
            "head_height": data.xpos[body_id("head"), 2],
            "extremities": jnp.concatenate([in_frame(data.xmat[1], x) for x in limbs]),
            "torso_vertical": data.xmat[1, 2],
            "com_velocity": self._velocity(data),
            "velocity": data.qvel,
        }

    def _reward(self, data: physics.Data, target: Array, action: Array) -> Array:
        obs = self._observe(data, target)
        tall = falloff(_HEAD_HEIGHT - obs["head_height"], _HEAD_HEIGHT / 4)
        standing = tall * share_of(1 + obs["torso_vertical"][2], 1.9) * thrift(action)
        velocity = obs["com_velocity"][:2]
        if not self.move_speed:
            return standing * falloff(abs(velocity), 2).mean()
        return standing * (1 + 5 * share_of(jnp.linalg.norm(velocity), self.move_speed)) / 6
