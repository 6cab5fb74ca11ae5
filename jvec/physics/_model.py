"""A model: constants, and the few numbers that may be traced."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct

from jvec.physics._description import Description, Tables


class Model(Tables, struct.PyTreeNode):
    """Bodies, joints, geoms and motors, from `load`. `replace` changes a field, traced or not."""

    description: Description = struct.field(pytree_node=False)
    gravity: Any
    """`[3]`, in m/s^2."""
    body_mass: Any
    """`[body]`, in kg. Body 0 is the world."""
    body_inertia: Any
    """`[body, 3]`: the principal moments, in kg m^2."""
    geom_friction: Any
    """`[geom]`: the coefficient of sliding friction. A contact takes the larger of its two."""
    actuator_gear: Any
    """`[nu]`: the force or torque for a control of 1."""

    @classmethod
    def of(cls, description: Description) -> "Model":
        d = description
        friction, gear = d.geom_friction[:, 0], d.actuator_gear[:, 0]
        return cls(d, d.gravity, d.body_mass, d.body_inertia, friction, gear)

    def scaled(self, *, mass: Any = 1.0, friction: Any = 1.0, motors: Any = 1.0) -> "Model":
        """Multiply by one factor, or by one for each body, geom or motor. Inertia follows mass."""
        sizes = len(self.body_mass), len(self.geom_friction), self.nu
        mass, friction, motors = (
            jnp.asarray(x) if isinstance(x, tuple | list) else x for x in (mass, friction, motors)
        )
        factors = {"mass": mass, "friction": friction, "motors": motors}
        for (name, factor), size in zip(factors.items(), sizes, strict=True):
            if np.shape(factor) not in ((), (size,)):
                raise ValueError(f"{name} needs 1 factor or {size}, got {np.shape(factor)}")
        return self.replace(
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
        """The number of motors."""
        return len(self.description.actuator_gear)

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
        limited = self.description.actuator_ctrllimited[:, None]
        return np.where(limited, self.description.actuator_ctrlrange, [-np.inf, np.inf])

    def body_id(self, name: str) -> int:
        """A body's index in the arrays of the model and of `Data`."""
        names = self.description.body_name.tolist()
        if not name or name not in names:
            raise ValueError(f"there is no body {name!r}; there are {[*filter(None, names)]}")
        return int(names.index(name))
