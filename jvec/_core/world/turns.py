"""Whose turn it is in a game, which moves are legal, and what a seat may see."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec._core.world import checks
from jvec._core.world.env import Env, as_arrays, name_of
from jvec.typing import Action, Obs, PyTree, World


def takes_turns(env: Env) -> bool:
    """Whether the environment's `acting` hook says whose turn it is."""

    def ask() -> PyTree:
        return env.acting(as_arrays(env.reset(jax.random.key(0))))

    return env._has_acting_hook() and jax.eval_shape(ask) is not None


def who_acts(env: Env, world: World, alive: PyTree) -> PyTree:
    """The live agents whose turn it is, or None if there are no turns."""
    if (acting := env.acting(world)) is None:
        return None
    fix = "Return booleans shaped like the reward."
    acting = checks.conform(name_of(env), "acting(world)", alive, acting, fix)
    return jax.tree.map(jnp.logical_and, alive, acting)


def seat_view(env: Env, obs: Obs, seat: Array) -> Obs:
    """Return a two-player game's `[seat, ...]` observations, with that of `seat` in both rows.

    A policy chooses for both seats at once, but must not see its opponent's private information.
    The observations of a `fully_observed` game are returned unchanged.
    """
    if env.fully_observed:
        return obs
    return jax.tree.map(lambda x: jnp.stack([jnp.where(seat == 0, x[0], x[1])] * 2), obs)


def replace_illegal(masks: PyTree, action: Action, acting: PyTree) -> tuple[Action, Array]:
    """Replace each acting agent's illegal choice with its lowest legal one.

    Returns the action, and whether any choice was illegal.
    """
    found = [jnp.zeros((), bool)]

    def replace(acts: Array, mask: Array | None, x: Any) -> Any:
        if mask is None:
            return x
        mask = jnp.asarray(mask, bool)
        choices = jnp.arange(mask.shape[-1], dtype=x.dtype)
        lowest = jnp.where(mask, choices, len(choices)).min(-1) % len(choices)
        is_legal = jnp.take_along_axis(mask, x[..., None], -1, mode="clip")[..., 0]
        is_illegal = acts.reshape(acts.shape + (1,) * (x.ndim - acts.ndim)) & ~is_legal
        found.append(is_illegal.any())
        return jnp.where(is_illegal, lowest, x)

    def in_group(acts: Array, masks: PyTree, action: Action) -> Action:
        return jax.tree.map(lambda *pair: replace(acts, *pair), masks, action, is_leaf=_is_none)

    if masks is not None:
        action = jax.tree.map(in_group, acting, masks, action)
    return action, jnp.stack(found).any()


def _is_none(node: Any) -> bool:
    return node is None
