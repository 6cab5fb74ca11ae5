"""`evaluate`: exactly one episode for each seed, on any number of worlds."""

import functools
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jvec._core import checks, limits, transition
from jvec._core.arguments import as_count, as_seeds, is_traced
from jvec._core.devices import Devices, Layout, choose_layout, layout_of, place, spread, vary_like
from jvec._core.env import Env, as_arrays, name_of
from jvec._core.evaluation import Comparison, Evaluation
from jvec._core.parameters import prepare
from jvec._core.policy import PolicyLike, as_policy
from jvec._core.state import State, select

DEFAULT_NUM_ENVS = 4096
DEFAULT_STEP_CAP = 10_000


def evaluate(
    env: Env,
    policy: PolicyLike,
    seeds: Any,
    *,
    num_envs: int | None = None,
    memory: Any = None,
    devices: Devices | None = None,
    worlds: Any = None,
    step_cap: int | None = None,
) -> Evaluation:
    """Play the first episode of each seed's world, and report them in the order given.

    `seeds` is a list, range or array of integers, or of keys. `num_envs` worlds play at a time
    (at most 4,096 by default), which changes no result. `memory` is one world's initial memory.
    `worlds`, one for each seed, replace the drawn starts. An episode still going after `step_cap`
    steps is reported as unfinished; the default is 10,000 if there is no time limit, else no cap.
    `devices`, a list or a `Mesh`, each take an equal share of the seeds and of `num_envs`.
    """
    env, policy, (seeds, keys) = prepare(env), as_policy(policy), as_seeds(seeds)
    num_envs = DEFAULT_NUM_ENVS if num_envs is None else as_count("num_envs", num_envs)
    step_cap = None if step_cap is None else as_count("step_cap", step_cap)
    shared, layout = (env, policy, memory, step_cap), layout_of(keys)
    if devices is not None:
        layout = choose_layout(devices, keys.shape)
        shared, (seeds, keys) = place(layout, shared, (seeds, keys))
    outcomes = _evaluate(shared, keys, worlds, num_envs, layout)
    result = Evaluation(seeds=seeds, **outcomes)
    if not is_traced(result) and result.lengths.is_fully_addressable:
        for caveat in result.caveats():
            warnings.warn(f"{name_of(env)}: {caveat}", stacklevel=2)
    return result


def compare(
    env: Env, policy: PolicyLike, baseline: PolicyLike, seeds: Any, **options: Any
) -> Comparison:
    """Evaluate two policies on the same seeds, and give a paired interval for the difference.

    `options` go to `evaluate`. For more control, evaluate each and call `Evaluation.compare`.
    """
    ours, theirs = (evaluate(env, each, seeds, **options) for each in (policy, baseline))
    return ours.compare(theirs)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _evaluate(
    shared: Any, keys: Array, worlds: Any, num_envs: int, layout: Layout | None
) -> dict[str, Any]:
    env, policy, memory, step_cap = shared
    like = jax.eval_shape(lambda: as_arrays(env.reset(jax.random.key(0))))
    if worlds is not None:
        fix = "Pass one world for each seed, stacked as in state.world."
        worlds = checks.conform(name_of(env), "worlds", like, worlds, fix, keys.shape, cast=True)
    if step_cap is None and jax.eval_shape(env.time_limit, like) is None:
        step_cap = DEFAULT_STEP_CAP

    def on_device(shared: Any, starts: tuple[Array, Any]) -> tuple[Any, None]:
        width = -(-num_envs * len(starts[0]) // len(keys))  # this device's share of num_envs
        return _play_queue(shared, *starts, min(width, len(starts[0]))), None

    arguments = (env, policy, memory, step_cap), (keys, worlds)
    if layout is None:
        return on_device(*arguments)[0]
    return spread(on_device, layout, *arguments, keys.shape)[0]


class _Slot(NamedTuple):
    """One of the worlds that play at a time."""

    state: State
    agent_lengths: Any
    is_free: Array  # its episode is over, or it has none yet
    seed_index: Array  # past the end if it has none


def _play_queue(shared: Any, keys: Array, worlds: Any, width: int) -> dict[str, Any]:
    """Play every key in `width` slots. Loops go around the vmap, so no slot waits for another."""
    (env, policy, memory, step_cap), count = shared, len(keys)

    def begin(index: Array) -> _Slot:
        state = transition.start(env, keys[index], memory)
        if worlds is not None:
            state = state.replace(world=jax.tree.map(lambda leaf: leaf[index], worlds))
        lengths = jax.tree.map(lambda flag: jnp.zeros(flag.shape, jnp.int32), state.terminated)
        return _Slot(state, lengths, jnp.zeros((), bool), index)

    def advance(slot: _Slot) -> _Slot:
        state, step, _ = transition.play(env, policy, slot.state)
        lengths = jax.tree.map(jnp.add, slot.agent_lengths, step.alive)
        is_free = step.done if step_cap is None else step.done | (state.t >= step_cap)
        return select(slot.is_free, slot, _Slot(state, lengths, is_free, slot.seed_index))

    def outcome(slot: _Slot) -> dict[str, Any]:
        return {
            "returns": slot.state.episode_return,
            "lengths": slot.state.t,
            "agent_lengths": slot.agent_lengths,
            "terminated": slot.state.terminated,
            "truncated": slot.state.truncated,
            "unfinished": ~slot.state.done,
        }

    def play_round(carry: tuple[_Slot, Array, Any]) -> tuple[_Slot, Array, Any]:
        slots, started, outcomes = carry
        indices = started + jnp.cumsum(slots.is_free, dtype=jnp.int32) - 1
        takes_seed = slots.is_free & (indices < count)
        slots = select(takes_seed, jax.vmap(begin)(indices), slots)
        started += takes_seed.sum(dtype=jnp.int32)

        # Handing out seeds costs several steps, so it waits until a quarter of the slots is free.
        enough = jnp.where(started < count, jnp.minimum(count - started, -(-width // 4)), width)
        slots = jax.lax.while_loop(lambda s: s.is_free.sum() < enough, jax.vmap(advance), slots)

        rows = jnp.where(slots.is_free, slots.seed_index, count)
        outcomes = jax.tree.map(
            lambda column, new: column.at[rows].set(new, mode="drop"),
            outcomes,
            jax.vmap(outcome)(slots),
        )
        return slots, started, outcomes

    def blank(tree: Any, rows: int) -> Any:
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((rows, *x.shape), x.dtype), tree)
        limits.check_fits(shapes, f"Evaluating {rows:,} worlds", "Use fewer num_envs or seeds.")
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)

    slot = jax.eval_shape(begin, jnp.zeros((), jnp.int32))
    slots = blank(slot, width)._replace(
        is_free=jnp.ones(width, bool), seed_index=jnp.full(width, count, jnp.int32)
    )
    carry = slots, jnp.zeros((), jnp.int32), blank(jax.eval_shape(outcome, slot), count)
    carry = vary_like(carry, shared, keys, worlds)
    return jax.lax.while_loop(lambda carry: carry[1] < count, play_round, carry)[2]
