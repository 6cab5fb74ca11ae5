"""Swing a pendulum up with no learning: at every step, try many plans in forks of the world."""

import jax
import jax.numpy as jnp

import jvec

PLANS, HORIZON, HOLD = 256, 8, 3  # a plan is HORIZON torques, each held for HOLD steps

env = jvec.make("Pendulum-v1")


class Follow(jvec.Policy):
    """Its memory is the plan, which it uses up from the front."""

    def act(self, key, obs, plan):
        return plan[0], jnp.roll(plan, -1, axis=0), None


@jax.jit
def control(state, key):
    fork_key, plan_key = jax.random.split(key)
    torques = jax.random.uniform(plan_key, (PLANS, HORIZON, 1), minval=-3, maxval=3).clip(-2, 2)
    plans = jnp.repeat(torques, HOLD, axis=1)

    # Plain copies of the state would meet the very noise that the real world is about to.
    copies = jvec.fork(state, fork_key, PLANS).replace(memory=plans, initial_memory=plans)
    model = env.replace(max_steps=None)
    _, traj = jvec.rollout(model, Follow(), copies, HORIZON * HOLD)
    return jvec.step(env, state, plans[traj.reward.sum(0).argmax(), 0])


keys = jax.random.split(jax.random.key(1), env.max_steps)
_, steps = jax.lax.scan(control, jvec.reset(env, 0), keys)
tilt = jnp.degrees(jnp.arccos(steps.next_obs[-50:, 0].clip(-1, 1))).mean()
print(
    f"return {steps.episode_return[-1]:.0f}; {tilt:.1f} degrees from upright in the last 50 steps"
)
