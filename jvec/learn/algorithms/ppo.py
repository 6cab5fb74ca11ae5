"""Proximal policy optimisation."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.interop.host import HostEnv
from jvec.learn.algorithms.on_policy import OnPolicy, Samples
from jvec.learn.networks.distributions import Distribution
from jvec.learn.networks.groups import Group
from jvec.learn.networks.layers import ActionHead, ValueHead
from jvec.learn.networks.towers import Tower


class PPO(OnPolicy, kw_only=True):
    """PPO with a separate actor and critic. For several agents it is IPPO, or else MAPPO."""

    clip: float = parameter(0.2, above=0)
    """How far the ratio of probabilities may move from 1."""
    entropy_weight: float = parameter(0.01, at_least=0)
    """The bonus for keeping the policy random."""
    value_weight: float = parameter(0.5, at_least=0)
    """Of the critic's error in the loss."""
    central_critic: bool = parameter(False, static=True)
    """Show the critic the global state too, which makes it MAPPO."""
    initial_log_std: float = parameter(0.0, static=True)
    """Of a `Box` action's noise, in units where the box reaches from -1 to 1."""

    def _towers(self, group: Group) -> dict[str, Tower]:
        critic = self._tower(group, ValueHead(), self._sees_global_state())
        head = ActionHead(group.action_parts, 0.01, self.initial_log_std)  # nearly uniform at first
        return {"actor": self._tower(group, head), "critic": critic}

    def _sees_global_state(self) -> bool:
        return self.central_critic and not isinstance(self.env, HostEnv)  # which has one agent

    def _explore(
        self, key: Array, parts: list[Distribution], progress: Array
    ) -> tuple[list[Array], Array]:
        keys = [key] if len(parts) == 1 else jvec.random.split(key, len(parts))
        choices = [part.sample(key) for part, key in zip(parts, keys, strict=True)]
        return choices, _log_prob(parts, choices)

    def _value(self, outputs: dict[str, Any]) -> Array:
        return outputs["critic"]

    def _losses(self, outputs: dict[str, Any], samples: Samples) -> dict[str, Array]:
        mean, parts = samples.mean, outputs["actor"]
        centred = samples.advantage - mean(samples.advantage)
        standard = centred / (jnp.sqrt(mean(centred**2)) + 1e-8)
        advantage = jnp.where(samples.alive.sum() > 1, standard, samples.advantage)  # or it is 0
        log_ratio = jnp.where(
            samples.alive, _log_prob(parts, samples.choices) - samples.log_prob, 0
        )
        ratio = jnp.exp(log_ratio)
        clipped = ratio.clip(1 - self.clip, 1 + self.clip)

        policy_loss = -mean(jnp.minimum(ratio * advantage, clipped * advantage))
        value_loss = mean((outputs["critic"] - samples.target) ** 2) / 2
        entropy: Any = sum(mean(part.entropy()) for part in parts)
        return {
            "loss": policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": mean(ratio - 1 - log_ratio),
            "clip_fraction": mean((ratio != clipped).astype(ratio.dtype)),
        }


def _log_prob(parts: list[Distribution], choices: list[Array]) -> Any:
    return sum(part.log_prob(choice) for part, choice in zip(parts, choices, strict=True))
