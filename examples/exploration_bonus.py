"""PPO with a bonus for novelty, by random network distillation (Burda et al., 2018).

jvec train DeepSea-v0 --algorithm exploration_bonus:Curious --bonus 0.1 --out run
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jvec
from jvec import learn

NETWORK = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(16)])
OPTIMISER = optax.adam(3e-3)


class Curious(learn.PPO):
    """A student network imitates a random teacher. Where it errs, the agent has seldom been."""

    total_frames: int = 2**17
    learning_rate: float = 3e-3
    entropy_weight: float = 0.03
    bonus: float = 0.03
    """The reward for a rollout's most novel step."""

    def init_custom(self, key):
        obs = jnp.zeros(self.env.observation_space.shape).ravel()
        teacher, student = (NETWORK.init(each, obs) for each in jax.random.split(key))
        return teacher, student, OPTIMISER.init(student)

    def learn(self, state, traj):
        teacher, student, optimiser = state.custom
        seen = traj.next_obs.reshape(*traj.done.shape, -1)  # [time, world, feature]

        def error(student):
            novelty = ((NETWORK.apply(student, seen) - NETWORK.apply(teacher, seen)) ** 2).mean(-1)
            return novelty.mean(), novelty  # [time, world]

        (mean, novelty), gradients = jax.value_and_grad(error, has_aux=True)(student)
        steps, optimiser = OPTIMISER.update(gradients, optimiser)
        state = state.replace(custom=(teacher, optax.apply_updates(student, steps), optimiser))
        traj = traj.replace(reward=traj.reward + self.bonus * novelty / novelty.max())
        state, metrics = super().learn(state, traj)
        return state, metrics | {"novelty": mean}


if __name__ == "__main__":
    env = jvec.make("DeepSea-v0", size=14)  # one of 16,384 paths finds the treasure, worth 0.99
    for name, bonus in (("plain PPO", 0.0), ("with the bonus", 0.03)):
        learner = Curious(env, bonus=bonus, rollout_length=14, epochs=2, hidden=(64,))
        state, _ = learner.train(learner.init(0))
        print(f"{name}: return {learner.evaluate(state, [0]).returns[0]:.2f}")
