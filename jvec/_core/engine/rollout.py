"""`rollout`: a scan over time, for every world of a batch."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jvec._core.engine import backends, restarts
from jvec._core.engine.backends import XLA, Backend, Choice
from jvec._core.engine.batch import check_owner, conform_state, raise_if_invalid
from jvec._core.engine.chunks import in_chunks
from jvec._core.engine.costs import has_costly_reset
from jvec._core.engine.devices import (
    Devices,
    Layout,
    choose_layout,
    layout_of,
    pad,
    padded_size,
    place,
    spread,
    vary_like,
)
from jvec._core.engine.mapping import over_batch
from jvec._core.engine.stepping import Player
from jvec._core.engine.time_loop import scan_time
from jvec._core.support import limits
from jvec._core.support.arguments import MAX_COUNT, as_count, is_traced
from jvec._core.support.closures import Captured, capture, holds_tracers, may_change
from jvec._core.world.env import Env, as_arrays
from jvec._core.world.parameters import prepare
from jvec._core.world.policy import Policy, PolicyLike, as_policy
from jvec._core.world.state import State, Step
from jvec._kernel import Kernel
from jvec.typing import Obs, PyTree

Record = Callable[[Step], Any]
"""The type of `record=`: a function from one world's `Step` to the values to keep."""
Shared = tuple[Env, Any, Captured]
"""What all worlds share: the environment, any policy, and what `record` reads."""


class Carry(NamedTuple):
    state: State
    prefetched: restarts.PrefetchedResets | None  # without them, resets are lazy
    obs: Obs = None  # the state's, where each step's kernel observes for the next


def rollout(
    env: Env,
    policy: PolicyLike,
    state: State,
    length: int,
    *,
    record: Record | None = None,
    devices: Devices | None = None,
    chunk_size: int | None = None,
    checked: bool = False,
    lazy_reset: bool | None = None,
    backend: Backend = "auto",
) -> tuple[State, Any]:
    """Run `length` steps with auto-reset. Return the last state and `[time, *batch, ...]` steps.

    `record(step)` sees one world's step, and its results are stacked in place of the steps; what it
    drops is never computed. Like a policy function, define it once: a new function recompiles,
    though new values in the arrays that it reads do not. The worlds are sharded across `devices`, a
    list or a `Mesh`, and each device runs `chunk_size` of them at a time; neither changes the
    results. Nor does `lazy_reset`, which computes resets only for the worlds that need one; by
    default it is on if a reset costs more than a step. `checked` is as in `jvec.step`. `backend` is
    "auto", "kernel" or "xla"; `jvec.explain` says what "auto" chooses.
    """
    env, state = prepare(env), check_owner(env, state)
    policy = as_policy(policy, env)
    if record is not None and not callable(record):
        raise TypeError(f"record must be a function of one Step, got {record!r:.200}")
    if not isinstance(lazy_reset, bool | None):
        raise TypeError(f"lazy_reset must be True or False, got {lazy_reset!r:.200}")
    is_split = devices is not None or chunk_size is not None or lazy_reset
    if is_split and jax.export.is_symbolic_dim(state.t.size):
        raise TypeError("devices, chunk_size and lazy_reset need a batch size that is not symbolic")
    shared = env, policy, _capture_record(record, env, policy, state)
    if devices is None:
        layout = layout_of(state.t)
    else:
        layout = choose_layout(devices, state.batch_shape)
        shared, state = place(layout, shared, state)
    if chunk_size is not None:
        chunk_size = as_count("chunk_size", chunk_size)
    is_outermost = not is_traced((shared, state))
    length, backend = as_count("length", length, maximum=MAX_COUNT), backends.resolve(backend)
    in_use = limits.devices_in_use(layout and layout.mesh, state.t)
    plan = _Plan(
        length, record, layout, chunk_size, checked, lazy_reset, backend, is_outermost, in_use
    )
    state, trajectory, audit = _rollout(shared, state, plan)
    if checked:
        raise_if_invalid(env, *audit)
    return state, trajectory


class _Plan(NamedTuple):
    """All that is fixed at compile time."""

    length: int
    record: Record | None
    layout: Layout | None
    chunk_size: int | None
    checked: bool
    lazy_reset: bool | None
    backend: Backend
    is_outermost: bool  # no caller's jit can drop a part of the trajectory
    devices: limits.DevicesInUse


def _capture_record(record: Record | None, env: Env, policy: Policy, state: State) -> Captured:
    if record is None or (inspect.isfunction(record) and not may_change(record)):
        return Captured()
    if is_traced((env, policy, state)) and holds_tracers(record):
        return Captured.uncached()  # it lasts for one trace, so finding its shapes would not pay
    return capture(record, _first_step.eval_shape(env, policy, state))


