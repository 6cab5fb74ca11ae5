"""Vary an environment's parameters: across a sweep with vmap, or each episode with Randomize."""

import jax
import jax.numpy as jnp

import jvec


def lean_into_it(key, obs):
    return obs[2] > 0


def falls_per_1000_steps(env):
    state = jvec.reset(env, key=0, batch_shape=256)
    _, fell = jvec.rollout(env, lean_into_it, state, 500, record=lambda step: step.terminated)
    return 1000 * fell.mean()


# Parameters are traced, so one compiled program covers a whole sweep.
lengths = jnp.array([0.1, 0.25, 0.5, 1.0, 2.0])
falls = jax.vmap(lambda length: falls_per_1000_steps(jvec.envs.CartPole(length=length)))(lengths)
for length, rate in zip(lengths, falls, strict=True):
    print(f"half-length {length:.2f} m: {rate:.1f} falls per 1,000 steps")


def draw(key):
    length_key, mass_key = jvec.random.split(key)
    return {
        "length": jvec.random.uniform(length_key, minval=0.1, maxval=2.0),
        "masscart": jvec.random.uniform(mass_key, minval=0.5, maxval=2.0),
    }


env = jvec.Randomize(jvec.make("CartPole-v1"), draw)
print(f"redrawn every episode: {falls_per_1000_steps(env):.1f} falls per 1,000 steps")
print("four worlds' first half-lengths:", jvec.reset(env, 0, 4).world.parameters["length"])
