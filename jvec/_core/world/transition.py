"""The life of one world: start, act, advance, restart. Everything else vmaps these."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec._core.world import checks, spaces, streams, turns
from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.policy import Policy
from jvec._core.world.shapes import agents_of
from jvec._core.world.state import State, Step, all_agents, any_agent, live_agents, select
from jvec.typing import Action, Memory, Obs, PyTree, Reward, World

_MAX_T = np.iinfo(np.int32).max


def start(env: Env, key: Array, memory: Memory) -> State:
    """Return the `State` of one world at the start of its first episode, seeded by `key`."""
    keys = streams.Streams.from_key(key)
    world = as_arrays(env.reset(keys.key(streams.RESET)))
    reward = agents_of(env)
    state = State(
        world=world,
        t=jnp.zeros((), jnp.int32),
        episode=jnp.zeros((), jnp.int32),
        episode_return=jax.tree.map(lambda r: jnp.zeros(r.shape, r.dtype), reward),
        terminated=jax.tree.map(lambda r: jnp.zeros(r.shape, bool), reward),
        truncated=jnp.zeros((), bool),
        memory=as_arrays(memory),
        initial_memory=as_arrays(memory),
        streams=keys,
        env_name=name_of(env),
    )
    # This changes no value. It ties the constant leaves to the key, so that they are sharded alike.
    return jax.tree.map(lambda leaf: jnp.where(keys.low == 0, leaf, leaf), state)


def restart_if(env: Env, state: State, mask: Array, *, may_branch: bool = False) -> State:
    """Begin the next episode if `mask` is true, by masked select.

    `may_branch` is for kernels, which then skip the reset unless a world in the vector needs it.
    """
    start = functools.partial(next_start, env, state.streams)
    world = jax.lax.cond(mask, start, lambda: state.world) if may_branch else start()
    return restart_from(state, mask, world)


def next_start(env: Env, keys: streams.Streams) -> Any:
    """The first world of the episode after the one that `keys` belong to."""
    return as_arrays(env.reset(keys.advance(np.True_).key(streams.RESET)))


def restart_from(state: State, mask: Array, world: World) -> State:
    """`restart_if`, with the next episode's first world in hand."""
    # t stops at its maximum; from then on, the streams move instead so that no key repeats.
    keys = state.streams.advance(mask | (state.t == _MAX_T))
    fresh = state.replace(
        world=world,
        t=jnp.zeros_like(state.t),
        episode=state.episode + 1,
        episode_return=jax.tree.map(jnp.zeros_like, state.episode_return),
        terminated=jax.tree.map(jnp.zeros_like, state.terminated),
        truncated=jnp.zeros_like(state.truncated),
        memory=state.initial_memory,
    )
    return select(mask, fresh, state).replace(streams=keys)


def advance(env: Env, state: State, action: Action) -> tuple[State, Step, Array]:
    """Take one step, with no reset. Also return whether the action was invalid."""
    was_done = state.done  # only where auto-reset was switched off: the step then pays nothing
    alive = live_agents(state)
    action = checks.check_action(env, action)
    usable, invalid, acting = usable_action(env, state.world, action, alive)
    key = state.streams.key(streams.STEP, state.t)
    stepping = env._among(alive)
    world, reward, terminated = checks.call_step(stepping, key, state.world, usable)

    reward = nan_if(invalid, jax.tree.map(lambda r: jnp.where(was_done, 0, r), reward))
    if stepping is not env:  # a wrapper inside reports an invalid action by the reward
        invalid = any_agent(jax.tree.map(jnp.isnan, reward))
    episode_return = jax.tree.map(_accumulate, state.episode_return, reward)
    terminated = jax.tree.map(lambda a, b, c: a | (b & c), state.terminated, terminated, alive)
    t = state.t + (~was_done & (state.t < _MAX_T))
    truncated = (state.truncated | is_cut_off(env, world, t)) & ~all_agents(terminated)

    after = state.replace(
        world=world, t=t, episode_return=episode_return, terminated=terminated, truncated=truncated
    )
    step = Step(
        obs=as_arrays(env.observe(state.world)),
        action=action,
        reward=reward,
        next_obs=as_arrays(env.observe(world)),
        terminated=terminated,
        truncated=truncated,
        done=after.done,
        alive=alive,
        t=state.t,
        episode=state.episode,
        episode_return=episode_return,
        info=as_arrays(env.info(world)),
        extras=None,
        acting=acting,
    )
    return after, step, invalid


