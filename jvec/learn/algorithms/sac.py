"""Soft actor-critic."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.learn.algorithms.off_policy import Lesson, Networks, follow
from jvec.learn.algorithms.optimizers import descend
from jvec.learn.algorithms.twin_critics import TwinCritics, critic_loss, critics_of, least_value
from jvec.learn.networks.distributions import SquashedGaussian
from jvec.learn.networks.groups import Group
from jvec.learn.networks.towers import Tower
from jvec.typing import Params


class SAC(TwinCritics, kw_only=True):
    """SAC with two critics, and a temperature that is tuned towards a target entropy."""

    initial_temperature: float = parameter(1.0, above=0)
    """The weight of the entropy at first."""
    target_entropy: float = parameter(-1.0)
    """For each component of the action, in units where its box reaches from -1 to 1."""

    def _towers(self, group: Group) -> dict[str, Tower]:
        return self._towers_with(group, is_random=True)

    def _initial_networks(self, params: Params) -> Networks:
        params |= {"log_temperature": jnp.log(jnp.asarray(self.initial_temperature, jnp.float32))}
        parts = {"actor": params["actor"], "critics": critics_of(params)}
        parts["temperature"] = params["log_temperature"]
        optimiser = {name: self._optimiser().init(part) for name, part in parts.items()}
        return Networks(params, parts["critics"], optimiser)

    def _explore(self, key: Array, parts: list[Any], progress: Array) -> tuple[list[Array], None]:
        keys = jvec.random.split(key)
        return self._at_first(keys[0], _sample(keys[1], parts)[0], progress), None

    def _improve(
        self, networks: Networks, lesson: Lesson
    ) -> tuple[Networks, dict[str, Array], Array]:
        (params, targets, states), batch = networks, lesson.batch
        step, keys = functools.partial(descend, lesson.optimiser), jvec.random.split(lesson.key)
        temperature = jnp.exp(params["log_temperature"])

        choices, log_prob = _sample(keys[0], lesson.apply("actor", params["actor"], batch.next_obs))
        next_value = least_value(lesson, targets, batch.next_obs, choices) - temperature * log_prob
        target = batch.reward + batch.discount * next_value
        critics, critics_state, (metrics, errors), critics_norm = step(
            functools.partial(critic_loss, lesson, target), critics_of(params), states["critics"]
        )

        def actor_loss(actor: Params) -> tuple[Array, tuple[Array, Array]]:
            choices, log_prob = _sample(keys[1], lesson.apply("actor", actor, batch.obs))
            value = least_value(lesson, critics, batch.obs, choices)
            loss = batch.mean(temperature * log_prob - value)
            return loss, (loss, batch.mean(-log_prob))

        actor, actor_state, (loss, entropy), norm = step(
            actor_loss, params["actor"], states["actor"]
        )

        wanted = self.target_entropy * sum(size for size, _ in lesson.group.action_parts)
        excess = jnp.where(batch.alive.any(), entropy - wanted, 0).astype(jnp.float32)
        log_temperature, temperature_state, *_ = step(
            lambda x: (x * excess, None), params["log_temperature"], states["temperature"]
        )

        params = critics | {"actor": actor, "log_temperature": log_temperature}
        states = {"actor": actor_state, "critics": critics_state, "temperature": temperature_state}
        metrics |= {"actor_loss": loss, "entropy": entropy, "temperature": temperature}
        metrics |= {
            "loss": metrics["critic_loss"] + loss,
            "gradient_norm": jnp.hypot(critics_norm, norm),
        }
        return Networks(params, follow(targets, critics, self.tau), states), metrics, errors


def _sample(key: Array, parts: list[SquashedGaussian]) -> tuple[list[Array], Any]:
    """A choice for each part, and their joint log-density."""
    keys = jvec.random.split(key, len(parts))
    choices, log_probs = zip(*(x.sample(k) for x, k in zip(parts, keys, strict=True)), strict=True)
    return list(choices), sum(log_probs)
