"""The deep Q-network."""

import jax.numpy as jnp
import optax
from jax import Array

from jvec import parameter
from jvec.extend import MAX_COUNT, select
from jvec.learn import replay
from jvec.learn.algorithms.memory import WithMemory
from jvec.learn.algorithms.off_policy import OffPolicy, as_batch, follow, with_memory
from jvec.learn.algorithms.options import EpsilonOptions
from jvec.learn.algorithms.state import OffPolicyState, Sample
from jvec.learn.networks import ActionHead, Apply, Group, Joint
from jvec.learn.networks.distributions import EpsilonGreedy
from jvec.learn.networks.models import Towers
from jvec.typing import Metrics, Params


class DQN(OffPolicy, WithMemory, EpsilonOptions, kw_only=True):
    """Double DQN with n-step returns and a Huber loss. It never chooses or values a masked action.

    The value of an action with several components is the mean of their values.
    """

    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 64
    tau: float = 1.0
    target_period: int = parameter(250, at_least=1, at_most=MAX_COUNT, static=True)
    """Gradient steps between updates of the target network."""
    double: bool = parameter(True, static=True)
    """Let the trained network choose the next action, and the target network value it."""
    sequence_length: int = parameter(16, at_least=1, static=True)
    """The most steps in a replayed sequence, if recurrent. batch_size then counts sequences."""

    def make_model(self, group: Group) -> Towers:
        if not all(choices for _, choices in group.action_parts):
            raise ValueError(f"DQN needs Discrete actions, got {group.action_space}; use SAC")
        return Towers(actor=self.make_tower(group, ActionHead(group.action_parts, 0.1)))

    def explore(self, policy: Joint, progress: Array) -> EpsilonGreedy:
        epsilon = jnp.where(self.is_warming_up(progress), 1, self.epsilon(progress))
        return EpsilonGreedy(policy, epsilon)

    def draw_batch(self, buffer: replay.Buffer, key: Array, beta: Array) -> tuple[Sample, Array]:
        """Draw the samples of one gradient step, and the frames whose priorities they set.

        With a recurrent network, the samples are `[time, sample, agent]` sequences that start from
        the stored memory.
        """
        if self.recurrent is None:
            return super().draw_batch(buffer, key, beta)
        # The last targets need the memories of some further steps.
        players = 1 if buffer.steps.acting is None else buffer.steps.acting[0].size
        length = self.sequence_length + self.n_steps * players - 1
        if length * self.num_envs > self.buffer_size:
            raise ValueError(
                f"buffer_size={self.buffer_size:,} must hold sequence_length and n_steps of each "
                f"world: at least {length * self.num_envs:,} frames"
            )
        runs = replay.sample_sequences(buffer, key, self.batch_size, length, beta=beta)
        drawn = replay.transitions_at(buffer, runs.frames, n_steps=self.n_steps, gamma=self.gamma)
        time = jnp.indices(drawn.span.shape, sparse=True)[0]
        is_covered = (time < self.sequence_length) & (time + drawn.span <= length)
        counts = select(runs.mask, drawn.alive & is_covered, False)
        batch = as_batch(drawn._replace(alive=counts, weight=drawn.weight * runs.weight))
        return with_memory(batch, runs.steps, drawn.span), runs.index

    def gradient_step(
        self, state: OffPolicyState, batch: Sample, group: Group, key: Array, count: Array
    ) -> tuple[OffPolicyState, Metrics]:
        def next_values(params: Params) -> Joint:
            return group.apply_next(params, state.moments, batch).policy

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