@jax.jit
def _first_step(env: Env, policy: Policy, state: State) -> Step:
    world = backends.one_world(conform_state(env, state), state.t.ndim)
    step = jax.eval_shape(Player().play, env, policy, world)[1]
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), step)


@functools.partial(jax.jit, static_argnums=2)
def _rollout(shared: Shared, state: State, plan: _Plan) -> tuple[State, Any, Any]:
    def on_device(shared: Shared, state: State) -> tuple[State, Any]:
        steps = Steps(plan.record, plan.checked)
        choice = steps.choose(plan.backend, shared, backends.one_world(state, state.t.ndim))
        scan = functools.partial(_scan, shared, plan, steps, choice)
        plain = in_chunks(scan, state, plan.chunk_size)
        if choice.whole is None:
            return plain
        # The last ones are dropped, so these stand for them.
        prefetched = restarts.PrefetchedResets.stale(state)
        arguments = state.batch_shape, shared, None, Carry(state, prefetched), plan.length
        last, series = choice.whole.instead_of((Carry(plain[0], prefetched), plain[1]), *arguments)
        return last.state, series

    state = vary_like(conform_state(shared[0], state), shared)
    if plan.layout is None:
        state, (trajectory, audit) = on_device(shared, state)
    else:
        state, (trajectory, audit) = spread(
            on_device, plan.layout, shared, state, state.batch_shape
        )
    limits.check_fits(
        trajectory,
        f"A trajectory of {plan.length:,} steps of {limits.show_count(state.t.size)} worlds",
        "Keep less with record=, take fewer steps at a time (jvec.collect), or use fewer worlds.",
        certain=plan.is_outermost,
        devices=plan.devices,
    )
    return state, trajectory, audit


class Steps:
    """What the back ends share of a rollout: how a step is played, and what is kept of it."""

    def __init__(self, record: Record | None = None, checked: bool = False) -> None:
        def keep(captured: Captured, t: Array, step: Step, invalid: Array) -> tuple[Any, Any]:
            kept = step if record is None else as_arrays(captured.call(record, step))
            return kept, (invalid, t) if checked else None

        self.player = Player(looks_ahead=True)
        self.keep = backends.traced_once(keep)

    def advance(self, shared: Shared, carry: Carry, choice: Choice = XLA) -> tuple[Carry, Any]:
        """One step of a batch."""
        (env, policy, captured), (state, prefetched, obs) = shared, carry

        def restart(state: State, done: Array) -> State:
            nonlocal prefetched
            if prefetched is None:
                return restarts.lazily(env, state, done)
            if choice.parts:  # carrying them would keep XLA's own step alive
                return restarts.from_prefetched(
                    env, state, done, restarts.PrefetchedResets.stale(state)
                )[0]
            state, prefetched = restarts.from_prefetched(env, state, done, prefetched)
            return state

        state, step, invalid, obs = self.player.play(env, policy, state, restart, choice, obs)
        keep = over_batch(functools.partial(self.keep, captured), state.t.ndim)
        return Carry(state, prefetched, obs), keep(step.t, step, invalid)

    def choose(self, backend: Backend, shared: Shared, state: State) -> Choice:
        """The kernels for worlds like `state`."""

        def play_world(shared: Shared, _: None, carry: Carry) -> tuple[Carry, Any]:
            return self.advance(shared, carry)

        def whole() -> Kernel:
            prefetched = jax.eval_shape(restarts.PrefetchedResets.stale, state)
            return Kernel(play_world, "scan", shared, carry=Carry(state, prefetched))

        return self.player.choose(backend, shared[0], state, shared[1], whole, restarts=True)


def _scan(
    shared: Shared, plan: _Plan, steps: Steps, choice: Choice, state: State
) -> tuple[State, Any]:
    count = state.t.size
    is_padded = state.t.ndim == 1 and isinstance(count, int) and count != padded_size(count)

    def trim(tree: PyTree) -> Any:
        return jax.tree.map(lambda x: x[:count], tree) if is_padded else tree

    def step_batch(carry: Carry) -> tuple[Carry, Any]:
        carry, kept = steps.advance(shared, carry, choice)
        return carry, trim(kept)  # here, so that the trajectory is never copied

    if is_padded:
        state = pad(state, padded_size(count))
    is_lazy = plan.lazy_reset
    if is_lazy is None:
        is_lazy = not (choice.whole or choice.parts) and has_costly_reset(shared[0], count)
    prefetched = None if is_lazy else restarts.PrefetchedResets.stale(state)
    obs = steps.player.first_obs(shared[0], state, choice)
    last, series = scan_time(step_batch, Carry(state, prefetched, obs), plan.length)
    return trim(last.state), series
