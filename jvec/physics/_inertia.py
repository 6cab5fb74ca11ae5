"""The bodies' inertias, the mass matrix, and solving with it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.physics._description import Description
from jvec.physics._kinematics import Pose, subtree_sums
from jvec.physics._model import Model
from jvec.physics._spatial import apply, compose, cross_matrix, pick, symmetric
from jvec.physics._tree import tree_of


def body_inertias(model: Model, pose: Pose, centres: Array) -> Array:
    """`[body, 6, 6]`, about the point from which the centres of mass are given."""
    frames, mass = tree_of(model.description).inertias, model.body_mass[:, None]
    on_link = compose(frames.rotation * model.body_inertia[:, None], frames.rotation.mT)
    link = pick(pose.rotation, frames.link)
    moment = cross_matrix(mass * centres)
    angular = compose(compose(link, on_link), link.mT) - compose(moment, cross_matrix(centres))
    return jnp.block([[symmetric(angular), moment], [-moment, mass[..., None] * np.eye(3)]])


def mass_matrix(d: Description, cdof: Array, inertias: Array, armature: Array) -> Array:
    """The lower triangle of `[dof, dof]`, by composite rigid bodies."""
    momenta = apply(symmetric(subtree_sums(d, inertias)), cdof)
    ancestors = tree_of(d).ancestors[..., None] * cdof
    return apply(ancestors, momenta) + armature * np.eye(len(cdof))


@jax.jit
def solve(lower: Array, force: Array) -> Array:
    """Solve with a positive definite matrix, of which only the lower triangle is read.

    The last dof is eliminated first. Leaves then go before their parents, and zeros stay zeros.
    Every row has a shape of its own, for which `jnp` would trace each operation afresh.
    """
    rows = jnp.concatenate([force[:, None], lower], 1)
    eliminated = []
    for size in range(len(force), 0, -1):
        row, pivot = lax.split(lax.slice_in_dim(rows, size - 1, size), (size, 1), 1)
        eliminated.append(lax.mul(row, lax.reciprocal(pivot)))
        column = lax.slice_in_dim(row, 1, size, axis=1).T
        rows = lax.sub(lax.slice(rows, (0, 0), (size - 1, size)), lax.mul(column, eliminated[-1]))
    negated = jnp.ones((1, 1))  # the factor of the force's column, and then minus the solution
    for row in reversed(eliminated):
        entry = lax.neg(lax.reduce_sum(lax.mul(row, negated), (1,)))
        negated = lax.concatenate([negated, lax.reshape(entry, (1, 1))], 1)
    return -negated[0, 1:]
