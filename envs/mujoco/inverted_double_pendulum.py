"""InvertedDoublePendulum-v5."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jvec import parameter, physics
from jvec.envs.mujoco._task import Score, Task, World, total


class InvertedDoublePendulum(Task, kw_only=True):
    """Push a cart to keep the tip of its jointed pole above 1 m."""

    _name = "inverted_double_pendulum"
    _gymnasium_file = "inverted_double_pendulum.xml"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.4, "lookat": (0, 0, 0.5)}
    _normal_speeds = True

    healthy_reward: float = 10.0
    reset_noise_scale: float = parameter(0.1, at_least=0)

    def observe(self, world: World) -> Array:
        cart, angles = world.qpos[:1], world.qpos[1:]
        rates = jnp.concatenate([world.qvel, world.readings["force_of_the_rail_end"]])
        return jnp.concatenate([cart, jnp.sin(angles), jnp.cos(angles), jnp.clip(rates, -10, 10)])

    def _read(self, data: physics.Data) -> dict[str, Array]:
        return {"tip": data.site_xpos[0], "force_of_the_rail_end": data.qfrc_constraint[:1]}

    def _score(self, before: World, after: World, action: Array) -> Score:
        x, _, height = after.readings["tip"]
        has_fallen = height <= 1
        terms = {
            "reward_survive": self.healthy_reward * ~has_fallen,
            "distance_penalty": -(0.01 * x**2 + (height - 2) ** 2),
            "velocity_penalty": -(1e-3 * after.qvel[1] ** 2 + 5e-3 * after.qvel[2] ** 2),
        }
        return total(terms, has_fallen)
