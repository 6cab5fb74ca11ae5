"""The shapes of one world's step. Each environment is traced for them once, as `jit` remembers."""

import jax
import jax.numpy as jnp

from jvec._core.world import checks, spaces
from jvec._core.world.env import Env, as_arrays
from jvec.typing import Obs, Reward


def obs_shapes(env: Env) -> Obs:
    """The shapes and dtypes of one world's observation."""
    return _first_obs.eval_shape(env)


def agents_of(env: Env) -> Reward:
    """Return the shapes and dtypes of one step's rewards, which give the layout of the agents."""
    return _first_rewards.eval_shape(env)


@jax.jit
def _first_obs(env: Env) -> Obs:
    return as_arrays(env.observe(as_arrays(env.reset(jax.random.key(0)))))


@jax.jit
def _first_rewards(env: Env) -> Reward:
    action = jax.tree.map(spaces.neutral, checks.action_space_of(env))
    world = as_arrays(env.reset(jax.random.key(0)))
    reward = checks.call_step(env, jax.random.key(0), world, action)[1]
    checks.check_agents(env, reward)
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), reward)
