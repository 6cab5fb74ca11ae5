"""`rollout`: a scan over time, for every world of a batch."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jvec._core import limits, transition
from jvec._core.arguments import as_count, is_traced
from jvec._core.batch import check_owner, conform_state, over_batch, raise_if_invalid
from jvec._core.env import Env, as_arrays
from jvec._core.parameters import prepare
from jvec._core.policy import Policy, PolicyLike, as_policy
from jvec._core.state import State, Step

Record = Callable[[Step], Any]


def rollout(
    env: Env,
    policy: PolicyLike,
    state: State,
    length: int,
    *,
    record: Record | None = None,
    checked: bool = False,
) -> tuple[State, Any]:
    """Run `length` steps with auto-reset. Return the last state and `[time, *batch, ...]` steps.

    `record(step)` sees one world's step, and its results are stacked in place of the steps; what
    it drops is never computed. Like a policy function, define it once: a new function recompiles.
    `checked` is as in `jvec.step`.
    """
    env, policy, state = prepare(env), as_policy(policy), check_owner(env, state)
    if record is not None and not callable(record):
        raise TypeError(f"record must be a function of one Step, got {record!r:.200}")
    length, is_outermost = as_count("length", length), not is_traced((env, policy, state))
    state, trajectory, audit = _rollout(env, policy, state, length, record, checked, is_outermost)
    if checked:
        raise_if_invalid(env, *audit)
    return state, trajectory


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _rollout(
    env: Env,
    policy: Policy,
    state: State,
    length: int,
    record: Record | None,
    checked: bool,
    is_outermost: bool,
) -> tuple[State, Any, Any]:
    def step_world(state: State) -> tuple[State, Any]:
        state, step, invalid = transition.play(env, policy, state)
        kept = step if record is None else as_arrays(record(step))
        audit = (invalid, step.t) if checked else None
        return transition.restart_if(env, state, step.done), (kept, audit)

    step_batch = over_batch(step_world, len(state.batch_shape))
    state = conform_state(env, state)
    state, (trajectory, audit) = jax.lax.scan(lambda s, _: step_batch(s), state, length=length)
    limits.check_fits(
        trajectory,
        f"A trajectory of {length:,} steps of {state.t.size:,} worlds",
        "Keep less with record=, take fewer steps in each call, or use fewer worlds.",
        certain=is_outermost,
    )
    return state, trajectory, audit
