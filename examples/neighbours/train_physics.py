"""Teach PPO to balance Brax's inverted pendulum. It needs `pip install ".[brax]"`."""

import jax

import jvec
from jvec.learn import PPO

# A run this short is mostly compilation. Leave this line out of a long one.
jax.config.update("jax_disable_most_optimizations", True)

# The pendulum earns 1 for each step that it stays up, so 200 is a perfect episode.
env = jvec.interop.from_brax("inverted_pendulum", backend="spring", episode_length=200)

learner = PPO(env, total_frames=49_152, num_envs=64, rollout_length=32, learning_rate=3e-3)
state = learner.init(0)

for _ in range(6):
    state, metrics = learner.train(state, learner.num_updates // 6)
    frames = int(state.updates) * learner.frames_per_update
    print(f"{frames:6,} frames, {metrics['episodes'].pooled()}")
