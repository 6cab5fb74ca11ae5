"""Stage 6: the acceleration that the constraints allow.

It minimises MuJoCo's convex cost, so it is what each of MuJoCo's solvers converges to. Once it is
known which rows push, one linear solve gives it exactly. Block principal pivoting finds those rows:
guess, solve, and flip every row that disagrees with its guess.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like, zeros_are_free
from jvec.physics._constraints import Rows, along_rows, limited_dofs, row_forces
from jvec.physics._contacts import contacts_of
from jvec.physics._description import Description
from jvec.physics._inertia import mass_matrix, solve
from jvec.physics._kinematics import body_motions, subtree_sums
from jvec.physics._spatial import apply, dot, outer, pick, sum_by
from jvec.physics._tree import tree_of

_BLOCK_ROUNDS = 8  # after these, a round flips only the first such row, which cannot cycle
_MAX_ROUNDS = 200


class System(NamedTuple):
    cdof: Array  # [dof, 6]
    inertias: Array  # [body, 6, 6]
    dof_forces: Array  # [dof]
    body_forces: Array  # [body, 6]
    rows: Rows


def shortfall(d: Description, system: System, qacc: Array) -> Array:
    """`[row]`: how far each row's acceleration is below its target."""
    motions = body_motions(d, system.cdof, qacc)
    return system.rows.target - along_rows(d, system.rows, qacc, motions)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def accelerate(d: Description, system: System, guess: Array) -> tuple[Array, Array]:
    """`qacc`, and which rows push. It is NaN if the search fails. `guess` only saves rounds."""
    touches = system.rows.weight > 0
    if not len(touches):
        return _accelerate_with(d, system, touches), touches

    def first_only(wrong: Array, missing: Array, qacc: Array, rounds: Array) -> Array:
        """A row within rounding of its target could flip for ever, so the allowance grows."""
        scale = abs(qacc).max() + abs(system.rows.target)
        noise = jnp.finfo(qacc.dtype).eps * rounds**2 * scale
        wrong, index = wrong & (abs(missing) > noise), np.arange(len(wrong), dtype=np.int32)
        return index == jnp.where(wrong, index, len(index)).min()

    def pivot(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, pushes, _, rounds = carry
        qacc = _accelerate_with(d, system, pushes)
        missing = shortfall(d, system, qacc)
        wrong = pushes ^ (touches & (missing > 0))
        is_late = rounds >= _BLOCK_ROUNDS
        wrong = lax.cond(is_late, first_only, lambda x, *_: x, wrong, missing, qacc, rounds)
        return qacc, pushes ^ wrong, wrong.any(), rounds + 1

    start = jnp.zeros_like(system.dof_forces), guess & touches, jnp.array(True), jnp.int32(0)
    start = vary_like(start, system)
    qacc, pushes, failed, _ = lax.while_loop(lambda c: c[2] & (c[3] < _MAX_ROUNDS), pivot, start)
    return qacc + jnp.sqrt(-failed.astype(qacc.dtype)), pushes


@accelerate.defjvp
def _differentiate(d: Description, primals: Any, tangents: Any) -> Any:
    """Nearby systems have the same pushing rows, so the search needs no derivative."""
    _, pushes = accelerate(d, *lax.stop_gradient(primals))
    qacc, tangent = jax.jvp(lambda x: _accelerate_with(d, x, pushes), primals[:1], tangents[:1])
    return (qacc, pushes), (tangent, np.zeros(pushes.shape, jax.dtypes.float0))


def _accelerate_with(d: Description, system: System, pushes: Array) -> Array:
    """Solve `(M + J' W J) qacc = forces + J' W target`. W weighs the rows that push."""
    cdof, rows, contacts = system.cdof, system.rows, contacts_of(d)
    weight = jnp.where(pushes, rows.weight, 0)
    on_dofs, on_bodies = row_forces(d, rows, weight * rows.target)
    force = system.dof_forces + on_dofs + dot(cdof, subtree_sums(d, system.body_forces + on_bodies))

    limit_weight, weight = jnp.split(weight, [len(rows.sign)])
    fixed, moving = (np.flatnonzero(contacts.is_between_moving == x) for x in (False, True))
    inertias = system.inertias
    if len(fixed):
        by_body = abs(contacts.moving_sides[fixed]).T * pick(weight, fixed)
        inertias += _as_inertias(by_body, pick(rows.wrench, fixed))
    limits = sum_by(np.eye(len(force))[:, limited_dofs(d)], limit_weight)
    matrix = mass_matrix(d, cdof, inertias) + limits * np.eye(len(force))
    if len(moving):
        signs = contacts.sides[moving] @ tree_of(d).moves  # 0 for a dof that moves both bodies
        jacobian = apply(signs[..., None] * cdof, pick(rows.wrench, moving))
        matrix += sum_by(jacobian.T * pick(weight, moving), jacobian)
    return solve(matrix, force)


def _as_inertias(weights: Array, wrench: Array) -> Array:
    """A contact with something fixed acts as more inertia in one body, and needs no Jacobian.

    `weights` is `[body, row]`. The first form has fewer products, unless its zeros count.
    """
    sparse, dense = (
        sum_by(weights[:, None] * wrench.T, wrench),
        sum_by(weights, outer(wrench, wrench)),
    )
    return jnp.where(zeros_are_free(), sparse, dense)
