"""Write an environment for one world, check it, and run a thousand of it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jvec


class World(NamedTuple):
    boat: jax.Array  # [2], m
    harbour: jax.Array  # [2], m


class Sailing(jvec.Env):
    """Steer a boat into harbour through gusts. Every step costs 1."""

    max_steps: int | None = 50
    speed: float = jvec.parameter(0.1, above=0)  # m per step
    gusts: float = jvec.parameter(0.02, at_least=0)  # m per step

    @property
    def action_space(self):
        return jvec.Box(-1, 1, (2,))

    def reset(self, key):
        return World(*jvec.random.uniform(key, (2, 2), minval=-1, maxval=1))

    def step(self, key, world, action):
        drift = self.gusts * jvec.random.normal(key, (2,))
        boat = world.boat + self.speed * jnp.clip(action, -1, 1) + drift
        arrived = jnp.linalg.norm(world.harbour - boat) < 0.1
        return World(boat, world.harbour), -1.0, arrived

    def observe(self, world):
        return world.harbour - world.boat


jvec.testing.check_env(Sailing())  # raises, and says what to mend, if the contract is broken
jvec.register("Sailing-v0", Sailing)

env = jvec.make("Sailing-v0", gusts=0.05)
state = jvec.reset(env, key=0, batch_shape=1000)
for name, policy in [("random", jvec.random_policy(env)), ("homing", lambda key, obs: 10 * obs)]:
    _, traj = jvec.rollout(env, policy, state, 200)
    print(f"{name}: {traj.terminated.sum()} arrivals, {traj.truncated.sum()} ran out of time")
