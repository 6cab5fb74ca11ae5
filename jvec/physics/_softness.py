"""MuJoCo's soft constraints: from `solref` and `solimp` to a weight and a target acceleration.

A constraint pushes with `weight * (target - acceleration)`, within the bounds of its law. MuJoCo
calls the weight `efc_D`, and the target `efc_aref`.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._description import SOLREF, Description
from jvec.physics._spatial import clip


class Softness(NamedTuple):
    """`[constraint]` of each. The impedance rises along two curves, from `shallow` to `deep`."""

    shallow: Any
    deep: Any
    steepness: Any  # 1 / the width of that rise
    midpoint: Any
    power: Any
    early: Any  # the two curves' factors
    late: Any
    stiffness: Any
    damping: Any

    @classmethod
    def of(cls, d: Description, solref: np.ndarray, solimp: np.ndarray) -> "Softness":
        shallow, deep, midpoint = solimp[:, [0, 1, 3]].clip(1e-4, 0.9999).T
        width, power = solimp[:, 2], solimp[:, 4].clip(1)
        curves = midpoint, power, midpoint ** (1 - power), (1 - midpoint) ** (1 - power)

        # Positive numbers are a time constant and a damping ratio; negative ones are the gains.
        # For one of each, MuJoCo takes its default.
        solref = np.where((solref[:, :1] > 0) == (solref[:, 1:] > 0), solref, SOLREF)
        time, is_direct = solref[:, 0].clip(2 * d.timestep * d.refsafe), solref[:, 0] <= 0
        spring = 1 / ((time * solref[:, 1]) ** 2).clip(1e-15)
        stiffness = np.where(is_direct, -solref[:, 0], spring) / deep**2
        damping = np.where(is_direct, -solref[:, 1], 2 / time.clip(1e-15)) / deep
        ends = np.where(width > 1e-15, [shallow, deep], (shallow + deep) / 2)
        return cls(ends[0], ends[1], 1 / width.clip(1e-15), *curves, stiffness, damping)

    def at(self, depth: Array, invweight: Any) -> tuple[Array, Array]:
        """The weight, and the target for each unit of depth, for a constraint this far off."""
        x = clip(depth * self.steepness, 1e-12, 1 - 1e-12 * (self.power < 2))
        is_early = x <= self.midpoint
        curve = jnp.where(is_early, x, 1 - x)
        is_square = isinstance(self.power, np.ndarray) and (self.power == 2).all()
        curve = curve * curve if is_square else curve**self.power
        share = jnp.where(is_early, curve * self.early, 1 - curve * self.late)
        impedance = self.shallow + (self.deep - self.shallow) * share
        weight = impedance / ((1 - impedance) * jnp.maximum(invweight, 1e-15))
        return weight, self.stiffness * impedance
