"""InvertedPendulum-v5."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter
from jvec.envs.mujoco._task import Score, Task, World, total


class InvertedPendulum(Task, kw_only=True):
    """Push a cart to keep its pole within 0.2 rad of upright."""

    _name = "inverted_pendulum"
    _gymnasium_file = "inverted_pendulum.xml"
    fully_observed = True
    _camera: ClassVar[dict[str, Any]] = {"distance": 3, "lookat": (0, 0, 0.25)}

    frame_skip: int = 2
    reset_noise_scale: float = parameter(0.01, at_least=0)

    def observe(self, world: World) -> Array:
        return jnp.concatenate([world.qpos, world.qvel])

    def _score(self, before: World, after: World, action: Array) -> Score:
        has_fallen = abs(after.qpos[1]) > 0.2
        return total({"reward_survive": (~has_fallen).astype(float)}, has_fallen)
