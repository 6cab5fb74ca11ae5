"""What the tasks share that move over the ground."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jvec import parameter
from jvec.envs.mujoco._task import Score, Task, World, total


class Locomotion(Task, kw_only=True):
    _ground_axes = 1
    fully_observed = True

    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = parameter(0.1, at_least=0)
    exclude_current_positions_from_observation: bool = parameter(True, static=True)

    def observe(self, world: World) -> Array:
        skipped = self._ground_axes * self.exclude_current_positions_from_observation
        return jnp.concatenate([world.qpos[skipped:], world.qvel])

    def info(self, world: World) -> dict[str, Array]:
        return world.outcome | self._whereabouts(world)

    def _whereabouts(self, world: World) -> dict[str, Array]:
        if self._ground_axes == 1:
            return {"x_position": world.qpos[0]}
        x, y = world.qpos[:2]
        return {"x_position": x, "y_position": y, "distance_from_origin": jnp.hypot(x, y)}


class Runner(Locomotion, kw_only=True):
    """Paid for speed along x: of the first coordinates, or of a point `readings["lead"]` ahead."""

    forward_reward_weight: float = 1.0

    def _score(self, before: World, after: World, action: Array) -> Score:
        moved = (after.qpos - before.qpos)[: self._ground_axes]
        moved += after.readings.get("lead", 0) - before.readings.get("lead", 0)
        velocity = moved / self.dt
        terms = {
            "reward_forward": self.forward_reward_weight * velocity[0],
            "reward_ctrl": -self.ctrl_cost_weight * (action**2).sum(),
        }
        others, terminated = self._judge(after)
        velocities = dict(zip(("x_velocity", "y_velocity"), velocity, strict=False))
        return total(terms | others, terminated, **velocities)

    def _judge(self, world: World) -> tuple[dict[str, Array], Any]:
        """Further terms of the reward, and whether the episode ends."""
        return {}, False


class UprightRunner(Runner, kw_only=True):
    """A runner that is also paid for not falling."""

    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True

    def _judge(self, world: World) -> tuple[dict[str, Array], Any]:
        is_healthy = self._is_healthy(world)
        terminated = ~is_healthy & self.terminate_when_unhealthy
        return {"reward_survive": self.healthy_reward * is_healthy}, terminated

    def _is_healthy(self, world: World) -> Array:
        raise NotImplementedError
