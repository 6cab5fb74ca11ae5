"""The acceleration that the constraints allow.

It minimises MuJoCo's convex cost, so it is what each of MuJoCo's solvers converges to. Once the
state of each constraint is known, such as which edges push, one linear solve gives it exactly. So
Newton's method guesses the states, solves, and changes every state that disagrees with the result.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like, worth_running
from jvec.physics._contacts import Contacts
from jvec.physics._description import Description
from jvec.physics._inertia import mass_matrix, solve
from jvec.physics._kinematics import body_motions, subtree_sums
from jvec.physics._laws import Cone
from jvec.physics._rows import Rows
from jvec.physics._spatial import apply, compose, dot, sum_by

_WHOLE_STEPS = 9  # they may cycle, so later rounds search along their line
_MAX_ROUNDS = 100
_MAX_LINE_STEPS = 20

States = list[Array]  # one for each of a system's constraints


class System(NamedTuple):
    cdof: Array  # [dof, 6]
    inertias: Array  # [body, 6, 6]
    armature: Array  # [dof]
    dof_forces: Array  # [dof]
    body_forces: Array  # [body, 6]
    constraints: list[Rows | Contacts]

    def without_loops(self) -> "System":
        """Its lists of contacts are then read whole, which reverse mode needs."""
        whole = [x.replace(count=None) if isinstance(x, Contacts) else x for x in self.constraints]
        return self._replace(constraints=whole)


def shortfalls(d: Description, system: System, qacc: Array) -> list[Array]:
    """How far each constraint's acceleration is below its target."""
    motions = body_motions(d, system.cdof, qacc)

    def rates(x: Rows | Contacts) -> Array:
        if isinstance(x, Rows):
            return dot(x.jacobian, qacc)[:, None]
        return x.in_turn(lambda some: some.rates(motions), adds_up=False)

    return [x.target - rates(x) for x in system.constraints]


def blank_hints(system: System) -> States:
    """For a system of this form, of which nothing is known."""
    states = jax.eval_shape(
        lambda each: [x.law.state_at(x.target) for x in each], system.constraints
    )
    return list(map(jnp.zeros_like, states))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def accelerate(d: Description, system: System, hints: States) -> tuple[Array, States]:
    """`qacc`, and hints for the next substep, which only save rounds. It is NaN if it fails."""
    qacc, states = _search(d, system, hints)
    return qacc, [x.law.hint(state) for x, state in zip(system.constraints, states, strict=True)]


@accelerate.defjvp
def _differentiate(d: Description, primals: Any, tangents: Any) -> Any:
    """Nearby systems have the same states, so the search needs no derivative."""
    (system, hints), change = primals, tangents[0]
    qacc, states = _search(d, *lax.stop_gradient(primals))
    _, tangent = jax.jvp(lambda x: _solve_with(d, x.without_loops(), states), (system,), (change,))
    hints = [x.law.hint(state) for x, state in zip(system.constraints, states, strict=True)]
    hints = lax.stop_gradient(hints)
    unmoved = [np.zeros(x.shape, jax.dtypes.float0 if x.dtype == bool else x.dtype) for x in hints]
    return (qacc, hints), (tangent, unmoved)


