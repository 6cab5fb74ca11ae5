"""Reacher-v5."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import physics
from jvec.envs._simulated import noise
from jvec.envs.mujoco._task import Score, Task, World, total


class Reacher(Task, kw_only=True):
    """Bring the tip of a two-link arm to a target."""

    _name = "reacher"
    _gymnasium_file = "reacher.xml"
    fully_observed = True
    _camera: ClassVar[dict[str, Any]] = {"distance": 1.05, "elevation": 65, "lookat": (0, -0.02, 0)}

    max_steps: int | None = 50
    frame_skip: int = 2
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    def observe(self, world: World) -> Array:
        angles, target = world.qpos[:2], world.qpos[2:]
        miss = world.readings["miss"][:2]
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), target, world.qvel[:2], miss])

    def _start(self, key: Array) -> tuple[Array, Array]:
        keys, arm = jvec.random.split(key, 3), self._nominal.qpos0[:-2]
        area, turn = jvec.random.uniform(keys[0], 2)  # the target is uniform in a disc
        bearing = jnp.stack([jnp.cos(math.tau * turn), jnp.sin(math.tau * turn)])
        qpos = jnp.append(arm + 0.1 * noise(keys[1], len(arm)), 0.2 * jnp.sqrt(area) * bearing)
        return qpos, jnp.pad(0.005 * noise(keys[2], len(arm)), (0, 2))

    def _read(self, data: physics.Data) -> dict[str, Array]:
        tip, target = (data.xpos[self._nominal.body_id(name)] for name in ("fingertip", "target"))
        return {"miss": tip - target}

    def _score(self, before: World, after: World, action: Array) -> Score:
        terms = {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(after.readings["miss"]),
            "reward_ctrl": -self.reward_control_weight * (action**2).sum(),
        }
        return total(terms)
