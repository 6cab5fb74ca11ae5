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


def evaluate(id: str, seeds: int, worlds: int | None, backend: Any) -> Work:
    def run(env: jvec.Env, seeds: jax.Array) -> Any:
        policy = jvec.random_policy(env)
        result = jvec.evaluate(env, policy, seeds, num_envs=worlds, backend=backend)
        return seeds, (result.returns, result.lengths)

    return compiled_work(run, Uneven() if id == "uneven" else jvec.make(id), jnp.arange(seeds))
