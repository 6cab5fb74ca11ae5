"""Playground's PandaPickCube."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import Simulated, nan_if_diverged, noise

_ARM, _CUBE = np.s_[:7], np.s_[9:12]  # in qpos
_HAND_PARTS = "left_finger_pad", "right_finger_pad", "hand_capsule"
_GRASP = 0.012  # m between the gripper and the cube's centre


class World(NamedTuple):
    qpos: Array
    qvel: Array
    ctrl: Array  # the servos' targets
    target: Array  # [3], m: where the cube should go
    has_reached: Array  # whether the gripper has been around the cube
    obs: Array
    outcome: dict[str, Array]  # of the last step, for the info; zeros at the start


class PandaPickCube(Simulated, kw_only=True):
    """Pick a cube up with a Franka Emika Panda arm, and hold it at a target."""

    _models = Path(__file__).with_name("models")
    _name = "panda_cube"
    _camera: ClassVar[dict[str, Any]] = {"distance": 1.8, "azimuth": 115, "lookat": (0.38, 0, 0.33)}

    max_steps: int | None = 150
    frame_skip: int = 4
    action_scale: float = parameter(0.04, above=0)  # how far an action moves a servo's target
    gripper_box_weight: float = 4.0
    box_target_weight: float = 8.0
    no_floor_collision_weight: float = 0.25
    robot_target_qpos_weight: float = 0.3

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-1.0, 1.0, (self._nominal.nu,), dtype=float)

    def reset(self, key: Array) -> World:
        home, draws = self._nominal.keyframe("home").qpos, noise(key, 5)
        cube = home[_CUBE] + jnp.append(0.2 * draws[:2], 0)
        target = home[_CUBE] + np.array([0, 0, 0.3]) + np.array([0.2, 0.2, 0.1]) * draws[2:]
        return self.world_from(
            jnp.asarray(home).at[_CUBE].set(cube), np.zeros(self._nominal.nv), target
        )

    def world_from(self, qpos: Any, qvel: Any, target: Any = (0.7, 0, 0.33)) -> World:
        """One world that starts in this state, with the servos' targets at home."""
        if np.shape(target) != (3,):
            raise ValueError(f"target must have the shape (3,), got {np.shape(target)}")
        data, ctrl = physics.forward(self.model, qpos, qvel), self._nominal.keyframe("home").ctrl
        world = self._finish(data, jnp.asarray(ctrl), jnp.asarray(target, float), False)[0]
        outcome = jax.tree.map(jnp.zeros_like, world.outcome)
        return world._replace(has_reached=jnp.array(False), outcome=outcome)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        ctrl = (world.ctrl + self.action_scale * action).clip(*self._nominal.ctrlrange.T)
        data = physics.step(self.model, world.qpos, world.qvel, ctrl, self.frame_skip)
        return self._finish(data, ctrl, world.target, world.has_reached)

    def observe(self, world: World) -> Array:
        return world.obs

    def info(self, world: World) -> dict[str, Array]:
        return world.outcome

    def _finish(
        self, data: physics.Data, ctrl: Array, target: Array, has_reached: Any
    ) -> tuple[World, Array, Array]:
        model = self._nominal
        cube, hand = model.body_id("box"), model.site_id("gripper")
        place, axes = data.xpos[cube], data.xmat[cube]
        to_cube, to_target = place - data.site_xpos[hand], target - place
        tilt = (np.eye(3) - axes)[:2].ravel()
        poses = data.site_xpos[hand], data.site_xmat[hand, 1:].ravel(), axes[1:].ravel()
        errors = to_cube, to_target, tilt, ctrl - data.qpos[: model.nu]
        obs = jnp.concatenate([data.qpos, data.qvel, *poses, *errors])

        bend = data.qpos[_ARM] - model.keyframe("home").qpos[_ARM]
        gap, miss, tilt, bend = map(jnp.linalg.norm, (to_cube, to_target, tilt, bend))
        has_reached |= gap < _GRASP
        on_floor = jnp.hstack([self._sensor(data, f"{x}_floor_found") for x in _HAND_PARTS]).any()
        terms = {
            "gripper_box": 1 - jnp.tanh(5 * gap),
            "box_target": has_reached * (1 - jnp.tanh(4.5 * miss + 0.5 * tilt)),
            "no_floor_collision": 1.0 - on_floor,
            "robot_target_qpos": 1 - jnp.tanh(bend),
        }
        paid = {f"reward_{x}": getattr(self, f"{x}_weight") * terms[x] for x in terms}
        is_lost = (abs(place) > 1).any() | (place[2] < 0)
        outcome = {name: x.astype(obs.dtype) for name, x in paid.items()}
        outcome |= {"target_error": miss, "out_of_bounds": is_lost, "diverged": data.diverged}
        outcome["grip"] = (gap < 2 * _GRASP) * (1 - ctrl[-1] / model.ctrlrange[-1, 1])
        world = World(data.qpos, data.qvel, ctrl, target, has_reached, obs, outcome)
        return world, nan_if_diverged(sum(paid.values()), data), is_lost | data.diverged

    def _markers(self, world: World) -> list[tuple[Any, ...]]:
        return [(*world.target, 0.02)]
