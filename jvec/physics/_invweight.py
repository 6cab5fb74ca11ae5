"""How readily each body and dof accelerates in the pose `qpos0`. It sets a constraint's softness.

MuJoCo's compiler stores this as `invweight0`. Here it is computed again whenever masses differ
from the file's, as `mj_setConst` would.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like
from jvec.physics._description import Description, Tables
from jvec.physics._spatial import sum_by
from jvec.physics._tree import tree_of


class Invweights(NamedTuple):
    body: Array  # [body], in 1/kg: the mean over three directions, at its centre of mass
    dof: Array  # [dof]; right for all but a free joint's, which have no limits


class _AtRest(Tables):
    """The Jacobians of the pose `qpos0`, which do not depend on the masses."""

    def __init__(self, d: Description) -> None:
        tree = tree_of(d)
        bodies, axis = tree.at_rest(tree.inertias), tree.rest_axis
        arm = bodies.position[:, None] - tree.rest.position[tree.dof_link]
        turns, moves = tree.dof_turns[:, None], tree.moves[..., None]
        # [body, 3, dof]: along the world's axes, and about the body's principal axes.
        self.linear = (np.where(turns, np.cross(axis, arm), axis) * moves).mT
        self.angular = (axis * turns * moves @ bodies.rotation).mT
        for jacobian in self.linear, self.angular:
            jacobian[abs(jacobian) < 1e-14] = 0  # so that a kernel drops its products

        # MuJoCo gives a "simple" body on slides 1 / mass, for itself and for its dofs. The file
        # does not name those bodies, but its weights show them.
        everybody, (linear, angular) = np.arange(len(d.body_name)), d.body_invweight0.T
        self.dof_body = d.jnt_bodyid[d.dof_jntid]
        is_own, is_equal = self.dof_body == everybody[:, None], d.dof_invweight0 == linear[:, None]
        self.is_simple = (
            is_own.any(1)
            & (tree.moves == (is_own & is_equal)).all(1)
            & (angular == 0)
            & (abs(d.body_ipos).max(1) < 1e-6)
            & ~np.isin(everybody, d.body_parentid)
        )


_at_rest = functools.lru_cache(64)(_AtRest)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def invweights(d: Description, mass: Array, inertia: Array) -> Invweights:
    """The file's own masses take the file's own weights, which have all their digits."""
    is_changed = (mass != d.body_mass).any() | (inertia != d.body_inertia).any()
    stored = Invweights(jnp.asarray(d.body_invweight0[:, 0]), jnp.asarray(d.dof_invweight0))

    def compute() -> Invweights:
        return vary_like(_compute(d, mass, inertia), mass, inertia)

    return lax.cond(is_changed, compute, lambda: vary_like(stored, mass, inertia))


@invweights.defjvp
def _differentiate(d: Description, primals: Any, tangents: Any) -> Any:
    return jax.jvp(functools.partial(_compute, d), primals, tangents)


@functools.partial(jax.jit, static_argnums=0)
def _compute(d: Description, mass: Array, inertia: Array) -> Invweights:
    rest, nv = _at_rest(d), len(d.dof_jntid)
    by_mass = np.einsum("bki,bkj->ijb", rest.linear, rest.linear)
    by_moment = np.einsum("bki,bkj->ijbk", rest.angular, rest.angular).reshape(nv, nv, -1)
    matrix = sum_by(by_mass, mass) + sum_by(by_moment, inertia.ravel()) + np.diag(d.dof_armature)
    rows = jnp.asarray(np.concatenate([np.eye(nv), *rest.linear]))
    dof, body = jnp.split(_inverse_form(matrix, rows), [nv])
    inverse_mass = 1 / jnp.where(rest.is_simple, mass, 1)
    return Invweights(
        jnp.where(rest.is_simple, inverse_mass, body.reshape(-1, 3).mean(1)),
        jnp.where(rest.is_simple[rest.dof_body], inverse_mass[rest.dof_body], dof),
    )


def _inverse_form(matrix: Array, rows: Array) -> Array:
    """The diagonal of `rows @ inv(matrix) @ rows.T`. Leaves go first, so zeros stay zeros."""
    total = jnp.zeros((len(rows), 1))
    for last in reversed(range(len(matrix))):
        matrix, bottom = lax.split(matrix, (last, 1))
        (coupling, pivot), (rows, column) = (lax.split(x, (last, 1), 1) for x in (bottom, rows))
        inverse = lax.reciprocal(pivot)
        total = lax.add(total, lax.mul(lax.mul(column, column), inverse))
        ratios = lax.mul(coupling, inverse)
        rows = lax.sub(rows, lax.mul(column, ratios))
        matrix = lax.sub(lax.slice_in_dim(matrix, 0, last, axis=1), lax.mul(coupling.T, ratios))
    return total[:, 0]


def with_own_invweights(d: Description) -> Description:
    """Mend the stored weights if they belong to other masses, as in a file that was edited."""
    rest, tree = _at_rest(d), tree_of(d)
    jacobian = np.stack([rest.linear, rest.angular], 1)  # [body, 2, 3, dof]
    inertia = np.stack(np.broadcast_arrays(d.body_mass[:, None], d.body_inertia), 1)
    rows = jacobian.reshape(-1, len(d.dof_jntid))
    inverse = np.linalg.inv(rows.T * inertia.ravel() @ rows + np.diag(d.dof_armature))
    body, dof = (jacobian @ inverse * jacobian).sum(3).mean(2), inverse.diagonal().copy()
    triples = tree.free_dofs.reshape(-1, 3)
    dof[triples] = dof[triples].mean(1, keepdims=True)
    body[rest.is_simple, 0] = 1 / d.body_mass[rest.is_simple]
    dof = np.where(rest.is_simple[rest.dof_body], body[rest.dof_body, 0], dof)

    found = {"body_invweight0": body, "dof_invweight0": dof}
    if all(np.allclose(getattr(d, name), x, 1e-9, 1e-15) for name, x in found.items()):
        return d
    return Description.of(dataclasses.asdict(d) | found)
