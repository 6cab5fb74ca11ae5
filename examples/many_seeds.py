"""A sweep in one compiled program: 3 learning rates x 4 seeds, each trained and evaluated."""

import jax
import jax.numpy as jnp

import jvec

learner = jvec.learn.make(
    "CartPole-v1", total_frames=2**15, num_envs=16, rollout_length=64, hidden=(32,)
)


def score(learning_rate, seed):
    candidate = learner.replace(learning_rate=learning_rate)  # traced, like every float option
    state, _ = candidate.train(candidate.init(seed))
    return candidate.evaluate(state, range(1000, 1020)).returns.mean()


rates, seeds = jnp.array([1e-4, 1e-3, 1e-2]), jnp.arange(4)
sweep = jax.jit(jax.vmap(jax.vmap(score, (None, 0)), (0, None)))

for rate, scores in zip(rates, sweep(rates, seeds), strict=True):
    print(f"learning rate {rate:.0e}: mean {scores.mean():5.1f}, by seed {scores.round()}")
