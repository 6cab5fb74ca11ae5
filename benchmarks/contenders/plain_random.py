"""A user's environment and policy on `jax.random`, in `rollout` and in a loop of their own."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

import jvec

from contenders import Work
from contenders.compiled import compiled_work, sample, scanned_work, world_keys
from contenders.with_jvec import keep


class Seek(jvec.Env):
    """Push a puck through noise to a goal, without leaving the table."""

    max_steps: int | None = 100
    noise: float = 0.02

    @property
    def action_space(self) -> jvec.Box:
        return jvec.Box(-1, 1, (2,))

    def reset(self, key: jax.Array) -> Any:
        puck, goal = (jax.random.uniform(k, (2,), minval=-1) for k in jax.random.split(key))
        return puck, jnp.zeros(2), goal

    def step(self, key: jax.Array, world: Any, action: jax.Array) -> Any:
        puck, velocity, goal = world
        velocity = 0.9 * velocity + 0.05 * action + self.noise * jax.random.normal(key, (2,))
        puck += velocity
        distance = jnp.linalg.norm(goal - puck)
        return (puck, velocity, goal), -distance, (distance < 0.1) | (abs(puck) > 1).any()

    def observe(self, world: Any) -> jax.Array:
        return jnp.concatenate(world)


def _policy(key: jax.Array, obs: jax.Array) -> jax.Array:
    return jax.random.uniform(key, (2,), minval=-1)


def rollout(worlds: int, length: int) -> Work:
    def run(env: Seek, state: jvec.State) -> Any:
        return jvec.rollout(env, _policy, state, length, record=keep)

    return compiled_work(run, Seek(), jvec.reset(Seek(), 0, worlds))


def by_hand(worlds: int, **options: Any) -> Work:
    def step(env: Seek, key: jax.Array, carry: Any, action: jax.Array) -> Any:
        (world, t), (step_key, reset_key) = carry, jax.random.split(key)
        obs = env.observe(world)
        world, reward, terminated = env.step(step_key, world, action)
        truncated = (t + 1 >= env.max_steps) & ~terminated
        carry = jax.tree.map(
            lambda fresh, old: jnp.where(terminated | truncated, fresh, old),
            (env.reset(reset_key), 0),
            (world, t + 1),
        )
        return carry, (obs, action, reward, terminated, truncated)

    batch = jax.vmap(Seek().reset)(world_keys(worlds)), jnp.zeros(worlds, jnp.int32)
    draw = functools.partial(sample, Seek().action_space)
    return scanned_work(step, draw, Seek(), batch, worlds=worlds, **options)
