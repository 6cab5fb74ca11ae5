"""Proximal policy optimisation."""

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.learn.algorithms.on_policy import OnPolicy
from jvec.learn.algorithms.state import Sample, TrainState
from jvec.learn.networks import ActionHead, Apply, Group, Output, ValueHead
from jvec.learn.networks.models import Towers
from jvec.typing import Metrics, Params


class PPO(OnPolicy, kw_only=True):
    """PPO with a separate actor and critic.

    For several agents it is IPPO, or MAPPO with `central_critic`.
    """

    clip: float = parameter(0.2, above=0)
    """How far the ratio of probabilities may move from 1."""
    entropy_weight: float = parameter(0.01, at_least=0)
    """The weight of the entropy bonus in the loss."""
    value_weight: float = parameter(0.5, at_least=0)
    """The weight of the critic's error in the loss."""
    central_critic: bool = parameter(False, static=True)
    """Show the critic the global state too, which makes it MAPPO."""
    initial_log_std: float = parameter(0.0, static=True)
    """The initial log standard deviation of a `Box` action, with the box scaled to -1 to 1."""

    @property
    def sees_global_state(self) -> bool:
        return self.central_critic

    def make_model(self, group: Group) -> Towers:
        head = ActionHead(group.action_parts, 0.01, self.initial_log_std)  # nearly uniform at first
        critic = self.make_tower(group, ValueHead(), central="global_state" in group.seen)
        return Towers(actor=self.make_tower(group, head), critic=critic)

    def value(self, output: Output) -> Array:
        if output.value is None:
            raise ValueError("PPO needs a model whose Output has a value")
        return output.value

    def improve(
        self, state: TrainState, traj: jvec.Step, group: Group
    ) -> tuple[TrainState, Metrics]:
        def step(state: TrainState, minibatch: Sample) -> tuple[TrainState, Metrics]:
            centred = minibatch.advantage - minibatch.mean(minibatch.advantage)
            standard = centred / (jnp.sqrt(minibatch.mean(centred**2)) + 1e-8)
            count = minibatch.counts.sum(dtype=jnp.float32)  # as in `mean`, so XLA sums it once
            # One sample alone would have an advantage of 0.
            advantage = jnp.where(count > 1, standard, minibatch.advantage)
            return self.descend(self.loss, state, minibatch.replace(advantage=advantage), group)

        state, samples = self.make_samples(state, traj)
        state, metrics = self.for_each_minibatch(step, state, samples)
        # Only now, so that the epochs saw observations exactly as the rollout did.
        return state.replace(moments=group.count_inputs(state.moments, traj)), metrics

    def loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The loss of one agent's step, and its metrics."""
        out = apply(params, sample.obs)
        log_ratio = out.policy.log_prob(sample.action) - sample.log_prob
        ratio = jnp.exp(log_ratio)
        clipped = ratio.clip(1 - self.clip, 1 + self.clip)

        policy_loss = -jnp.minimum(ratio * sample.advantage, clipped * sample.advantage)
        value_loss = (out.value - sample.target) ** 2 / 2
        entropy = out.policy.entropy()
        loss = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": ratio - 1 - log_ratio,
            "clip_fraction": ratio != clipped,
        }
