"""What follows from the solver's answer: the forces on each body, and their centres of mass."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._contacts import Contacts
from jvec.physics._description import ON_TENDON
from jvec.physics._dynamics import Dynamics
from jvec.physics._forces import tendon_forces
from jvec.physics._kinematics import body_motions, subtree_sums
from jvec.physics._model import Model
from jvec.physics._solver import shortfalls
from jvec.physics._spatial import dot, sum_by
from jvec.physics._tree import tree_of


class Outcome(NamedTuple):
    model: Model
    dynamics: Dynamics
    contact_forces: list[Array]  # for each of `dynamics.contacts`, `[contact, direction]`
    qfrc_constraint: Array
    external: Array  # [body, 6]: of contacts, equalities, spatial tendons and the user
    cacc: Array  # [body, 6]: spatial accelerations, without gravity

    def subtree_means(self, x: Array) -> Array:
        """`[body, 3]`: the mean by mass over each body and all below it."""
        subtrees, mass = tree_of(self.model.description).subtrees, self.model.body_mass[:, None]
        total = sum_by(subtrees, mass)
        return jnp.where(total > 1e-15, sum_by(subtrees, mass * x) * (1 / total.clip(1e-15)), x)


def outcome_of(model: Model, dynamics: Dynamics, qacc: Array) -> Outcome:
    d, system, motion = model.description, dynamics.system.without_loops(), dynamics.motion
    is_driven = (d.actuator_trntype == ON_TENDON) & np.equal.outer(
        np.arange(len(d.tendon_name)), d.actuator_trnid[:, 0]
    )
    in_tendons = sum_by(is_driven, model.actuator_gear * dynamics.actuators.force)
    in_tendons += tendon_forces(d, dynamics.tendons)
    others = dynamics.applied + sum_by(in_tendons, dynamics.tendons.wrenches)
    of_contacts = jnp.zeros_like(others)
    contact_forces, on_dofs = [], jnp.zeros_like(qacc)
    for x, shortfall in zip(system.constraints, shortfalls(d, system, qacc), strict=True):
        force = x.law.force(x.law.state_at(shortfall), shortfall)
        if isinstance(x, Contacts):
            contact_forces.append(force)
            of_contacts += x.on_bodies(force)
        else:
            on_dofs += sum_by(force[:, 0], x.jacobian)
            others += 0 if x.wrenches is None else sum_by(force[:, 0], x.wrenches)
    on_dofs += dot(motion.cdof, subtree_sums(d, of_contacts))
    is_body = np.arange(len(of_contacts))[:, None] > 0
    external = (of_contacts + others) * is_body
    cacc = motion.drift + body_motions(d, motion.cdof, qacc)
    return Outcome(model, dynamics, contact_forces, on_dofs, external, cacc)
