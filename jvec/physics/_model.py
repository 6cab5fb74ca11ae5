"""A model: constants, and the few numbers that may be traced."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct

from jvec.physics._description import NO_DYNAMICS, Description, Tables, bounds
from jvec.physics._pairs import pairs_of

COLUMNS = {
    "geom_friction": np.s_[:, 0],
    "actuator_gear": np.s_[:, 0],
    "pair_friction": np.s_[:, :2],
}
"""The fields of a `Model` that are only a part of the description's."""


class Keyframe(NamedTuple):
    """A named state from the model's file, with its controls."""

    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    act: np.ndarray


class Model(Tables, struct.PyTreeNode):
    """A robot and its scene, from `load`. `replace` changes a field, traced or not."""

    description: Description = struct.field(pytree_node=False)
    gravity: Any
    """`[3]`, in m/s^2."""
    body_mass: Any
    """`[body]`, in kg. Body 0 is the world."""
    body_inertia: Any
    """`[body, 3]`: the principal moments, in kg m^2."""
    geom_friction: Any
    """`[geom]`: the coefficient of sliding friction. A contact takes the larger of its geoms'."""
    actuator_gear: Any
    """`[nu]`: what an actuator's force is multiplied by."""
    body_ipos: Any
    """`[body, 3]`: the centre of mass in the body's frame, in m."""
    dof_damping: Any
    """`[nv]`."""
    dof_armature: Any
    """`[nv]`."""
    dof_frictionloss: Any
    """`[nv]`: the most force or torque with which dry friction holds a joint."""
    actuator_gainprm: Any
    """`[nu, 3]`: the gain's coefficients of 1, length and velocity. A servo has `[kp, 0, 0]`."""
    actuator_biasprm: Any
    """`[nu, 3]`: the bias force's coefficients, as for the gain. A servo has `[0, -kp, -kv]`."""
    pair_friction: Any
    """`[pair, 2]`: the sliding friction of each explicit pair, along its two tangents."""

    @classmethod
    def of(cls, description: Description) -> "Model":
        """Build a model from a `Description`. To read a file, use `load`."""

        def numbers(name: str) -> np.ndarray:
            array: np.ndarray = getattr(description, name)[COLUMNS.get(name, ...)]
            return array

        return cls(description, *(numbers(field.name) for field in dataclasses.fields(cls)[1:]))

    def scaled(self, *, mass: Any = 1.0, friction: Any = 1.0, motors: Any = 1.0) -> "Model":
        """Return a copy with its masses, frictions and actuator gears multiplied by these factors.

        Each factor is a scalar, or has an entry for each body, geom or actuator. Inertia scales
        with mass. An explicit pair's friction takes the larger factor of its two geoms.
        """
        sizes = len(self.body_mass), len(self.geom_friction), self.nu
        mass, friction, motors = (
            jnp.asarray(x) if isinstance(x, tuple | list) else x for x in (mass, friction, motors)
        )
        factors = {"mass": mass, "friction": friction, "motors": motors}
        for (name, factor), size in zip(factors.items(), sizes, strict=True):
            if np.shape(factor) not in ((), (size,)):
                raise ValueError(f"{name} needs 1 factor or {size}, got {np.shape(factor)}")
        is_by_geom = np.ndim(friction)
        of_pairs = friction[self.description.pair_geoms].max(1)[:, None] if is_by_geom else friction
        return self.replace(
            pair_friction=self.pair_friction * of_pairs,
            body_mass=self.body_mass * mass,
            body_inertia=(self.body_inertia.T * mass).T,
            geom_friction=self.geom_friction * friction,
            actuator_gear=self.actuator_gear * motors,
        )

    @property
    def nq(self) -> int:
        """The length of `qpos`."""
        return len(self.description.qpos0)

    @property
    def nv(self) -> int:
        """The length of `qvel`."""
        return len(self.description.dof_jntid)

    @property
    def nu(self) -> int:
        """The number of actuators."""
        return len(self.description.actuator_gear)

    @property
    def na(self) -> int:
        """The length of `act`: the number of actuators that have an activation."""
        return int(np.count_nonzero(self.description.actuator_dyntype != NO_DYNAMICS))

    @property
    def timestep(self) -> float:
        """Seconds in one substep."""
        return float(self.description.timestep)

    @property
    def qpos0(self) -> np.ndarray:
        """The pose in which the model was written."""
        return self.description.qpos0

    @property
    def ctrlrange(self) -> np.ndarray:
        """`[nu, 2]`: each control's bounds, which are infinite if it has none."""
        return bounds(self.description.actuator_ctrllimited, self.description.actuator_ctrlrange)

    @property
    def jnt_range(self) -> np.ndarray:
        """`[joint, 2]`: each joint's limits in rad or m, which are infinite if it has none."""
        return bounds(self.description.jnt_limited, self.description.jnt_range)

    @property
    def jnt_qposadr(self) -> np.ndarray:
        """`[joint]`: where each joint's numbers start in `qpos`."""
        return self.description.jnt_qposadr

    @property
    def jnt_dofadr(self) -> np.ndarray:
        """`[joint]`: where each joint's numbers start in `qvel`."""
        return self.description.jnt_dofadr

    @property
    def max_contacts(self) -> int:
        """How many contacts a world can have at once, not counting those with a plane."""
        return sum(int(pairs.capacity) for pairs in pairs_of(self.description) if pairs.is_listed)

    def body_id(self, name: str) -> int:
        """A body's index in the arrays of the model and of `Data`."""
        return self._index("body", self.description.body_name, name)

    def joint_id(self, name: str) -> int:
        """A joint's index in `jnt_range`, `jnt_qposadr` and `jnt_dofadr`."""
        return self._index("joint", self.description.jnt_name, name)

    def geom_id(self, name: str) -> int:
        """A geom's index in `geom_friction`, and in `Data`."""
        return self._index("geom", self.description.geom_name, name)

    def site_id(self, name: str) -> int:
        """A site's index in `Data`."""
        return self._index("site", self.description.site_name, name)

    def tendon_id(self, name: str) -> int:
        """A tendon's index in `Data`."""
        return self._index("tendon", self.description.tendon_name, name)

    def actuator_id(self, name: str) -> int:
        """An actuator's index in `ctrl`, and in the arrays of the model."""
        return self._index("actuator", self.description.actuator_name, name)

    def sensor_slice(self, name: str) -> slice:
        """Where a sensor's numbers are in `Data.sensordata`."""
        sizes = self.description.sensor_dim
        index = self._index("sensor", self.description.sensor_name, name)
        return slice(int(sizes[:index].sum()), int(sizes[: index + 1].sum()))

    def keyframe(self, name: str) -> Keyframe:
        """The file's keyframe of this name."""
        d = self.description
        key = self._index("keyframe", d.key_name, name)
        act = d.key_act[key, d.actuator_dyntype != NO_DYNAMICS]
        return Keyframe(d.key_qpos[key], d.key_qvel[key], d.key_ctrl[key], act)

    @staticmethod
    def _index(kind: str, names: np.ndarray, name: str) -> int:
        known: list[str] = names.tolist()
        if not name or name not in known:
            raise ValueError(f"there is no {kind} {name!r}; there are {[*filter(None, known)]}")
        return known.index(name)
