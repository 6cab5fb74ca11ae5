"""The parallelised Q-network."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec._core.arguments import MAX_COUNT
from jvec.learn._distributions import pick
from jvec.learn._groups import Group
from jvec.learn._learner import Learner
from jvec.learn._networks import Tower
from jvec.learn._update import Samples


class PQN(Learner, kw_only=True):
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

    _head_gain = 0.1

    def _towers(self, group: Group) -> dict[str, Tower]:
        if not all(isinstance(s, jvec.Discrete) for s in jax.tree.leaves(group.action_space)):
            raise ValueError(f"PQN needs Discrete actions, got {group.action_space}; use PPO")
        return super()._towers(group)

    def _explore(self, key: Array, parts: list[Any], progress: Array) -> tuple[list[Array], None]:
        fallen = jnp.minimum(progress / self.exploration_fraction, 1)
        epsilon = self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)

        def choose(part: Any, keys: Array) -> Array:
            is_random = jvec.random.bernoulli(keys[0], epsilon, part.logits.shape[:-1])
            return jnp.where(is_random, part.uniform().sample(keys[1]), part.mode())

        return list(map(choose, parts, jvec.random.split(key, (len(parts), 2)))), None

    def _value(self, outputs: dict[str, Any]) -> Array:
        return _mean_of_parts([part.logits.max(-1) for part in outputs["actor"]])

    def _losses(self, outputs: dict[str, Any], samples: Samples) -> dict[str, Array]:
        parts = zip(outputs["actor"], samples.choices, strict=True)
        value = _mean_of_parts([pick(part.logits, choice) for part, choice in parts])
        return {"loss": samples.mean((value - samples.target) ** 2) / 2}


def _mean_of_parts(values: list[Array]) -> Array:
    return jnp.concatenate(values, -1).mean(-1)
