"""Taking "the first N episodes that finish" favours short ones. `evaluate` does not."""

import jvec

EPISODES = 1000
env = jvec.make("CartPole-v1")
policy = jvec.random_policy(env)

print("many seeds, for reference:", jvec.evaluate(env, policy, range(100_000)).summary())
for worlds in (100, 1000, 10_000):
    _, traj = jvec.rollout(env, policy, jvec.reset(env, 0, worlds), 300)
    first_finished = traj.episode_return[traj.done][:EPISODES]  # in order of time
    exact = jvec.evaluate(env, policy, range(EPISODES), num_envs=worlds)
    print(
        f"{worlds:>6,} worlds: the first {EPISODES:,} to finish average "
        f"{first_finished.mean():.1f}; evaluate gives {exact.returns.mean():.1f}"
    )

print(jvec.compare(env, lambda key, obs: obs[2] > 0, policy, range(100)))
