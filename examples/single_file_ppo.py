"""An algorithm of your own in one file: PPO for discrete actions. Fork it.

Run this file, or give it to the commands, which then train, resume, evaluate, render and plot it:

    jvec train CartPole-v1 --import single_file_ppo.py --algorithm my-ppo --clip 0.1 --out run
    jvec eval run --import single_file_ppo.py
"""

import tempfile

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

import jvec
from jvec import learn, parameter, trajectories


class ActorCritic(nn.Module):
    actions: int

    @nn.compact
    def __call__(self, obs):
        def mlp(outputs):
            return nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(32), nn.tanh, nn.Dense(outputs)])

        return nn.log_softmax(mlp(self.actions)(obs)), mlp(1)(obs)[..., 0]


class Agent(jvec.Policy):
    params: dict  # a traced field, so new weights never recompile
    network: ActorCritic = parameter(static=True)
    greedy: bool = parameter(static=True)

    def act(self, key, obs, memory):
        log_probs, value = self.network.apply(self.params, obs)
        action = log_probs.argmax() if self.greedy else jvec.random.categorical(key, log_probs)
        return action, memory, {"log_prob": log_probs[action], "value": value}


class State(struct.PyTreeNode):
    params: dict
    optimiser: optax.OptState
    worlds: jvec.State
    key: jax.Array
    updates: jax.Array


class MyPPO(struct.PyTreeNode):
    """Each field becomes a flag of `jvec train`, and is stored with the run."""

    env: jvec.Env
    total_frames: int = parameter(245_760, static=True)
    num_envs: int = parameter(32, static=True)
    rollout_length: int = parameter(128, static=True)
    epochs: int = parameter(4, static=True)
    minibatches: int = parameter(4, static=True)
    learning_rate: float = 5e-3
    clip: float = 0.2
    entropy_weight: float = 0.01
    reward_scale: float = parameter(0.02, above=0)
    """Keeps values near 1, or the critic's gradients would drown the actor's."""

    @property
    def frames_per_update(self):
        return self.num_envs * self.rollout_length

    @property
    def network(self):
        return ActorCritic(self.env.action_space.n)

    @property
    def optimiser(self):
        steps = -(-self.total_frames // self.frames_per_update) * self.epochs * self.minibatches
        rate = optax.linear_schedule(self.learning_rate, 0, steps)
        return optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate))

    def init(self, key):
        weights_key, worlds_key, key = jax.random.split(key, 3)
        params = self.network.init(weights_key, jnp.zeros(self.env.observation_space.shape))
        worlds = jvec.reset(self.env, worlds_key, self.num_envs)
        return State(params, self.optimiser.init(params), worlds, key, jnp.int32(0))

    def policy(self, state, *, greedy=True):
        return Agent(state.params, self.network, greedy)

    def update(self, state, *, devices=None):
        agent = self.policy(state, greedy=False)
        worlds, traj = jvec.rollout(
            self.env, agent, state.worlds, self.rollout_length, devices=devices
        )
        _, next_values = self.network.apply(state.params, traj.next_obs)  # before any reset
        scaled = traj.replace(reward=self.reward_scale * traj.reward)
        samples = traj, *trajectories.gae(scaled, traj.extras["value"], next_values)

        def descend(weights, minibatch):
            loss, gradients = jax.value_and_grad(self.loss)(weights[0], *minibatch)
            steps, optimiser = self.optimiser.update(gradients, weights[1])
            return (optax.apply_updates(weights[0], steps), optimiser), loss

        def epoch(weights, key):
            minibatches = trajectories.minibatches(key, samples, self.minibatches)
            return jax.lax.scan(descend, weights, minibatches)

        keys = jax.random.split(state.key, 1 + self.epochs)
        weights, losses = jax.lax.scan(epoch, (state.params, state.optimiser), keys[1:])
        metrics = {"loss": losses.mean(), "episodes": trajectories.episode_stats(traj)}
        return State(*weights, worlds, keys[0], state.updates + 1), metrics

    def loss(self, params, step, advantage, target):
        log_probs, value = self.network.apply(params, step.obs)
        log_prob = jnp.take_along_axis(log_probs, step.action[:, None], -1)[:, 0]
        ratio = jnp.exp(log_prob - step.extras["log_prob"])
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = jnp.minimum(ratio * advantage, ratio.clip(1 - self.clip, 1 + self.clip) * advantage)
        entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
        return ((value - target) ** 2 / 4 - gain - self.entropy_weight * entropy).mean()


learn.register("my-ppo", MyPPO)

if __name__ == "__main__":
    algorithm = learn.make("CartPole-v1", "my-ppo")
    with tempfile.TemporaryDirectory() as folder:
        state = learn.run(algorithm, folder, eval_every=40_960)
    print("on unseen seeds:", learn.evaluate(algorithm, state, range(100, 200)).summary())
