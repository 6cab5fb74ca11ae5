"""Rollouts of an environment whose reset costs many steps."""

from typing import Any

import jax
import jax.numpy as jnp

import jvec

from contenders import Work
from contenders.compiled import compiled_work
from contenders.with_jvec import keep


class Settling(jvec.Env):
    """A pendulum in gusts, which swings freely before each episode. Lengths are uniform."""

    shortest: int = 1
    longest: int = 1
    settling_steps: int = jvec.parameter(50, static=True)
    pendulum: jvec.Env = jvec.parameter(jvec.envs.Pendulum())

    @property
    def action_space(self) -> Any:
        return self.pendulum.action_space

    def reset(self, key: jax.Array) -> Any:
        start_key, length_key, gust_key = jvec.random.split(key, 3)

        def settle(i: jax.Array, rod: Any) -> Any:
            return self.step(jvec.random.fold_in(gust_key, i), (rod, 0), jnp.zeros(1))[0][0]

        rod = jax.lax.fori_loop(0, self.settling_steps, settle, self.pendulum.reset(start_key))
        return rod, jvec.random.randint(length_key, (), self.shortest, self.longest + 1)

    def step(self, key: jax.Array, world: Any, action: jax.Array) -> Any:
        rod, steps_left = world
        rod, reward, _ = self.pendulum.step(key, rod, action + jvec.random.uniform(key, minval=-1))
        return (rod, steps_left - 1), reward, steps_left == 1

    def observe(self, world: Any) -> jax.Array:
        return self.pendulum.observe(world[0])


def rollout(worlds: int, length: int, shortest: int, longest: int, **options: Any) -> Work:
    def run(env: jvec.Env, state: jvec.State) -> Any:
        policy = jvec.random_policy(env)
        return jvec.rollout(env, policy, state, length, record=keep, **options)

    env = Settling(shortest, longest)
    return compiled_work(run, env, jvec.reset(env, 0, worlds))


def steps(
    worlds: int,
    length: int,
    shortest: int,
    longest: int,
    by_select: bool = False,
    settling: int = 50,
) -> Work:
    """A scan of `jvec.step` on XLA. `reset_where` resets every world, and selects."""

    def run(env: jvec.Env, state: jvec.State) -> Any:
        def advance(state: jvec.State, key: jax.Array) -> Any:
            action = jvec.random.uniform(key, (worlds, 1), minval=-2, maxval=2)
            state, step = jvec.step(env, state, action, auto_reset=not by_select, backend="xla")
            return jvec.reset_where(env, state, step.done) if by_select else state, keep(step)

        return jax.lax.scan(advance, state, jvec.random.split(jax.random.key(1), length))

    env = Settling(shortest, longest, settling)
    return compiled_work(run, env, jvec.reset(env, 0, worlds))
