"""`evaluate`: exactly one episode for each seed, on any number of worlds."""

import functools
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from jvec._core.engine import backends
from jvec._core.engine.backends import Backend, Choice
from jvec._core.engine.devices import (
    Devices,
    Layout,
    choose_layout,
    layout_of,
    place,
    spread,
    vary_like,
)
from jvec._core.engine.stepping import Player
from jvec._core.evaluation.levels import starts_of_levels
from jvec._core.evaluation.match import Table, play_match
from jvec._core.evaluation.results import Comparison, Evaluation
from jvec._core.support import limits
from jvec._core.support.arguments import MAX_COUNT, as_count, as_seeds, is_traced
from jvec._core.world import checks, transition
from jvec._core.world.diagnostics import numeric_info
from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.parameters import prepare
from jvec._core.world.policy import Policy, PolicyLike, as_policy
from jvec._core.world.state import State, Step, select
from jvec._kernel import Kernel
from jvec.typing import Memory, Obs, PyTree

DEFAULT_NUM_ENVS = 4096
DEFAULT_STEP_CAP = 10_000
"""Steps after which an evaluation gives up an episode that has no time limit."""


def evaluate(
    env: Env,
    policy: PolicyLike,
    seeds: Any = None,
    *,
    num_envs: int | None = None,
    memory: Memory = None,
    devices: Devices | None = None,
    worlds: Any = None,
    step_cap: int | None = None,
    backend: Backend = "auto",
    versus: PolicyLike | None = None,
    versus_memory: Memory = None,
    random_moves: int = 0,
    levels: Any = None,
) -> Any:
    """Play one episode for each seed, the first of its world, and report them in the order given.

    `seeds` is a list, range or array of integers, or of keys. `num_envs` worlds play at a time (at
    most 4,096 by default), which changes no result. `memory` is one world's initial memory.
    `worlds`, one for each seed, replace the random initial worlds. An episode still going after
    `step_cap` steps is reported as unfinished; the default is 10,000 if there is no time limit,
    else no cap. `devices`, a list or a `Mesh`, each take an equal share of the seeds and of
    `num_envs`. `backend` is as in `jvec.rollout`. The result is an `Evaluation`.

    On a `wrappers.Levels`, `levels` has an index into its table for each seed; `seeds` then count
    from 0 by default. With neither `levels` nor `seeds`, each level whose weight is not 0 is played
    once.

    With `versus`, a second policy that starts from `versus_memory`, the two play each seed from
    both seats, and the result is a `Match`. Both games open with the same `random_moves` steps.
    """
    env = prepare(env)
    if levels is not None or seeds is None:
        if worlds is not None:
            raise ValueError("worlds take one seed each, and cannot go with levels")
        seeds, worlds = starts_of_levels(env, levels, seeds)
    if versus is None and (versus_memory is not None or random_moves):
        raise ValueError("versus_memory and random_moves are for a match; give versus= too")
    num_envs = DEFAULT_NUM_ENVS if num_envs is None else as_count("num_envs", num_envs)
    step_cap = None if step_cap is None else as_count("step_cap", step_cap, maximum=MAX_COUNT)
    backend, given = backends.resolve(backend), as_seeds(seeds)

    def play(policy: Policy, memory: Memory) -> tuple[Evaluation, Any]:
        shared, (seeds, keys) = (env, policy, memory, step_cap), given
        layout = layout_of(keys)
        if devices is not None:
            layout = choose_layout(devices, keys.shape)
            shared, (seeds, keys) = place(layout, shared, given)
        in_use = limits.devices_in_use(layout and layout.mesh, keys)
        outcomes = _evaluate(shared, keys, worlds, num_envs, layout, backend, in_use)
        if is_traced(outcomes):
            outcomes["returns"] = jax.tree.map(_forward_only.bind, outcomes["returns"])
        moves = outcomes.pop("moves")
        result = Evaluation(seeds=seeds, **outcomes)
        if not is_traced(result) and result.lengths.is_fully_addressable:
            for caveat in result.caveats():
                warnings.warn(f"{name_of(env)}: {caveat}", stacklevel=3)
        return result, moves

    if versus is None:
        return play(as_policy(policy, env), memory)[0]
    return play_match(play, env, (policy, versus), (memory, versus_memory), random_moves)


