"""The parallelised Q-network."""

from jax import Array

import jvec
from jvec.learn.algorithms.on_policy import OnPolicy
from jvec.learn.algorithms.options import EpsilonOptions
from jvec.learn.algorithms.state import Sample, TrainState
from jvec.learn.networks import ActionHead, Apply, Group, Joint, Output
from jvec.learn.networks.distributions import EpsilonGreedy
from jvec.learn.networks.models import Towers
from jvec.typing import Metrics, Params


class PQN(OnPolicy, EpsilonOptions, kw_only=True):
    """Q(lambda) learning from fresh rollouts, with no replay buffer and no target network.

    Layer normalisation keeps it stable. The value of an action with several components is the mean
    of their values.
    """

    rollout_length: int = 32
    max_gradient_norm: float = 10.0
    lam: float = 0.65
    activation: str = "relu"
    layer_norm: bool = True

    def make_model(self, group: Group) -> Towers:
        if not all(choices for _, choices in group.action_parts):
            raise ValueError(f"PQN needs Discrete actions, got {group.action_space}; use PPO")
        return Towers(actor=self.make_tower(group, ActionHead(group.action_parts, 0.1)))

    def explore(self, policy: Joint, progress: Array) -> EpsilonGreedy:
        return EpsilonGreedy(policy, self.epsilon(progress))

    def value(self, output: Output) -> Array:
        return output.policy.best_value()

    def improve(
        self, state: TrainState, traj: jvec.Step, group: Group
    ) -> tuple[TrainState, Metrics]:
        def step(state: TrainState, minibatch: Sample) -> tuple[TrainState, Metrics]:
            return self.descend(self.loss, state, minibatch, group)

        state, samples = self.make_samples(state, traj)
        state, metrics = self.for_each_minibatch(step, state, samples)
        return state.replace(moments=group.count_inputs(state.moments, traj)), metrics

    def loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The loss of one agent's step, and its metrics."""
        value = apply(params, sample.obs).policy.value_of(sample.action)
        return (value - sample.target) ** 2 / 2, {}