def _search(d: Description, system: System, hints: States) -> tuple[Array, States]:
    laws = [x.law for x in system.constraints]
    if not laws:
        return _solve_with(d, system, []), []
    is_curved = any(isinstance(law, Cone) for law in laws)

    def carefully(before: Array, qacc: Array, states: States, rounds: Array, is_late: Any) -> Any:
        """A constraint within rounding of its edge could flip for ever, so the allowance grows."""
        start, end = (shortfalls(d, system, x) for x in (before, qacc))
        is_wrong = jnp.array(False)
        for x, state, short in zip(system.constraints, states, end, strict=True):
            true_state = x.law.state_at(short)
            error = abs(x.law.force(true_state, short) - x.law.force(state, short))
            stiffness = x.law.weight[:, None] + abs(x.law.stiffness(true_state)).sum(-1)
            noise = jnp.finfo(qacc.dtype).eps * rounds**2 * (abs(qacc).max() + abs(x.target))
            is_wrong |= (error > stiffness * noise).any()
        is_due = is_wrong & is_late
        share = _along_the_line(d, system, before, qacc - before, start, end, is_due)
        missing = [a + share * (b - a) for a, b in zip(start, end, strict=True)]
        return jnp.where(is_due, before + share * (qacc - before), qacc), is_wrong, missing

    def one_round(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        before, states, _, rounds = carry
        qacc, is_late = _solve_with(d, system, states), rounds >= (1 if is_curved else _WHOLE_STEPS)
        search = functools.partial(carefully, before, qacc, states, rounds, is_late)
        if is_curved:
            qacc, is_wrong, missing = search()
            states = [law.state_at(x) for law, x in zip(laws, missing, strict=True)]
            return qacc, states, is_wrong, rounds + 1
        # Little passes through the branch, which would cost even when it is not taken.
        whole = vary_like((qacc, is_late), system)
        qacc, is_wrong = lax.cond(worth_running(is_late), lambda: search()[:2], lambda: whole)
        wanted = [
            jnp.where(is_late, law.state_at(short), law.next_state(state, short))
            for law, state, short in zip(laws, states, shortfalls(d, system, qacc), strict=True)
        ]
        has_changed = jnp.stack([(a != b).any() for a, b in zip(wanted, states, strict=True)]).any()
        return qacc, wanted, jnp.where(is_late, is_wrong, has_changed), rounds + 1

    states = [
        x.law.first_state(hint, x.target) for x, hint in zip(system.constraints, hints, strict=True)
    ]
    start = jnp.zeros_like(system.dof_forces), states, jnp.array(True), jnp.int32(0)
    qacc, states, has_failed, _ = lax.while_loop(
        lambda carry: carry[2] & (carry[3] < _MAX_ROUNDS), one_round, vary_like(start, system)
    )
    return qacc + jnp.sqrt(-has_failed.astype(qacc.dtype)), states


def _along_the_line(
    d: Description, system: System, qacc: Array, step: Array, start: Any, end: Any, is_due: Array
) -> Array:
    """The share of a `step` at which the cost is least. The shortfalls go from `start` to `end`."""
    motions, turning = body_motions(d, system.cdof, step), system.armature * step
    momenta = apply(system.inertias, motions)
    bend = (momenta * motions).sum() + turning @ step
    first = (momenta * body_motions(d, system.cdof, qacc) - system.body_forces * motions).sum()
    first += (turning * qacc - system.dof_forces * step).sum()

    def refine(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        """Newton's method on the cost's slope, which rises. A step out of the bracket halves it."""
        share, low, high, _, steps = carry
        slope, curvature = first + share * bend, bend
        for x, a, b in zip(system.constraints, start, end, strict=True):
            state = x.law.state_at(missing := a + share * (b - a))
            slope += (x.law.force(state, missing) * (b - a)).sum()
            curvature += (apply(x.law.stiffness(state), b - a) * (b - a)).sum()
        low, high = jnp.where(slope < 0, share, low), jnp.where(slope < 0, high, share)
        after = share - slope / curvature
        after = jnp.where((low < after) & (after <= high), after, (low + high) / 2)
        return after, low, high, abs(after - share) > 1e-3 * share, steps + 1

    one = jnp.ones((), qacc.dtype)
    carry = vary_like((one, 0 * one, one, is_due, jnp.int32(0)), system)
    return lax.while_loop(lambda x: x[3] & (x[4] < _MAX_LINE_STEPS), refine, carry)[0]


def _solve_with(d: Description, system: System, states: States) -> Array:
    """Solve `(M + J' K J) qacc = forces + J' f`, for each law's stiffness and its force at rest."""
    cdof, inertias, armature, force, body_forces, constraints = system
    matrix = jnp.zeros((len(cdof), len(cdof)))

    def through_dofs(x: Rows | Contacts, state: Array) -> tuple[Array, Array]:
        if isinstance(x, Rows):
            jacobian = x.jacobian[:, None]
        else:  # a dof that moves both bodies has a sign of 0
            signs = subtree_sums(d, x.sides.T).T * x.pairs.couples.diagonal()
            jacobian = signs[:, None] * apply(cdof, x.wrenches)
        rows, stiffened = (
            y.reshape(-1, len(cdof)) for y in (jacobian, compose(x.law.stiffness(state), jacobian))
        )
        return sum_by(stiffened.T, rows), sum_by(rows.T, x.law.force(state, x.target).ravel())

    for x, state in zip(constraints, states, strict=True):
        if isinstance(x, Rows):
            added, push = through_dofs(x, state)
            matrix, force = matrix + added, force + push
        elif x.pairs.is_listed:
            added, push = x.in_turn(through_dofs, state, adds_up=True)
            matrix, force = matrix + x.pairs.couples * added, force + push
        else:  # a contact with a plane acts as more inertia in one body, and needs no Jacobian
            wrenches = x.wrenches
            added = compose(wrenches.mT, compose(x.law.stiffness(state), wrenches))
            inertias += sum_by(x.sides.T > 0, added)
            body_forces += x.on_bodies(x.law.force(state, x.target))
    force += dot(cdof, subtree_sums(d, body_forces))
    return solve(mass_matrix(d, cdof, inertias, armature) + matrix, force)
