"""Evolution strategies: score a population of policies on the same seeds, and follow the best."""

import jax
import jax.numpy as jnp

import jvec

POPULATION, EPISODES, GENERATIONS, SPREAD, RATE = 32, 4, 12, 0.3, 0.5

env = jvec.make("Acrobot-v1")


class Linear(jvec.Policy):
    weights: jax.Array  # [obs, action]

    def act(self, key, obs, memory):
        return jnp.argmax(obs @ self.weights), memory, None


@jax.jit
def evolve(weights, key):
    noise_key, episode_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (POPULATION // 2, *weights.shape))
    noise = jnp.concatenate([noise, -noise])  # mirrored pairs halve the variance
    episodes = jax.random.split(episode_key, EPISODES)

    def fitness(weights):
        return jvec.evaluate(env, Linear(weights), episodes).returns.mean()

    scores = jax.vmap(fitness)(weights + SPREAD * noise)
    standing = (scores - scores.mean()) / (scores.std() + 1e-8)
    return weights + RATE * jnp.tensordot(standing, noise, 1) / POPULATION, scores


weights = jnp.zeros((*env.observation_space.shape, env.action_space.n))
for generation, key in enumerate(jax.random.split(jax.random.key(0), GENERATIONS)):
    weights, scores = evolve(weights, key)
    print(f"generation {generation:2}: mean {scores.mean():6.1f}, best {scores.max():6.1f}")

print("on unseen seeds:", jvec.evaluate(env, Linear(weights), range(100)).summary())