def compare(
    env: Env, policy: PolicyLike, baseline: PolicyLike, seeds: Any, **options: Any
) -> Comparison:
    """Evaluate two policies on the same seeds, and give a paired interval for the difference.

    `options` go to `evaluate`. For more control, evaluate each and call `Evaluation.compare`.
    """
    ours, theirs = (evaluate(env, each, seeds, **options) for each in (policy, baseline))
    return ours.compare(theirs)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _evaluate(
    shared: Any,
    keys: Array,
    worlds: Any,
    num_envs: int,
    layout: Layout | None,
    backend: Backend,
    devices: limits.DevicesInUse,
) -> dict[str, Any]:
    env, policy, memory, step_cap = shared
    like = jax.eval_shape(lambda: as_arrays(env.reset(jax.random.key(0))))
    if worlds is not None:
        fix = "Pass one world for each seed, stacked as in state.world."
        worlds = checks.conform(name_of(env), "worlds", like, worlds, fix, keys.shape, cast=True)
    if step_cap is None and jax.eval_shape(env.time_limit, like) is None:
        step_cap = DEFAULT_STEP_CAP

    slot = jax.eval_shape(_Slot.begin, shared, backends.one_world((keys, worlds), 1))
    needed = limits.count_bytes(slot) * min(num_envs, len(keys))
    needed += limits.count_bytes(jax.eval_shape(_Slot.outcome, slot)) * len(keys)
    what = f"Evaluating {len(keys):,} seeds in {min(num_envs, len(keys)):,} worlds"
    limits.check_bytes(needed, what, "Use fewer num_envs or seeds.", devices=devices)

    def on_device(shared: Any, starts: tuple[Array, Any]) -> tuple[Any, None]:
        width = -(-num_envs * len(starts[0]) // len(keys))  # this device's share of num_envs
        return _play(backend, shared, starts, min(width, len(starts[0]))), None

    arguments = (env, policy, memory, step_cap), (keys, worlds)
    if layout is None:
        return on_device(*arguments)[0]
    return spread(on_device, layout, *arguments, keys.shape)[0]


def _refuse_transpose(*_: Any) -> Any:
    raise TypeError(
        "evaluate has no reverse derivative, as it loops until the episodes end. Differentiate "
        "jvec.rollout, which has a fixed length, or use jax.jvp or jax.jacfwd."
    )


# The identity, with a plainer error under `grad` than the loop's own.
_forward_only = core.Primitive("jvec_forward_only")
_forward_only.def_impl(lambda x: x)
_forward_only.def_abstract_eval(lambda x: x)
ad.deflinear2(_forward_only, _refuse_transpose)
batching.defvectorized(_forward_only)
mlir.register_lowering(_forward_only, lambda _, x: [x])


class _Slot(NamedTuple):
    """One of the worlds that play at a time."""

    state: State
    agent_lengths: Any
    is_free: Array  # its episode is over, or it has none yet
    info: dict[str, Array]

    @classmethod
    def begin(cls, shared: Any, start: tuple[Array, Any]) -> "_Slot":
        (env, _, memory, _), (key, world) = shared, start
        state = transition.start(env, key, memory)
        state = state if world is None else state.replace(world=world)
        lengths = jax.tree.map(lambda flag: jnp.zeros(flag.shape, jnp.int32), state.terminated)
        info = jax.eval_shape(lambda: numeric_info(as_arrays(env.info(state.world))))
        return cls(state, lengths, jnp.zeros((), bool), _blank(info))

    def after(self, state: State, step: Step, step_cap: Any) -> "_Slot":
        lengths = jax.tree.map(jnp.add, self.agent_lengths, step.alive)
        is_free = step.done if step_cap is None else step.done | (state.t >= step_cap)
        return _Slot(state, lengths, is_free, numeric_info(step.info, step.done.ndim))

    def outcome(self) -> dict[str, Any]:
        memory = self.state.memory
        return {
            "returns": self.state.episode_return,
            "lengths": self.state.t,
            "agent_lengths": self.agent_lengths,
            "terminated": self.state.terminated,
            "truncated": self.state.truncated,
            "unfinished": ~self.state.done,
            "info": self.info,
            "moves": memory.moves if isinstance(memory, Table) else None,
        }


def _play(backend: Backend, shared: Any, starts: tuple[Array, Any], width: int) -> dict[str, Any]:
    player, start = Player(looks_ahead=True), backends.one_world(starts, 1)
    slot = jax.eval_shape(_Slot.begin, shared, start)

    def play_in_lane(shared: Any, start: Any, slot: _Slot) -> tuple[_Slot, Any, Array]:
        """A kernel's lane takes the next seed as soon as it is free."""
        env, policy, _, step_cap = shared
        slot = jax.lax.cond(slot.is_free, lambda: _Slot.begin(shared, start), lambda: slot)
        slot = slot.after(*player.play(env, policy, slot.state)[:2], step_cap)
        return slot, slot.outcome(), slot.is_free

    def whole() -> Kernel:
        return Kernel(play_in_lane, "until", shared, start, slot)

    choice = player.choose(backend, shared[0], slot.state, shared[1], whole, restarts=False)
    plain = _play_queue(shared, starts, slot, width, player, choice)
    empty = _blank(slot)._replace(is_free=jnp.ones((), bool))
    return backends.prefer(choice.whole, plain, starts[0].shape, shared, starts, empty)


def _blank(tree: PyTree, *rows: int) -> Any:
    return jax.tree.map(lambda x: jnp.zeros((*rows, *x.shape), x.dtype), tree)


def _play_queue(
    shared: Any,
    starts: tuple[Array, Any],
    like: _Slot,
    width: int,
    player: Player,
    choice: Choice,
) -> dict[str, Any]:
    """Play every start in `width` slots. Loops go around the vmap, so none waits for another."""
    (env, policy, _, step_cap), count = shared, len(starts[0])

    def begin(index: Array) -> _Slot:
        return _Slot.begin(shared, jax.tree.map(lambda leaf: leaf[index], starts))

    def advance(carry: tuple[_Slot, Obs]) -> tuple[_Slot, Obs]:
        slots, obs = carry
        state, step, _, obs = player.play(env, policy, slots.state, choice=choice, obs=obs)
        return select(slots.is_free, slots, slots.after(state, step, step_cap)), obs

    def play_round(carry: tuple[_Slot, Array, Array, Any]) -> tuple[_Slot, Array, Array, Any]:
        slots, seed_indices, started, outcomes = carry  # a slot with no seed is past the end
        indices = started + jnp.cumsum(slots.is_free, dtype=jnp.int32) - 1
        takes_seed = slots.is_free & (indices < count)
        slots, seed_indices = select(
            takes_seed,
            (jax.vmap(begin)(indices.clip(0, count - 1)), indices),
            (slots, seed_indices),
        )
        started += takes_seed.sum(dtype=jnp.int32)

        # Handing out seeds costs several steps, so it waits until a quarter of the slots is free.
        enough = jnp.where(started < count, jnp.minimum(count - started, -(-width // 4)), width)
        playing = slots, player.first_obs(env, slots.state, choice)
        slots, _ = jax.lax.while_loop(lambda x: x[0].is_free.sum() < enough, advance, playing)

        rows = jnp.where(slots.is_free, seed_indices, count)
        outcomes = jax.tree.map(
            lambda column, new: column.at[rows].set(new), outcomes, slots.outcome()
        )
        return slots, seed_indices, started, outcomes

    slots = _blank(like, width)._replace(is_free=jnp.ones(width, bool))
    outcomes = _blank(jax.eval_shape(_Slot.outcome, like), count + 1)  # the last row is a bin
    carry = slots, jnp.full(width, count, jnp.int32), jnp.zeros((), jnp.int32), outcomes
    carry = vary_like(carry, shared, starts)
    outcomes = jax.lax.while_loop(lambda carry: carry[2] < count, play_round, carry)[3]
    return jax.tree.map(lambda column: column[:count], outcomes)
