"""The deep Q-network."""

import jax.numpy as jnp
import optax
from jax import Array

from jvec import parameter
from jvec.extend import MAX_COUNT
from jvec.learn.algorithms.off_policy import OffPolicy, follow
from jvec.learn.algorithms.options import EpsilonOptions
from jvec.learn.algorithms.state import OffPolicyState, Sample
from jvec.learn.networks import ActionHead, Apply, Group, Joint
from jvec.learn.networks.distributions import EpsilonGreedy
from jvec.learn.networks.models import Tower, Towers
from jvec.typing import Metrics, Params


class DQN(OffPolicy, EpsilonOptions, kw_only=True):
    """Double DQN with n-step returns and a Huber loss. It never chooses or values a masked action.

    An action of several parts is worth the mean of theirs.
    """

    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 64
    tau: float = 1.0
    target_period: int = parameter(250, at_least=1, at_most=MAX_COUNT, static=True)
    """Gradient steps between moves of the target network."""
    double: bool = parameter(True, static=True)
    """Let the trained network choose the next action, and the target network value it."""

    def make_model(self, group: Group) -> Towers:
        if not all(choices for _, choices in group.action_parts):
            raise ValueError(f"DQN needs Discrete actions, got {group.action_space}; use SAC")
        head = ActionHead(group.action_parts, 0.1)
        return Towers(actor=Tower(group.module(self.make_torso(group, self.hidden)), None, head))

    def explore(self, policy: Joint, progress: Array) -> EpsilonGreedy:
        epsilon = jnp.where(self.is_warming_up(progress), 1, self.epsilon(progress))
        return EpsilonGreedy(policy, epsilon)

    def gradient_step(
        self, state: OffPolicyState, batch: Sample, group: Group, key: Array, count: Array
    ) -> tuple[OffPolicyState, Metrics]:
        def next_values(params: Params) -> Joint:
            return group.apply(params, state.moments, batch.next_seen)[0].policy

        later = next_values(state.targets)
        next_action = (next_values(state.params) if self.double else later).mode()
        batch = batch.replace(target=batch.reward + batch.discount * later.value_of(next_action))
        state, metrics = self.descend(self.loss, state, batch, group)

        share = jnp.where((count + 1) % self.target_period == 0, self.tau, 0).astype(jnp.float32)
        return state.replace(targets=follow(state.targets, state.params, share)), metrics

    def loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The loss of one transition, and its metrics."""
        value = apply(params, sample.obs).policy.value_of(sample.action)
        loss = sample.weight * optax.huber_loss(value, sample.target)
        return loss, {"mean_value": value, "td_error": value - sample.target}
