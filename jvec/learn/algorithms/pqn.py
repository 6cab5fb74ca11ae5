"""The parallelised Q-network."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import MAX_COUNT
from jvec.learn.algorithms.on_policy import OnPolicy, Samples
from jvec.learn.networks.distributions import mean_of_parts, pick
from jvec.learn.networks.groups import Group
from jvec.learn.networks.layers import ActionHead
from jvec.learn.networks.towers import Tower


class PQN(OnPolicy, kw_only=True):
    """Q(lambda) learning from fresh rollouts, with no replay buffer and no target network.

    Layer normalisation keeps it stable. An action of several parts is worth the mean of theirs.
    """

    rollout_length: int = parameter(32, at_least=1, at_most=MAX_COUNT, static=True)
    max_gradient_norm: float = parameter(10.0, above=0)
    lam: float = parameter(0.65, at_least=0, at_most=1)
    activation: str = parameter("relu", static=True)
    layer_norm: bool = parameter(True, static=True)
    epsilon_start: float = parameter(1.0, at_least=0, at_most=1)
    """The chance of a random action at first."""
    epsilon_end: float = parameter(0.05, at_least=0, at_most=1)
    """The chance of a random action once it has fallen."""
    exploration_fraction: float = parameter(0.2, above=0, at_most=1)
    """The share of the budget over which that chance falls."""

    def _towers(self, group: Group) -> dict[str, Tower]:
        if not all(isinstance(s, jvec.Discrete) for s in jax.tree.leaves(group.action_space)):
            raise ValueError(f"PQN needs Discrete actions, got {group.action_space}; use PPO")
        return {"actor": self._tower(group, ActionHead(group.action_parts, 0.1))}

    def _explore(self, key: Array, parts: list[Any], progress: Array) -> tuple[list[Array], None]:
        fallen = jnp.minimum(progress / self.exploration_fraction, 1)
        epsilon = self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)
        keys = jvec.random.split(key, (len(parts), 2))
        return [x.epsilon_greedy(k, epsilon) for x, k in zip(parts, keys, strict=True)], None

    def _value(self, outputs: dict[str, Any]) -> Array:
        return mean_of_parts([part.logits.max(-1) for part in outputs["actor"]])

    def _losses(self, outputs: dict[str, Any], samples: Samples) -> dict[str, Array]:
        parts = zip(outputs["actor"], samples.choices, strict=True)
        value = mean_of_parts([pick(part.logits, choice) for part, choice in parts])
        return {"loss": samples.mean((value - samples.target) ** 2) / 2}