def act(env: Env, policy: Policy, state: State, obs: Obs) -> tuple[Any, Any, Any]:
    """Call the policy for one world, and return its checked `action, memory, extras`."""
    name = f"{type(policy).__name__}.act"
    key = state.streams.key(streams.POLICY, state.t)
    obs = policy.perceive(env, state.world, obs)
    try:
        result = policy.act(key, obs, state.memory)
    except Exception as error:
        error.add_note(
            "jvec calls a policy for one world: obs has no batch axes."
            + " Memory is None unless jvec.reset is given memory=." * (state.memory is None)
        )
        raise
    if not isinstance(result, tuple) or len(result) != 3:
        raise TypeError(f"{name} must return (action, memory, extras), got {result!r:.200}")
    action, memory, extras = result
    fix = "Give jvec.reset one world's initial memory=; act must return the same structure."
    memory = checks.conform(name, "memory", state.memory, memory, fix)
    action = checks.check_action(env, action, name="the policy's action")
    return action, memory, as_arrays(extras)


def without_memory(state: State) -> State:
    """What the environment's own part of a step needs."""
    return state.replace(memory=None, initial_memory=None)


def usable_action(
    env: Env, world: World, action: Action, alive: PyTree
) -> tuple[Action, Array, PyTree]:
    """Replace dead, waiting and invalid agents' actions as `sanitize_action` does.

    With turns, an illegal move is replaced too, and counts as invalid. Returns the action, whether
    it was invalid, and the agents whose turn it is (None without turns).
    """
    acting = turns.who_acts(env, world, alive)
    usable, invalid = sanitize_action(env.action_space, action, alive if acting is None else acting)
    if acting is not None:
        usable, is_illegal = turns.replace_illegal(env.action_mask(world), usable, acting)
        invalid |= is_illegal
    return usable, invalid, acting


def sanitize_action(space: Any, action: Action, alive: PyTree) -> tuple[Any, Array]:
    """Replace invalid actions, and those of dead agents, with a harmless neutral action.

    Also return whether any live agent's action was NaN, infinite or a choice out of range.
    """
    invalid = []

    def sanitize_leaf(alive: Array, part: spaces.Space, x: Array) -> Array:
        alive = alive.reshape(alive.shape + (1,) * (x.ndim - alive.ndim))
        valid = (x >= 0) & (x < part.n) if isinstance(part, spaces.Discrete) else jnp.isfinite(x)
        invalid.append(jnp.any(alive & ~valid))
        return jnp.where(alive & valid, x, spaces.neutral(part))

    def sanitize_group(alive: Array, group_space: Any, group_action: Any) -> Any:
        return jax.tree.map(functools.partial(sanitize_leaf, alive), group_space, group_action)

    usable = jax.tree.map(sanitize_group, alive, space, action)
    return usable, functools.reduce(jnp.logical_or, invalid)


def nan_if(invalid: Array, reward: Reward) -> Any:
    """Make the rewards NaN where `invalid`."""
    # By a square root, as a NaN constant would alarm `jax.debug_nans` even where it is not used.
    return jax.tree.map(lambda r: r + jnp.sqrt(-invalid.astype(r.dtype)), reward)


def _accumulate(total: Array, reward: Array) -> Array:
    return total + reward.astype(total.dtype)


def is_cut_off(env: Env, world: World, t: Array) -> Array:
    """Whether time has run out after `t` steps, or the environment truncates for its own reason."""
    flag, fix = jax.ShapeDtypeStruct((), bool), "Return one boolean for the whole world."
    cut_off = checks.conform(name_of(env), "truncated(world)", flag, env.truncated(world), fix)
    limit = env.time_limit(world)
    return cut_off if limit is None else cut_off | (t >= limit)
