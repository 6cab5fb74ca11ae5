"""How readily each body, dof and tendon accelerates in the pose `qpos0`.

That sets a constraint's softness. MuJoCo's compiler stores it as `invweight0`. Here it is computed
again whenever the masses differ from the file's, as `mj_setConst` would.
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
from jvec.physics._spatial import apply, pick, sum_by
from jvec.physics._tree import tree_of


class Masses(NamedTuple):
    """What the weights depend on."""

    body_mass: Any
    body_inertia: Any
    body_ipos: Any
    dof_armature: Any

    @classmethod
    def of(cls, model: Any) -> "Masses":
        """Of a `Model` or a `Description`."""
        return cls(*(getattr(model, name) for name in cls._fields))


class Invweights(NamedTuple):
    body: Any  # [body, 2]: the means over three directions at its centre of mass, and three turns
    dof: Any
    tendon: Any


class _AtRest(Tables):
    """The Jacobians of the pose `qpos0`, which do not depend on the masses."""

    def __init__(self, d: Description) -> None:
        tree = tree_of(d)
        frames, axis = tree.at_rest(tree.inertias), tree.rest_axis
        turns, moves = tree.dof_turns[:, None], tree.moves[..., None]

        def of_points(points: np.ndarray, bodies: Any) -> np.ndarray:
            arm = points[:, None] - tree.rest.position[tree.dof_link]
            return (np.where(turns, np.cross(axis, arm), axis) * moves[bodies]).mT

        # [body, 3, dof]: along the world's axes, and about the body's principal axes.
        self.linear = of_points(frames.position, np.s_[:])
        self.angular = (axis * turns * moves @ frames.rotation).mT
        # [body, 3, dof, 3]: how `linear` changes with `body_ipos`.
        shifts = tree.at_rest(tree.bodies).rotation.mT[:, None]
        self.shifted = np.cross((axis * turns * moves)[:, :, None], shifts).transpose(0, 3, 1, 2)

        tendon, *sites = d.tendon_segments.T
        points = [tree.at_rest(tree.sites).position[x] for x in sites]
        start, end = map(of_points, points, d.site_bodyid[sites])
        direction = points[1] - points[0]
        direction /= np.linalg.norm(direction, axis=1, keepdims=True).clip(1e-15)
        self.tendon = d.tendon_coefficients @ np.eye(len(axis))[d.jnt_dofadr]
        np.add.at(self.tendon, tendon, np.einsum("sk,skd->sd", direction, end - start))
        for jacobian in self.linear, self.angular, self.shifted, self.tendon:
            jacobian[abs(jacobian) < 1e-14] = 0  # so that a kernel drops its products

        # [dof, dof]: the dofs of a free or ball joint share their weight in threes.
        dofs = np.arange(len(axis))
        third = dofs - (dofs - d.jnt_dofadr[d.dof_jntid]) % 3
        self.mean = (third == third[:, None]) / np.bincount(third)[third, None]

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

    def weights(self, xp: Any, forms: Any, mass: Any) -> Invweights:
        """From `J inv(M) J'` for the rows of each dof, tendon and body. `xp` is NumPy or JAX's."""
        dof, tendon, body = xp.split(forms, np.cumsum([len(self.mean), len(self.tendon)]))
        inverse_mass = 1 / xp.where(self.is_simple, mass, 1)
        is_replaced = self.is_simple[:, None] & [True, False]
        body = xp.where(is_replaced, inverse_mass[:, None], body.reshape(-1, 2, 3).mean(2))
        dof = xp.where(
            self.is_simple[self.dof_body], inverse_mass[self.dof_body], (self.mean * dof).sum(1)
        )
        return Invweights(body, dof, tendon)


_at_rest = functools.lru_cache(64)(_AtRest)


def _stored(d: Description) -> Invweights:
    return Invweights(d.body_invweight0, d.dof_invweight0, d.tendon_invweight0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def invweights(d: Description, masses: Masses) -> Invweights:
    """The file's own masses take the file's own weights, which have all their digits."""
    is_changed = jnp.stack(
        [(x != y).any() for x, y in zip(masses, Masses.of(d), strict=True)]
    ).any()
    stored = vary_like(jax.tree.map(jnp.asarray, _stored(d)), masses)
    return lax.cond(is_changed, lambda: vary_like(_compute(d, masses), masses), lambda: stored)


@invweights.defjvp
def _differentiate(d: Description, primals: Any, tangents: Any) -> Any:
    return jax.jvp(functools.partial(_compute, d), primals, tangents)


@functools.partial(jax.jit, static_argnums=0)
def _compute(d: Description, masses: Masses) -> Invweights:
    rest, nv = _at_rest(d), len(d.dof_jntid)
    linear = rest.linear + apply(rest.shifted, (masses.body_ipos - d.body_ipos)[:, None])
    of_bodies = jnp.stack([linear, rest.angular], 1).reshape(-1, nv)
    moments = jnp.concatenate([masses.body_mass[:, None].repeat(3, 1), masses.body_inertia], 1)
    moving = np.flatnonzero(tree_of(d).moves.any(1).repeat(6))
    rows = pick(of_bodies, moving)
    matrix = sum_by(rows.T * pick(moments.ravel(), moving), rows) + masses.dof_armature * np.eye(nv)
    forms = _inverse_form(matrix, jnp.concatenate([np.eye(nv), rest.tendon, of_bodies]))
    return rest.weights(jnp, forms, masses.body_mass)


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
    rest, nv = _at_rest(d), len(d.dof_jntid)
    of_bodies = np.stack([rest.linear, rest.angular], 1).reshape(-1, nv)
    moments = np.c_[d.body_mass[:, None].repeat(3, 1), d.body_inertia].ravel()
    inverse = np.linalg.inv(of_bodies.T * moments @ of_bodies + np.diag(d.dof_armature))
    rows = np.concatenate([np.eye(nv), rest.tendon, of_bodies])
    found = rest.weights(np, (rows @ inverse * rows).sum(1), d.body_mass)
    mended = {
        f"{name}_invweight0": x
        for name, x, stored in zip(found._fields, found, _stored(d), strict=True)
        if not np.allclose(stored, x, 1e-9, 1e-15)
    }
    return Description.of(dataclasses.asdict(d) | mended) if mended else d
