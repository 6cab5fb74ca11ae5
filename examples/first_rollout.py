"""Roll out 4,096 CartPoles for 128 steps, under a random policy and under a simple rule."""

import time

import jax

import jvec

env = jvec.make("CartPole-v1")
state = jvec.reset(env, key=0, batch_shape=4096)


def lean_into_it(key, obs):
    """A policy sees one world. This one pushes the cart the way that the pole leans."""
    return obs[2] > 0


for name, policy in [("random", jvec.random_policy(env)), ("lean into it", lean_into_it)]:
    jax.block_until_ready(jvec.rollout(env, policy, state, 128))  # the first call compiles
    started = time.perf_counter()
    _, traj = jax.block_until_ready(jvec.rollout(env, policy, state, 128))
    seconds = time.perf_counter() - started

    returns = traj.episode_return[traj.done]
    print(f"{name}:")
    print(f"  obs {traj.obs.shape}, action {traj.action.shape}, reward {traj.reward.shape}")
    print(f"  {returns.size:,} episodes ended, with a mean return of {returns.mean():.1f}")
    print(f"  {traj.num_frames / seconds:,.0f} steps/s on {jax.devices()[0].device_kind}")
