"""Playground's joystick task for the Unitree Go1, or for a quadruped of your own."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import Range, between, noise
from jvec.envs.playground._joystick import (
    Joystick,
    Reading,
    Senses,
    Terms,
    World,
    as_steps,
    overshoot,
)

_COMMAND_SECONDS = 5  # the mean time between draws


class Schedule(NamedTuple):
    """Kicks come in a cycle: a wait, and then a force that rises and falls."""

    command_steps: Array  # until the next draw
    clock: Array  # steps into the cycle
    wait: Array  # steps
    duration: Array  # s
    strength: Array  # m/s
    bearing: Array  # rad


class QuadrupedJoystick(Joystick, kw_only=True):
    """Walk a quadruped at a commanded velocity. The built-in robot is the Unitree Go1."""

    _camera: ClassVar[dict[str, Any]] = {"distance": 1.4, "azimuth": 120, "height": 0.22}
    _frictionloss_scales = 0.9, 1.1
    _most_centre_shift = 0.05

    feet: tuple[str, ...] = parameter(("FR", "FL", "RR", "RL"), static=True)
    torso: str = parameter("trunk", static=True)
    rough_terrain: bool = parameter(False, static=True)
    kp: float | None = parameter(None, above=0)  # N m/rad; None keeps the model's
    kd: float | None = parameter(None, at_least=0)  # N m s/rad
    max_command: Any = parameter((1.5, 0.8, 1.2), at_least=0)
    command_chances: Any = parameter((0.9, 0.25, 0.5), at_least=0, at_most=1)  # of not being 0
    kicks: bool = parameter(False, static=True)
    velocity_kick: Range = (0.0, 3.0)  # m/s
    kick_durations: Range = (0.05, 0.2)  # s
    kick_wait_times: Range = (1.0, 3.0)  # s

    tracking_lin_vel_weight: float = 1.0
    tracking_ang_vel_weight: float = 0.5
    lin_vel_z_weight: float = -0.5
    ang_vel_xy_weight: float = -0.05
    orientation_weight: float = -5.0
    dof_pos_limits_weight: float = -1.0
    pose_weight: float = 0.5
    termination_weight: float = -1.0
    stand_still_weight: float = -1.0
    torques_weight: float = -0.0002
    action_rate_weight: float = -0.01
    energy_weight: float = -0.001
    feet_clearance_weight: float = -2.0
    feet_height_weight: float = -0.2
    feet_slip_weight: float = -0.1
    feet_air_time_weight: float = 0.1

    def __post_init__(self) -> None:
        for name in "max_command", "command_chances":
            if np.shape(value := getattr(self, name)) != (3,):
                raise ValueError(
                    f"{name} needs 3 numbers: forwards, sideways, turning; got {value}"
                )
            if isinstance(value, list | tuple):
                object.__setattr__(self, name, tuple(1.0 * x for x in value))
        super().__post_init__()

    @property
    def _name(self) -> str:  # type: ignore[override]
        return "go1_rough" if self.rough_terrain else "go1"

    def _with_options(self, model: physics.Model) -> physics.Model:
        if self.kp is not None:
            gain = jnp.asarray(model.actuator_gainprm).at[:, 0].set(self.kp)
            bias = jnp.asarray(model.actuator_biasprm).at[:, 1].set(-self.kp)
            model = model.replace(actuator_gainprm=gain, actuator_biasprm=bias)
        if self.kd is not None:
            model = model.replace(dof_damping=jnp.asarray(model.dof_damping).at[6:].set(self.kd))
        return super()._with_options(model)

    def _first_command(self, key: Array) -> Array:
        return jnp.asarray(self.max_command) * noise(key, 3)

    def _command_steps(self, key: Array) -> Array:
        return as_steps(-_COMMAND_SECONDS * jnp.log1p(-jvec.random.uniform(key)), self.dt)

    def _first_schedule(self, key: Array) -> Schedule:
        keys = jvec.random.split(key, 4)
        return Schedule(
            self._command_steps(keys[0]),
            jnp.int32(0),
            as_steps(between(keys[1], *self.kick_wait_times), self.dt),
            between(keys[2], *self.kick_durations),
            between(keys[3], *self.velocity_kick),
            jnp.zeros(()),
        )

    def _disturb(self, key: Array, world: World) -> tuple[World, Array]:
        if not self.kicks:
            return world, jnp.zeros(3)
        _, clock, wait, duration, strength, bearing = world.schedule
        steps = clock - wait  # into the kick
        peak = 0.5 * self._nominal.body_mass.sum() * strength / duration
        force = jnp.where(steps >= 0, peak * jnp.sin(np.pi * steps * self.dt / duration), 0)
        schedule = world.schedule._replace(
            clock=jnp.where(steps >= as_steps(duration, self.dt), 0, clock + 1),
            bearing=jnp.where(steps >= 0, bearing, between(key, 0, 2 * np.pi)),
        )
        direction = jnp.array([jnp.cos(bearing), jnp.sin(bearing), 0])
        return world._replace(schedule=schedule), force * direction

    def _observe(
        self, world: World, noisy: Senses, reading: Reading, force: Array
    ) -> tuple[list[Array], list[Array]]:
        feet = [world.feet.is_down, reading.foot_velocities.ravel(), world.feet.air_time]
        kick = [force, world.schedule.clock >= world.schedule.wait]
        return [*noisy, world.action, world.command], [reading.data.actuator_force, *feet, *kick]

    def _reward_terms(self, shared: Terms, world: World, reading: Reading, landed: Array) -> Terms:
        torques, is_moving = reading.data.actuator_force, jnp.linalg.norm(world.command) > 0.01
        limits = self._nominal.jnt_range[1:].T * self.soft_joint_pos_limit_factor
        joints_in_leg = self._nominal.nu // len(self.feet)
        is_knee = np.arange(1, self._nominal.nu + 1) % joints_in_leg == 0
        slips = (reading.foot_velocities[:, :2] ** 2).sum(1) * reading.is_down
        return shared | {
            "lin_vel_z": reading.velocity[2] ** 2,
            "ang_vel_xy": (reading.spin[:2] ** 2).sum(),
            "orientation": (reading.axes[:2, 2] ** 2).sum(),
            "dof_pos_limits": overshoot(world.qpos[7:], *limits),
            "pose": jnp.exp(-(np.where(is_knee, 0.1, 1) * reading.senses.joint_pos**2).sum()),
            "torques": jnp.linalg.norm(torques) + abs(torques).sum(),
            "feet_height": shared["feet_height"] * is_moving,
            "feet_slip": slips.sum() * is_moving,
            "feet_air_time": ((world.feet.air_time - 0.1) * landed).sum() * is_moving,
        }

    def _reward(self, total: Array) -> Array:
        return total.clip(0, 10_000)

    def _move_on(self, key: Array, world: World) -> World:
        """At a draw, each part of the command changes with a chance of a half."""
        keys, steps = jvec.random.split(key, 4), world.schedule.command_steps - 1
        is_set = jvec.random.bernoulli(keys[0], jnp.asarray(self.command_chances))
        changes = (steps <= 0) & jvec.random.bernoulli(keys[1], 0.5, 3)
        command = jnp.where(changes, is_set * self._first_command(keys[2]), world.command)
        steps = jnp.where(steps <= 0, self._command_steps(keys[3]), steps)
        return world._replace(
            command=command, schedule=world.schedule._replace(command_steps=steps)
        )
