"""What legged robots share: senses, noise, feet, randomised dynamics and the order of a step."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._simulated import Range, Simulated, between, in_frame, nan_if_diverged, noise

Terms = dict[str, Any]


class Senses(NamedTuple):
    """What the robot measures. Vectors are in the axes of its inertial measurement unit."""

    linvel: Array  # m/s
    gyro: Array  # rad/s
    gravity: Array  # a unit vector
    joint_pos: Array  # rad, from the standing pose
    joint_vel: Array  # rad/s


class Feet(NamedTuple):
    """`[foot]` of each."""

    is_down: Array
    air_time: Array  # s since it was last down
    peak: Array  # m: its greatest height since then


class Dynamics(NamedTuple):
    """One episode's departures from the model."""

    friction: Array  # of the feet on the ground
    frictionloss_scale: Array  # [nv]
    armature_scale: Array  # [nv]
    mass_scale: Array  # [body]
    load: Array  # kg, added to the torso
    centre_shift: Array  # [3], m: of the torso's centre of mass
    joint_offsets: Array  # rad: what each joint's encoder adds to the true angle


class World(NamedTuple):
    qpos: Array
    qvel: Array
    command: Array  # m/s forwards, m/s to the left, and rad/s anticlockwise
    action: Array  # the last one
    feet: Feet
    schedule: Any  # the task's clocks, such as for new commands and for pushes
    dynamics: Dynamics | None
    obs: Array
    privileged: Array
    outcome: dict[str, Array]  # of the last step, for the info; zeros at the start


class Reading(NamedTuple):
    """The robot after a step, without noise."""

    data: physics.Data
    senses: Senses
    axes: Array  # [3, 3]: of the inertial measurement unit, as columns
    acceleration: Array
    foot_heights: Array
    foot_velocities: Array  # [foot, 3]
    is_down: Array  # [foot]

    @property
    def velocity(self) -> Array:
        """In the world's axes, as is `spin`."""
        return in_frame(self.axes.T, self.senses.linvel)

    @property
    def spin(self) -> Array:
        return in_frame(self.axes.T, self.senses.gyro)


