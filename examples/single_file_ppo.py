"""PPO for discrete actions in one file, on the bare core. Fork it. `jvec.learn` is the full one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jvec
from jvec import trajectories

WORLDS, LENGTH, UPDATES, EPOCHS, MINIBATCHES = 32, 128, 60, 4, 4
CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT = 0.2, 0.01, 0.5
REWARD_SCALE = 0.02  # keeps values near 1, or the critic's gradients would drown the actor's

env = jvec.make("CartPole-v1")
optimiser = optax.chain(
    optax.clip_by_global_norm(0.5),
    optax.adam(optax.linear_schedule(5e-3, 0, UPDATES * EPOCHS * MINIBATCHES)),
)


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, obs):
        def mlp(outputs):
            return nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(32), nn.tanh, nn.Dense(outputs)])

        return nn.log_softmax(mlp(env.action_space.n)(obs)), mlp(1)(obs)[..., 0]


network = ActorCritic()


class Agent(jvec.Policy):
    params: dict  # a field, so new weights never recompile

    def act(self, key, obs, memory):
        log_probs, value = network.apply(self.params, obs)
        action = jvec.random.categorical(key, log_probs)
        return action, memory, {"log_prob": log_probs[action], "value": value}


def loss(params, step, advantage, target):
    log_probs, value = network.apply(params, step.obs)
    log_prob = jnp.take_along_axis(log_probs, step.action[:, None], -1)[:, 0]
    ratio = jnp.exp(log_prob - step.extras["log_prob"])
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
    return (VALUE_WEIGHT * (value - target) ** 2 / 2 - gain - ENTROPY_WEIGHT * entropy).mean()


def descend(weights, minibatch):
    params, optimiser_state = weights
    steps, optimiser_state = optimiser.update(jax.grad(loss)(params, *minibatch), optimiser_state)
    return (optax.apply_updates(params, steps), optimiser_state), None


@jax.jit
def update(params, optimiser_state, state, key):
    state, traj = jvec.rollout(env, Agent(params), state, LENGTH)
    _, next_values = network.apply(params, traj.next_obs)  # the true successors, before any reset
    scaled = traj.replace(reward=REWARD_SCALE * traj.reward)
    advantages, targets = trajectories.gae(scaled, traj.extras["value"], next_values)

    def epoch(weights, key):
        minibatches = trajectories.minibatches(key, (traj, advantages, targets), MINIBATCHES)
        return jax.lax.scan(descend, weights, minibatches)

    weights, _ = jax.lax.scan(epoch, (params, optimiser_state), jax.random.split(key, EPOCHS))
    return *weights, state, trajectories.episode_stats(traj)


weights_key, worlds_key, shuffle_key = jax.random.split(jax.random.key(0), 3)
params = jax.jit(network.init)(weights_key, jnp.zeros(env.observation_space.shape))
optimiser_state, state = optimiser.init(params), jvec.reset(env, worlds_key, WORLDS)
for number, key in enumerate(jax.random.split(shuffle_key, UPDATES), 1):
    params, optimiser_state, state, episodes = update(params, optimiser_state, state, key)
    if number % 10 == 0:
        print(f"update {number}: {episodes}")

print("on unseen seeds:", jvec.evaluate(env, Agent(params), range(100)).summary())
