"""Sensors, in MuJoCo's layout. `SENSORS` has a function that reads all those of each type."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics import _contact_sensors
from jvec.physics._forces import inertial_forces
from jvec.physics._outcome import Outcome
from jvec.physics._spatial import (
    apply,
    clip,
    conjugate,
    cross,
    force_about,
    motion_at,
    multiply_quaternions,
    pick,
    sum_by,
    unit_quaternion,
)
from jvec.physics._tree import Fixed, tree_of

FRAMES = "xbody", "body", "geom", "site"  # a "body" is the frame of its inertia


class Sensor(NamedTuple):
    read: Callable[[Outcome, np.ndarray], Array]  # from the sensors' indices, all their numbers
    objects: tuple[str, ...]  # what it can be on
    size: int | None  # a contact sensor's varies
    has_cutoff: bool = True


class _Frames(NamedTuple):
    """`[sensor, ...]` of each, in the world's axes."""

    bodies: np.ndarray
    fixed: Fixed
    position: Array
    rotation: Array
    spin: Array
    speed: Array


def _frames(outcome: Outcome, own: np.ndarray, side: int = 0) -> _Frames:
    """Of the sensors' objects, or on `side` 1 of their references, by default the world."""
    d, motion = outcome.model.description, outcome.dynamics.motion
    tree, everybody = tree_of(d), np.arange(len(d.body_name))
    owners = everybody, everybody, d.geom_bodyid, d.site_bodyid
    starts = dict(zip(FRAMES, np.cumsum([0, *map(len, owners)]), strict=False))
    named = zip(d.sensor_objtype[own, side], d.sensor_objid[own, side], strict=True)
    index = np.array([starts[kind] + id if kind else 0 for kind, id in named])
    fixed = Fixed.join([tree.bodies, tree.inertias, tree.geoms, tree.sites])[index]
    bodies, is_inertial = np.concatenate(owners)[index], d.sensor_objtype[own, side, None] == "body"
    position = jnp.where(is_inertial, pick(motion.centres, bodies), motion.pose.positions(fixed))
    spin, speed = jnp.split(motion_at(pick(motion.cvel, bodies), position), 2, -1)
    return _Frames(bodies, fixed, position, motion.pose.rotations(fixed), spin, speed)


def _relative(function: Callable[[_Frames, _Frames], Array]) -> Sensor:
    """A sensor of `function(frames, references)`, in the references' axes."""

    def read(outcome: Outcome, own: np.ndarray) -> Array:
        reference = _frames(outcome, own, 1)
        return apply(reference.rotation.mT, function(_frames(outcome, own), reference))

    return Sensor(read, FRAMES, 3)


def _axis(column: int) -> Sensor:
    return _relative(lambda x, _: x.rotation[..., column])._replace(has_cutoff=False)


def _on_a_site(function: Callable[[Outcome, _Frames], Array]) -> Sensor:
    """A sensor of `function(outcome, sites)`, in the sites' own axes."""

    def read(outcome: Outcome, own: np.ndarray) -> Array:
        sites = _frames(outcome, own)
        return apply(sites.rotation.mT, function(outcome, sites))

    return Sensor(read, ("site",), 3)


def _of_each(kind: str, size: int, function: Callable[[Outcome], Array]) -> Sensor:
    """A sensor that reads its own row of `function(outcome)`."""

    def read(outcome: Outcome, own: np.ndarray) -> Array:
        return pick(function(outcome), outcome.model.description.sensor_objid[own, 0])

    return Sensor(read, (kind,), size)


def _of_joints(size: int, start: str, function: Callable[[Outcome], Array]) -> Sensor:
    """It reads `size` numbers of `function(outcome)`, from the joint's entry in `start`."""

    def read(outcome: Outcome, own: np.ndarray) -> Array:
        d = outcome.model.description
        places = getattr(d, start)[d.sensor_objid[own, :1]] + np.arange(size)
        values = pick(function(outcome), places.ravel()).reshape(-1, size)
        return unit_quaternion(values) if size == 4 else values

    return Sensor(read, ("joint",), size, has_cutoff=size < 4)


def _relative_quaternion(outcome: Outcome, own: np.ndarray) -> Array:
    turn = functools.partial(outcome.dynamics.motion.pose.quaternions, outcome.model.description)
    frames, reference = (turn(_frames(outcome, own, side).fixed) for side in range(2))
    return multiply_quaternions(conjugate(reference), frames)


def _accelerations(outcome: Outcome, frames: _Frames) -> tuple[Array, Array]:
    """Angular and linear. The second is what an accelerometer feels, so it is up at rest."""
    acceleration = motion_at(pick(outcome.cacc, frames.bodies), frames.position)
    angular, linear = jnp.split(acceleration, 2, -1)
    return angular, linear + cross(frames.spin, frames.speed) - outcome.model.gravity


