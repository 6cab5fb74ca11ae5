"""pgx 2.6. Its MinAtar games default to the minimal action sets and sticky actions of 0.1."""

from typing import Any

import jax
import pgx
from pgx.experimental import act_randomly, auto_reset

from contenders import Work
from contenders.compiled import scanned_work, world_keys


def rollout(id: str, worlds: int, **options: Any) -> Work:
    env = pgx.make(id)
    step_and_reset = auto_reset(env.step, env.init)

    def draw(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.randint(key, shape, 0, env.num_actions)

    def step(_: None, key: jax.Array, state: Any, action: jax.Array) -> Any:
        after = step_and_reset(state, action, key)
        return after, (state.observation, action, after.rewards, after.terminated, after.truncated)

    batch = jax.vmap(env.init)(world_keys(worlds))
    return scanned_work(step, draw, None, batch, worlds=worlds, **options)


def game(id: str, worlds: int, length: int, draws_ahead: bool) -> Work:
    """Random legal play, by pgx's own `act_randomly`, or else by counting the legal moves.

    It keeps no more planes of the observation than jvec's has, and XLA drops the rest.
    """
    env = pgx.make(id)
    step_and_reset = auto_reset(env.step, env.init)

    def step(_: None, key: jax.Array, state: Any, noise: jax.Array) -> Any:
        if draws_ahead:
            counts = state.legal_action_mask.cumsum()
            action = (counts <= noise * counts[-1]).sum()
        else:
            key, action_key = jax.random.split(key)
            action = act_randomly(action_key, state.legal_action_mask[None])[0]
        after = step_and_reset(state, action, key)
        obs = state.observation[..., :5] if id.startswith("go") else state.observation
        return after, (obs, action, after.rewards, after.terminated, after.truncated)

    batch, sizes = jax.vmap(env.init)(world_keys(worlds)), {"worlds": worlds, "length": length}
    return scanned_work(step, jax.random.uniform, None, batch, draws_ahead=draws_ahead, **sizes)
