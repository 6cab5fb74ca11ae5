"""Soft actor-critic."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.learn.algorithms.actor_critic import (
    CRITICS,
    actor_and_critics,
    draw_noise,
    twin_critic_loss,
)
from jvec.learn.algorithms.off_policy import OffPolicy, follow
from jvec.learn.algorithms.state import OffPolicyState, Sample, TrainState
from jvec.learn.networks import Apply, Group, Joint
from jvec.learn.networks.distributions import UniformAtFirst
from jvec.learn.networks.models import Towers
from jvec.typing import Metrics, Params


class SAC(OffPolicy, kw_only=True):
    """SAC with two critics, and a temperature that is tuned towards a target entropy."""

    initial_temperature: float = parameter(1.0, above=0)
    """The weight of the entropy at first."""
    target_entropy: float = parameter(-1.0)
    """The target entropy for each component of the action, with its box scaled to -1 to 1."""

    def make_model(self, group: Group) -> Towers:
        return actor_and_critics(self, group, is_random=True)

    def explore(self, policy: Joint, progress: Array) -> UniformAtFirst:
        return UniformAtFirst(policy, self.is_warming_up(progress))

    def gradient_step(
        self, state: OffPolicyState, batch: Sample, group: Group, key: Array, count: Array
    ) -> tuple[OffPolicyState, Metrics]:
        keys, temperature = jvec.random.split(key), jnp.exp(state.params["log_temperature"])

        later, _ = group.apply(state.params, state.moments, batch.next_seen)
        action, log_prob = later.policy.from_noise(draw_noise(keys[0], batch))
        values, _ = group.apply(state.targets, state.moments, batch.next_seen, action=action)
        next_value = jnp.minimum(*values.value) - temperature * log_prob
        target = batch.reward + batch.discount * next_value
        batch = batch.replace(target=target, noise=draw_noise(keys[1], batch))

        state, critics = self.descend(self.critic_loss, state, batch, group, "critics")
        state, actor = self.descend(self.actor_loss, state, batch, group, "actor")

        wanted = self.target_entropy * sum(size for size, _ in group.action_parts)
        excess = (batch.mean(actor["entropy"]) - wanted).astype(jnp.float32)

        def temperature_loss(params: Params, *_: Any) -> tuple[Array, Metrics]:
            return params["log_temperature"] * excess, {}

        state, _ = self.descend(temperature_loss, state, batch, group, "temperature")
        state = state.replace(targets=follow(state.targets, state.params, self.tau))
        return state, critics | actor | {
            "loss": critics["loss"] + actor["loss"],
            "critic_loss": critics["loss"],
            "actor_loss": actor["loss"],
            "temperature": temperature,
            "gradient_norm": jnp.hypot(critics["gradient_norm"], actor["gradient_norm"]),
        }

    def critic_loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The critics' loss on one transition, and its metrics."""
        return twin_critic_loss(apply(params, sample.obs, sample.action).value, sample)

    def actor_loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The actor's loss on one transition, and its metrics, which must include the entropy."""
        action, log_prob = apply(params, sample.obs).policy.from_noise(sample.noise)
        value = jnp.minimum(*apply(params, sample.obs, action).value)
        return jnp.exp(params["log_temperature"]) * log_prob - value, {"entropy": -log_prob}

    def _parts(self) -> dict[str, Any]:
        return {"actor": "actor", "critics": CRITICS, "temperature": "log_temperature"}

    def init_group(self, state: TrainState, group: Group) -> OffPolicyState:
        log_temperature = jnp.log(jnp.asarray(self.initial_temperature, jnp.float32))
        params = state.params | {"log_temperature": log_temperature}
        targets = {name: state.params[name] for name in CRITICS}
        return super().init_group(state, group).replace(params=params, targets=targets)