def _from_the_parent(outcome: Outcome, sites: _Frames) -> Array:
    """`[sensor, 6]`: the torque about the site, and the force, with which its body is held."""
    dynamics, subtrees = outcome.dynamics, tree_of(outcome.model.description).subtrees
    needed = inertial_forces(
        outcome.model, dynamics.system.inertias, dynamics.motion.cvel, outcome.cacc
    )
    return force_about(sum_by(subtrees[sites.bodies], needed - outcome.external), sites.position)


def _subtree_position(outcome: Outcome) -> Array:
    motion = outcome.dynamics.motion
    return motion.pose.origin + outcome.subtree_means(motion.centres)


def _subtree_speed(outcome: Outcome) -> Array:
    motion = outcome.dynamics.motion
    return outcome.subtree_means(motion_at(motion.cvel, motion.centres)[:, 3:])


def _subtree_angular_momentum(outcome: Outcome) -> Array:
    motion, subtrees = outcome.dynamics.motion, tree_of(outcome.model.description).subtrees
    momenta = sum_by(subtrees, apply(outcome.dynamics.system.inertias, motion.cvel))
    return force_about(momenta, outcome.subtree_means(motion.centres))[:, :3]


SENSORS = {
    "jointpos": _of_joints(1, "jnt_qposadr", lambda x: x.dynamics.motion.pose.qpos),
    "jointvel": _of_joints(1, "jnt_dofadr", lambda x: x.dynamics.motion.qvel),
    "jointactfrc": _of_joints(1, "jnt_dofadr", lambda x: x.dynamics.qfrc_actuator),
    "ballquat": _of_joints(4, "jnt_qposadr", lambda x: x.dynamics.motion.pose.qpos),
    "ballangvel": _of_joints(3, "jnt_dofadr", lambda x: x.dynamics.motion.qvel),
    "tendonpos": _of_each("tendon", 1, lambda x: x.dynamics.tendons.length),
    "tendonvel": _of_each("tendon", 1, lambda x: x.dynamics.tendons.velocity),
    "actuatorpos": _of_each("actuator", 1, lambda x: x.dynamics.actuators.length),
    "actuatorvel": _of_each("actuator", 1, lambda x: x.dynamics.actuators.velocity),
    "actuatorfrc": _of_each("actuator", 1, lambda x: x.dynamics.actuators.force),
    "subtreecom": _of_each("body", 3, _subtree_position),
    "subtreelinvel": _of_each("body", 3, _subtree_speed),
    "subtreeangmom": _of_each("body", 3, _subtree_angular_momentum),
    "framepos": _relative(lambda x, base: x.position - base.position),
    "framequat": Sensor(_relative_quaternion, FRAMES, 4, has_cutoff=False),
    "framexaxis": _axis(0),
    "frameyaxis": _axis(1),
    "framezaxis": _axis(2),
    "framelinvel": _relative(
        lambda x, base: x.speed - base.speed - cross(base.spin, x.position - base.position)
    ),
    "frameangvel": _relative(lambda x, base: x.spin - base.spin),
    "framelinacc": Sensor(lambda x, own: _accelerations(x, _frames(x, own))[1], FRAMES, 3),
    "frameangacc": Sensor(lambda x, own: _accelerations(x, _frames(x, own))[0], FRAMES, 3),
    "gyro": _on_a_site(lambda _, sites: sites.spin),
    "velocimeter": _on_a_site(lambda _, sites: sites.speed),
    "accelerometer": _on_a_site(lambda x, sites: _accelerations(x, sites)[1]),
    "force": _on_a_site(lambda x, sites: _from_the_parent(x, sites)[:, 3:]),
    "torque": _on_a_site(lambda x, sites: _from_the_parent(x, sites)[:, :3]),
    "touch": Sensor(_contact_sensors.touch, ("site",), 1),
    "contact": Sensor(_contact_sensors.contact, ("", *FRAMES[:3]), None, has_cutoff=False),
}


def read_sensors(outcome: Outcome) -> Array:
    """Each kind is read at once. Slices put them in order, so that XLA can drop unread kinds."""
    d, by_kind = outcome.model.description, {}
    for kind in dict.fromkeys(d.sensor_type):
        own, sensor = np.flatnonzero(d.sensor_type == kind), SENSORS[kind]
        values = sensor.read(outcome, own).ravel()
        if sensor.has_cutoff and (cutoff := d.sensor_cutoff[own].repeat(d.sensor_dim[own])).any():
            values = jnp.where(cutoff > 0, clip(values, -cutoff, cutoff), values)
        by_kind[kind] = iter(jnp.split(values, np.cumsum(d.sensor_dim[own])[:-1]))
    return jnp.concatenate([jnp.zeros(0), *(next(by_kind[kind]) for kind in d.sensor_type)])
