"""`reset`, `observe` and `step` over any batch shape."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import checkify

from jvec import random
from jvec._core.engine import backends, restarts
from jvec._core.engine.backends import Backend
from jvec._core.engine.devices import Layout, layout_of, spread
from jvec._core.engine.mapping import over_batch
from jvec._core.engine.stepping import Player
from jvec._core.support import limits
from jvec._core.support.arguments import as_keys, as_shape
from jvec._core.world import checks, transition, turns
from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.parameters import prepare
from jvec._core.world.spaces import to_device
from jvec._core.world.state import State, Step, live_agents, select
from jvec.typing import Action, Memory, Shape


def reset(
    env: Env, key: Any, batch_shape: int | Shape | None = None, *, memory: Memory = None
) -> State:
    """Start a batch of worlds.

    `key` is a typed key, a legacy `PRNGKey` or an integer seed. With `batch_shape`, the worlds get
    `jax.random.split(key, batch_shape)`; without it, the keys' own shape is the batch shape.
    `memory` is one world's initial policy memory.
    """
    env, key = prepare(env), as_keys(key)
    if batch_shape is not None:
        sizes = batch_shape if isinstance(batch_shape, tuple | list) else (batch_shape,)
        is_symbolic = any(map(jax.export.is_symbolic_dim, sizes))
        batch_shape = tuple(sizes) if is_symbolic else as_shape("batch_shape", batch_shape)
        if key.shape != ():
            raise ValueError(
                f"batch_shape={batch_shape} needs one key, got keys of shape {key.shape}; "
                "leave batch_shape out to start a world from each key"
            )
    elif key.size == 0:
        raise ValueError(f"keys of shape {key.shape} start no worlds")
    try:
        return _reset(env, key, memory, batch_shape, limits.devices_in_use(None, key))
    except (IndexError, TypeError) as error:  # as JAX raises where it needs a known value
        error.add_note(checks.TRACING_ADVICE)
        raise


@functools.partial(jax.jit, static_argnums=(3, 4))
def _reset(
    env: Env, key: Array, memory: Memory, batch_shape: Shape | None, devices: limits.DevicesInUse
) -> State:
    keys = key if batch_shape is None else jax.random.split(key, batch_shape)
    state = over_batch(lambda key: transition.start(env, key, memory), keys.ndim)(keys)
    what = f"A batch of {limits.show_count(keys.size)} worlds"
    limits.check_fits(state, what, "Use a smaller batch_shape.", devices=devices)
    return state


def fork(state: State, key: Any, shape: int | Shape = ()) -> State:
    """Copy the worlds onto new leading axes of `shape`, and give each copy its own random keys.

    A planner must use this, because plain copies would draw the same random numbers as the real
    world. A copy's random numbers depend on its index in `shape`, on `key` and on its source world.
    """
    if not isinstance(state, State):
        raise TypeError(f"fork takes the State that jvec.reset returns, got {state!r:.200}")
    if (key := as_keys(key)).shape != ():
        raise ValueError(f"fork needs one key, got keys of shape {key.shape}")
    return _fork(state, key, as_shape("shape", shape))


@functools.partial(jax.jit, static_argnums=2)
def _fork(state: State, key: Array, shape: Shape) -> State:
    def copy(key: Array) -> State:
        return state.replace(streams=state.streams.branch(key))

    copies = over_batch(copy, len(shape))(random.split(key, shape))
    limits.check_fits(copies, f"A fork into {shape} copies", "Use a smaller shape.")
    return copies


def observe(env: Env, state: State) -> Any:
    """What the agents see now: `[*batch, agent, ...]`."""
    return _look(prepare(env), check_owner(env, state), "observe")


def action_mask(env: Env, state: State) -> Any:
    """Which actions are legal now: `[*batch, agent, n]`, or None if the environment has no mask."""
    return _look(prepare(env), check_owner(env, state), "action_mask")


def acting(env: Env, state: State) -> Any:
    """Whose turn it is now: `[*batch, agent]`, or None if the environment has no turns."""
    return _acting(prepare(env), check_owner(env, state))


@jax.jit
def _acting(env: Env, state: State) -> Any:
    def look(state: State) -> Any:
        return turns.who_acts(env, state.world, live_agents(state))

    return over_batch(look, len(state.batch_shape))(conform_state(env, state))


def global_state(env: Env, state: State) -> Any:
    """What a centralised critic sees now: `[*batch, ...]`."""
    return _look(prepare(env), check_owner(env, state), "global_state")


@functools.partial(jax.jit, static_argnums=2)
def _look(env: Env, state: State, method: str) -> Any:
    def look(state: State) -> Any:
        return as_arrays(getattr(env, method)(state.world))

    return over_batch(look, len(state.batch_shape))(conform_state(env, state))


def step(
    env: Env,
    state: State,
    action: Action,
    *,
    auto_reset: bool = True,
    checked: bool = False,
    backend: Backend = "auto",
) -> tuple[State, Step]:
    """Take one step in every world. A world whose episode ends starts its next one at once.

    With `auto_reset=False` such a world stays as it ended, `done` and with zero reward, until
    `reset_where` restarts it. With `checked=True` an invalid action raises instead of making the
    reward NaN; under `jit`, that needs `checkify.checkify` around the outermost function. `backend`
    is as in `jvec.rollout`.
    """
    env, state = prepare(env), check_owner(env, state)
    options = auto_reset, checked, backends.resolve(backend), layout_of(state.t)
    after, result, invalid = _step(env, state, _as_action(env, action), *options)
    if checked:
        raise_if_invalid(env, invalid[None], state.t[None])
    return after, result


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _step(
    env: Env,
    state: State,
    action: Action,
    auto_reset: bool,
    checked: bool,
    backend: Backend,
    layout: Layout | None,
) -> Any:
    def on_device(env: Env, inputs: tuple[State, Any]) -> tuple[Any, None]:
        (state, action), player = inputs, Player(keeps_obs=True)
        world = backends.one_world(state, state.t.ndim)
        choice = player.choose(backend, env, world, restarts=auto_reset)
        restart = functools.partial(restarts.by_select if choice.parts else restarts.cheaply, env)
        after, result, invalid, _ = player.step(
            env, state, action, restart if auto_reset else None, choice
        )
        if not auto_reset:
            after = select(state.done, state, after)
            result = result.replace(next_obs=select(state.done, result.obs, result.next_obs))
        return (after, result, invalid if checked else None), None

    action = checks.check_action(env, action, state.batch_shape)
    inputs = conform_state(env, state), action
    if layout is None:
        return on_device(env, inputs)[0]
    return spread(on_device, layout, env, inputs, state.batch_shape)[0]


def reset_where(env: Env, state: State, mask: Any) -> State:
    """Start the next episode in the worlds where `mask`, of the batch shape, is true."""
    mask = jnp.asarray(mask) if isinstance(mask, list) else mask
    return _reset_where(prepare(env), check_owner(env, state), mask)


@jax.jit
def _reset_where(env: Env, state: State, mask: Array) -> State:
    flag, fix = jax.ShapeDtypeStruct((), bool), "Pass one boolean for each world."
    mask = checks.conform(name_of(env), "mask", flag, mask, fix, state.batch_shape)
    return restarts.by_select(env, conform_state(env, state), mask)


def check_owner(env: Env, state: Any) -> State:
    if not isinstance(state, State):
        raise TypeError(
            f"{name_of(env)}: state must be the State that jvec.reset returns, "
            f"got a {type(state).__name__}"
        )
    if state.env_name != name_of(env):
        raise ValueError(
            f"this state is from another environment: it was made for {state.env_name}, "
            f"not {name_of(env)}. Start one with jvec.reset(env, key)."
        )
    return state


def conform_state(env: Env, state: State) -> State:
    """Check the parts of a state that callers may replace: the world and the memory."""
    where, batch = name_of(env), state.batch_shape
    like = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
    fix = (
        f"It must hold this environment's worlds in the batch shape {batch}; "
        "a state made with other shape-setting parameters does not fit."
    )
    world = checks.conform(where, "state.world", like, state.world, fix, batch, cast=True)
    fix = "Give one world's initial memory to jvec.reset(..., memory=)."
    memory = checks.conform(
        where, "state.memory", state.initial_memory, state.memory, fix, cast=True
    )
    return state.replace(world=world, memory=memory)


def raise_if_invalid(env: Env, invalid: Array, t: Array) -> None:
    """Raise for the first invalid action in `[time, *batch]`."""
    first = jnp.argmax(invalid.ravel())
    time, *world = jnp.unravel_index(first, invalid.shape)
    checkify.check(
        ~invalid.any(),
        f"{name_of(env)}: invalid action ({invalid_kinds(env)}) in world "
        f"[{', '.join('{}' for _ in world)}] at step {{}} of this call (step {{}} of its episode)",
        *world,
        time,
        t.ravel()[first],
    )


def invalid_kinds(env: Env) -> str:
    """Return a phrase for error messages that lists the ways in which an action can be invalid."""
    return "an illegal move, " * turns.takes_turns(env) + "NaN, infinite or out of range"


def _as_action(env: Env, action: Action) -> Any:
    """Make an array of each list, number or NumPy array that stands where a space does."""

    def convert(_: Any, leaf: Any) -> Any:
        return leaf if leaf is None or isinstance(leaf, dict) else to_device(leaf)

    if all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(action)):
        return action
    try:
        return jax.tree.map(convert, env.action_space, action)
    except ValueError:
        return action  # the wrong structure, which check_action explains