class Joystick(Simulated, kw_only=True):
    """Follow a commanded velocity. An action moves the servos' targets from the standing pose.

    `global_state` has privileged observations, for a critic. Each reward term has a field that
    ends in `_weight`.
    """

    _models = Path(__file__).with_name("models")
    _imu_site: ClassVar[str] = "imu"
    _sensor_suffix: ClassVar[str] = ""
    _frictionloss_scales: ClassVar[Range]
    _most_centre_shift: ClassVar[float]  # m

    feet: tuple[str, ...] = parameter(static=True)  # their sites
    torso: str = parameter(static=True)  # its body
    keyframe: str = parameter("home", static=True)  # of the standing pose
    randomize: bool = parameter(False, static=True)  # draw other dynamics for each episode
    action_scale: float = 0.5  # rad
    soft_joint_pos_limit_factor: float = 0.95
    tracking_sigma: float = parameter(0.25, above=0)
    max_foot_height: float = parameter(0.1, above=0)  # m
    noise_level: float = parameter(1.0, at_least=0)  # a factor on the half-widths that follow
    linvel_noise: float = parameter(0.1, at_least=0)
    gyro_noise: float = parameter(0.2, at_least=0)
    gravity_noise: float = parameter(0.05, at_least=0)
    joint_pos_noise: float = parameter(0.03, at_least=0)
    joint_vel_noise: float = parameter(1.5, at_least=0)

    def __post_init__(self) -> None:
        if isinstance(self.feet, str) or not self.feet:
            raise ValueError(f"feet must list the names of the feet's sites, got {self.feet!r}")
        object.__setattr__(self, "feet", tuple(self.feet))
        super().__post_init__()
        if self.xml_file is None:
            return
        model = self._nominal
        if (model.nq, model.nv) != (7 + model.nu, 6 + model.nu):
            raise ValueError(
                f"{self.xml_file} needs a free joint first, and then a servo for each other joint; "
                f"it has {model.nv} degrees of freedom and {model.nu} actuators"
            )

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-1.0, 1.0, (self._nominal.nu,), dtype=float)

    @property
    def standing_pose(self) -> np.ndarray:
        """`[joint]`, in rad: the servos' targets for an action of zeros."""
        return self._nominal.keyframe(self.keyframe).qpos[7:]

    def reset(self, key: Array) -> World:
        keys = jvec.random.split(key, 4)
        home, draws = self._nominal.keyframe(self.keyframe).qpos, noise(keys[0], 9)
        (w, x, y, z), cosine, sine = home[3:7], jnp.cos(1.57 * draws[2]), jnp.sin(1.57 * draws[2])
        turned = cosine * home[3:7] + sine * np.array([-z, y, -x, w])  # about its own z axis
        place = home[:3] + jnp.append(0.5 * draws[:2], 0)
        qpos = jnp.concatenate([place, turned, self._first_joints(keys[1])])
        qvel = jnp.pad(0.5 * draws[3:], (0, self._nominal.nu))
        return self.world_from(qpos, qvel, self._first_command(keys[2]), keys[3])

    def world_from(
        self, qpos: Any, qvel: Any, command: Any = (0, 0, 0), key: Array | None = None
    ) -> World:
        """One world that starts in this state. `key` draws its noise, schedule and dynamics."""
        if np.shape(command) != (3,):
            raise ValueError(f"command must have the shape (3,), got {np.shape(command)}")
        keys = jvec.random.split(jax.random.key(0) if key is None else key, 3)
        dynamics, none = self._draw_dynamics(keys[2]) if self.randomize else None, jnp.zeros(0)
        feet = Feet(*(jnp.zeros(len(self.feet), kind) for kind in (bool, float, float)))
        qpos, qvel, command = (jnp.asarray(x, float) for x in (qpos, qvel, command))
        action, schedule = jnp.zeros(self._nominal.nu), self._first_schedule(keys[0])
        world = World(qpos, qvel, command, action, feet, schedule, dynamics, none, none, {})
        # Only the accelerometer needs the solver, which a reset is thus spared.
        reading = self._simulate(world, None, None)._replace(acceleration=jnp.zeros(3))
        world = self._with_observations(keys[1], world, reading, jnp.zeros(3))
        outcome = jax.eval_shape(lambda: self._score(world, reading, world.action, feet.is_down)[2])
        return world._replace(outcome=jax.tree.map(jnp.zeros_like, outcome))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        keys = jvec.random.split(key, 3)
        world, force = self._disturb(keys[0], world)
        no_forces = np.zeros((len(self._nominal.body_mass), 6))
        forces = jnp.asarray(no_forces).at[self._nominal.body_id(self.torso), :3].set(force)
        reading = self._simulate(world, self.standing_pose + self.action_scale * action, forces)
        data, (was_down, air_time, peak) = reading.data, world.feet
        landed = reading.is_down & (air_time > 0)
        swing = Feet(was_down, air_time + self.dt, jnp.maximum(peak, reading.foot_heights))

        # As in Playground, the observation has the last step's action, and the old command.
        world = world._replace(qpos=data.qpos, qvel=data.qvel, feet=swing)
        world = self._with_observations(keys[1], world, reading, force)
        reward, fell, outcome = self._score(world, reading, action, landed)
        feet = Feet(reading.is_down, *(jnp.where(reading.is_down, 0, x) for x in swing[1:]))
        world = world._replace(action=jnp.asarray(action, float), feet=feet, outcome=outcome)
        return self._move_on(keys[2], world), nan_if_diverged(reward, data), fell | data.diverged

    def observe(self, world: World) -> Array:
        return world.obs

    def global_state(self, world: World) -> Array:
        return jnp.concatenate([world.obs, world.privileged])

    def info(self, world: World) -> dict[str, Array]:
        return world.outcome

    def _simulate(self, world: World, targets: Array | None, forces: Array | None) -> Reading:
        """Step, or with no targets only read the sensors. `qpos` holds what the encoders say."""
        offsets: Any = np.zeros(self._nominal.nq)
        if world.dynamics is not None:
            offsets = jnp.pad(world.dynamics.joint_offsets, (7, 0))
        start = self._with_options(self._varied(world.dynamics)), world.qpos - offsets, world.qvel
        if targets is None:
            data = physics.forward(*start, start[1][7:])
        else:
            data = physics.step(*start, targets - offsets[7:], self.frame_skip, xfrc_applied=forces)
        return self._read(data._replace(qpos=data.qpos + offsets))

    def _read(self, data: physics.Data) -> Reading:
        model, names = self._nominal, ("local_linvel", "gyro", "accelerometer")
        linvel, gyro, acceleration = (self._sensor(data, x + self._sensor_suffix) for x in names)
        axes = data.site_xmat[model.site_id(self._imu_site)]
        return Reading(
            data,
            Senses(linvel, gyro, -axes[2], data.qpos[7:] - self.standing_pose, data.qvel[6:]),
            axes,
            acceleration,
            jnp.stack([data.site_xpos[model.site_id(foot), 2] for foot in self.feet]),
            jnp.stack([self._sensor(data, f"{foot}_global_linvel") for foot in self.feet]),
            jnp.stack([self._sensor(data, f"{foot}_floor_found")[0] > 0 for foot in self.feet]),
        )

    def _with_observations(self, key: Array, world: World, reading: Reading, force: Array) -> World:
        true = reading.senses
        noisy = Senses._make(
            x + self.noise_level * getattr(self, f"{name}_noise") * noise(key, len(x))
            for name, x, key in zip(true._fields, true, jvec.random.split(key, 5), strict=True)
        )
        seen, others = self._observe(world, noisy, reading, force)
        root = true.gyro, reading.acceleration, true.gravity, true.linvel, reading.spin
        privileged = *root, true.joint_pos, true.joint_vel, *others
        return world._replace(obs=jnp.hstack(seen), privileged=jnp.hstack(privileged))

    def _score(
        self, world: World, reading: Reading, action: Array, landed: Array
    ) -> tuple[Array, Array, dict[str, Array]]:
        """The reward, whether the robot fell, and the info."""
        senses, force, fell = reading.senses, reading.data.actuator_force, self._has_fallen(reading)
        error = jnp.hypot(*world.command[:2] - senses.linvel[:2])
        turn_error = world.command[2] - senses.gyro[2]
        foot_speeds = jnp.hypot(*reading.foot_velocities.T[:2])
        terms = {
            "tracking_lin_vel": jnp.exp(-(error**2) / self.tracking_sigma),
            "tracking_ang_vel": jnp.exp(-(turn_error**2) / self.tracking_sigma),
            "termination": fell,
            "stand_still": abs(senses.joint_pos).sum() * (jnp.linalg.norm(world.command) < 0.01),
            "action_rate": ((action - world.action) ** 2).sum(),
            "energy": abs(senses.joint_vel * force).sum(),
            "feet_clearance": (
                abs(reading.foot_heights - self.max_foot_height) * jnp.sqrt(foot_speeds)
            ).sum(),
            "feet_height": (landed * (world.feet.peak / self.max_foot_height - 1) ** 2).sum(),
        }
        terms = self._reward_terms(terms, world, reading, landed)
        paid = {f"reward_{x}": getattr(self, f"{x}_weight") * terms[x] for x in terms}
        outcome = {name: jnp.asarray(x, float) for name, x in paid.items()}
        outcome |= {"tracking_error": error, "diverged": reading.data.diverged}
        return self._reward(jnp.asarray(sum(paid.values())) * self.dt), fell, outcome

    def _draw_dynamics(self, key: Array) -> Dynamics:
        keys, model = jvec.random.split(key, 7), self._nominal
        return Dynamics(
            between(keys[0], 0.4, 1),
            between(keys[1], *self._frictionloss_scales, model.nv),
            between(keys[2], 1, 1.05, model.nv),
            between(keys[3], 0.9, 1.1, len(model.body_mass)),
            between(keys[4], -1, 1),
            self._most_centre_shift * noise(keys[5], 3),
            0.05 * noise(keys[6], model.nu),
        )

    def _varied(self, dynamics: Dynamics | None) -> physics.Model:
        model = self._nominal
        if dynamics is None:
            return model
        is_torso = np.arange(len(model.body_mass)) == model.body_id(self.torso)
        return model.replace(
            geom_friction=jnp.full(model.geom_friction.shape, dynamics.friction),
            pair_friction=jnp.full(model.pair_friction.shape, dynamics.friction),
            dof_frictionloss=model.dof_frictionloss * dynamics.frictionloss_scale,
            dof_armature=model.dof_armature * dynamics.armature_scale,
            body_mass=model.body_mass * dynamics.mass_scale + is_torso * dynamics.load,
            body_ipos=model.body_ipos + is_torso[:, None] * dynamics.centre_shift,
        )

    # What a task defines.

    def _first_joints(self, key: Array) -> Array:
        return jnp.asarray(self.standing_pose)

    def _first_command(self, key: Array) -> Array:
        raise NotImplementedError

    def _first_schedule(self, key: Array) -> Any:
        raise NotImplementedError

    def _disturb(self, key: Array, world: World) -> tuple[World, Array]:
        """Before the physics. Also return a force on the torso."""
        raise NotImplementedError

    def _observe(
        self, world: World, noisy: Senses, reading: Reading, force: Array
    ) -> tuple[list[Array], list[Array]]:
        """The parts of the observation, and those that end the privileged one."""
        raise NotImplementedError

    def _has_fallen(self, reading: Reading) -> Array:
        return reading.axes[2, 2] < 0

    def _reward_terms(self, shared: Terms, world: World, reading: Reading, landed: Array) -> Terms:
        raise NotImplementedError

    def _reward(self, total: Array) -> Array:
        return total

    def _move_on(self, key: Array, world: World) -> World:
        """After a step: advance the schedule, and perhaps draw another command."""
        raise NotImplementedError


def overshoot(x: Array, low: Any, high: Any) -> Array:
    """How far `x` is outside its bounds, in sum."""
    return abs(x - x.clip(low, high)).sum()


def as_steps(seconds: Array, dt: float) -> Array:
    return jnp.round(seconds / dt).astype(jnp.int32)
