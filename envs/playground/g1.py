"""Playground's joystick task for the Unitree G1."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter
from jvec.envs._simulated import Range, between
from jvec.envs.playground._joystick import (
    Joystick,
    Reading,
    Senses,
    Terms,
    World,
    as_steps,
    overshoot,
)

_COMMAND_STEPS = 501
_UPRIGHT = np.array([0.073, 0, 1])  # the torso's z axis, which leans forwards
_TRIPS = "right_foot_left_foot", "left_foot_right_shin", "right_foot_left_shin"
_BUMPS = "left_hand_left_thigh", "right_hand_right_thigh"


class Schedule(NamedTuple):
    steps: Array  # so far
    push_period: Array  # steps
    phase: Array  # [foot], rad. A foot should be highest at 0
    phase_step: Array  # rad


class G1Joystick(Joystick, kw_only=True):
    """Walk the Unitree G1 humanoid at a commanded velocity, in step with a clock."""

    _name = "g1"
    _camera: ClassVar[dict[str, Any]] = {"distance": 2.5, "azimuth": 140, "height": 0.68}
    _imu_site, _sensor_suffix = "imu_in_pelvis", "_pelvis"
    _frictionloss_scales = 0.5, 2
    _most_centre_shift = 0

    frame_skip: int = 10
    feet: tuple[str, ...] = parameter(("left_foot", "right_foot"), static=True)
    torso: str = parameter("torso_link", static=True)
    keyframe: str = "knees_bent"
    max_foot_height: float = 0.15
    base_height_target: float = 0.5  # m
    max_contact_force: float = 500.0  # N
    lin_vel_x: Range = (-1.0, 1.0)  # m/s, of the commands
    lin_vel_y: Range = (-0.5, 0.5)
    ang_vel_yaw: Range = (-1.0, 1.0)  # rad/s
    pushes: bool = True
    push_intervals: Range = (5.0, 10.0)  # s
    push_magnitudes: Range = (0.1, 2.0)  # m/s

    tracking_lin_vel_weight: float = 1.0
    tracking_ang_vel_weight: float = 0.75
    lin_vel_z_weight: float = 0.0
    ang_vel_xy_weight: float = -0.15
    orientation_weight: float = -2.0
    base_height_weight: float = 0.0
    torques_weight: float = 0.0
    action_rate_weight: float = 0.0
    energy_weight: float = 0.0
    dof_acc_weight: float = 0.0
    feet_clearance_weight: float = 0.0
    feet_air_time_weight: float = 2.0
    feet_slip_weight: float = -0.25
    feet_height_weight: float = 0.0
    feet_phase_weight: float = 1.0
    alive_weight: float = 0.0
    stand_still_weight: float = -1.0
    termination_weight: float = -100.0
    collision_weight: float = -0.1
    contact_force_weight: float = -0.01
    joint_deviation_knee_weight: float = -0.1
    joint_deviation_hip_weight: float = -0.25
    dof_pos_limits_weight: float = -1.0
    pose_weight: float = -0.1

    def _first_joints(self, key: Array) -> Array:
        return self.standing_pose * between(key, 0.5, 1.5, self._nominal.nu)

    def _first_command(self, key: Array) -> Array:
        """One in ten is to stand still."""
        keys, ranges = jvec.random.split(key), (self.lin_vel_x, self.lin_vel_y, self.ang_vel_yaw)
        return jvec.random.bernoulli(keys[0], 0.9) * between(keys[1], *jnp.array(ranges).T)

    def _first_schedule(self, key: Array) -> Schedule:
        keys = jvec.random.split(key)
        period = as_steps(between(keys[0], *self.push_intervals), self.dt)
        phase_step = 2 * np.pi * self.dt * between(keys[1], 1.25, 1.5)
        return Schedule(jnp.int32(0), period, jnp.array([0, np.pi]), phase_step)

    def _disturb(self, key: Array, world: World) -> tuple[World, Array]:
        keys, steps = jvec.random.split(key), world.schedule.steps + 1
        is_due = self.pushes & (steps % world.schedule.push_period == 0)
        bearing, speed = between(keys[0], 0, 2 * np.pi), between(keys[1], *self.push_magnitudes)
        push = is_due * speed * jnp.stack([jnp.cos(bearing), jnp.sin(bearing)])
        return world._replace(qvel=world.qvel.at[:2].add(push)), jnp.zeros(3)

    def _observe(
        self, world: World, noisy: Senses, reading: Reading, force: Array
    ) -> tuple[list[Array], list[Array]]:
        clock = [jnp.cos(world.schedule.phase), jnp.sin(world.schedule.phase)]
        feet = [reading.is_down, reading.foot_velocities.ravel(), world.feet.air_time]
        seen = [*noisy[:3], world.command, *noisy[3:], world.action, *clock]
        return seen, [world.qpos[2], reading.data.actuator_force, *feet]

    def _has_fallen(self, reading: Reading) -> Array:
        return (self._sensor(reading.data, "upvector_torso")[2] < 0) | self._any(reading, _TRIPS)

    def _any(self, reading: Reading, contacts: tuple[str, ...]) -> Array:
        return jnp.hstack([self._sensor(reading.data, f"{x}_found") for x in contacts]).any()

    def _reward_terms(self, shared: Terms, world: World, reading: Reading, landed: Array) -> Terms:
        data, model, bends = reading.data, self._nominal, reading.senses.joint_pos

        def of_torso(name: str) -> Array:
            return self._sensor(data, f"{name}_torso")

        def deviation(joint: str) -> Any:
            ids = (model.joint_id(f"{side}_{joint}_joint") for side in ("left", "right"))
            return sum(abs(bends[id - 1]) for id in ids)

        low, high = model.jnt_range[1:].T
        margin = (high - low) * (1 - self.soft_joint_pos_limit_factor) / 2
        loads = jnp.stack([abs(self._sensor(data, f"{x}_force")[2]) for x in self.feet])
        speed, steps_left = jnp.hypot(*reading.velocity[:2]), world.command[1] > 0.1
        is_moving = (speed > 0.1) | (abs(reading.spin[2]) > 0.1)
        is_moving |= jnp.linalg.norm(world.command) > 0.01
        lift = 1 - abs(world.schedule.phase) / np.pi
        heights = self.max_foot_height * lift**2 * (3 - 2 * lift)
        return shared | {
            "lin_vel_z": reading.velocity[2] ** 2 + of_torso("global_linvel")[2] ** 2,
            "ang_vel_xy": (of_torso("global_angvel")[:2] ** 2).sum(),
            "orientation": ((of_torso("upvector") - _UPRIGHT) ** 2).sum(),
            "base_height": (world.qpos[2] - self.base_height_target) ** 2,
            "torques": abs(data.actuator_force).sum(),
            "dof_acc": (data.qacc[6:] ** 2).sum(),
            "feet_air_time": ((world.feet.air_time - 0.2).clip(max=0.3) * landed).sum(),
            "feet_slip": speed * reading.is_down.sum(),
            "feet_phase": jnp.exp(-((reading.foot_heights - heights) ** 2).sum() / 0.01)
            * is_moving,
            "alive": 1.0,
            "collision": self._any(reading, _BUMPS),
            "contact_force": (loads - self.max_contact_force).clip(0).sum(),
            "joint_deviation_knee": deviation("knee"),
            # Playground sums each hip's error against all four weights, two of which can be 0.
            "joint_deviation_hip": (deviation("hip_yaw") + deviation("hip_roll"))
            * (4 - 2 * steps_left),
            "dof_pos_limits": overshoot(world.qpos[7:], low + margin, high - margin),
            "pose": (bends**2).sum(),
        }

    def _move_on(self, key: Array, world: World) -> World:
        steps, _, phase, phase_step = world.schedule
        phase = (phase + phase_step + np.pi) % (2 * np.pi) - np.pi
        is_due = (steps + 1) % _COMMAND_STEPS == 0
        return world._replace(
            command=jnp.where(is_due, self._first_command(key), world.command),
            schedule=world.schedule._replace(steps=steps + 1, phase=phase),
        )
