"""Evaluating seeds whose episodes differ widely in length."""

from typing import Any

import jax
import jax.numpy as jnp

import jvec

from contenders import Work
from contenders.compiled import compiled_work


class Uneven(jvec.Env):
    """CartPole's dynamics, in episodes that last 10 steps nine times out of ten, or else 500."""

    max_steps: int | None = 500
    cartpole: jvec.Env = jvec.parameter(jvec.envs.CartPole())

    @property
    def action_space(self) -> Any:
        return self.cartpole.action_space

    def reset(self, key: jax.Array) -> Any:
        start_key, length_key = jvec.random.split(key)
        length = jnp.where(jvec.random.bernoulli(length_key, 0.9), 10, 500)
        return self.cartpole.reset(start_key), length

    def step(self, key: jax.Array, world: Any, action: jax.Array) -> Any:
        cart, _, _ = self.cartpole.step(key, world[0], action)
        return (cart, world[1] - 1), cart.x, world[1] == 1  # paying x keeps the dynamics in use

    def observe(self, world: Any) -> jax.Array:
        return self.cartpole.observe(world[0])


def queued(seeds: int, worlds: int) -> Work:
    def run(env: jvec.Env, seeds: jax.Array) -> Any:
        result = jvec.evaluate(env, jvec.random_policy(env), seeds, num_envs=worlds)
        return seeds, (result.returns, result.lengths)

    return compiled_work(run, Uneven(), jnp.arange(seeds))


def in_waves(seeds: int, worlds: int) -> Work:
    """Each wave of seeds plays until its slowest episode ends; all waves are in one program."""

    def run(env: jvec.Env, seeds: jax.Array) -> Any:
        def wave(seeds: jax.Array) -> Any:
            result = jvec.evaluate(env, jvec.random_policy(env), seeds, num_envs=worlds)
            return result.returns, result.lengths

        whole = len(seeds) // worlds * worlds
        waves = jax.lax.map(wave, seeds[:whole].reshape(-1, worlds))
        return seeds, (waves, wave(seeds[whole:]) if whole < len(seeds) else None)

    return compiled_work(run, Uneven(), jnp.arange(seeds))
