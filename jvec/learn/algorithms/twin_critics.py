"""An actor in a bounded `Box`, and two critics of its action."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import is_traced
from jvec.learn.algorithms.off_policy import Lesson, OffPolicy
from jvec.learn.networks.distributions import is_bounded
from jvec.learn.networks.groups import Group
from jvec.learn.networks.layers import ActionValueHead, BoundedHead, Torso
from jvec.learn.networks.towers import Tower
from jvec.typing import Obs, Params

_CRITICS = "critic0", "critic1"


class TwinCritics(OffPolicy, kw_only=True):
    """What `SAC` and `TD3` share."""

    def _towers_with(self, group: Group, *, is_random: bool) -> dict[str, Tower]:
        name = type(self).__name__
        for space in jax.tree.leaves(group.action_space):
            if not isinstance(space, jvec.Box):
                raise ValueError(f"{name} needs Box actions, got {space}; use DQN or PPO")
            with jax.ensure_compile_time_eval():
                if not is_traced((space.low, space.high)) and not is_bounded(space).all():
                    raise ValueError(f"{name} needs bounded actions, got {space}; use PPO")
        head = BoundedHead(tuple(size for size, _ in group.action_parts), is_random)
        value = ActionValueHead(Torso(self.hidden, (), self.activation, self.layer_norm))
        critic = Tower(self._torso(group, ()), None, value, sees_action=True)
        actor = Tower(self._torso(group, self.hidden), None, head)
        return {"actor": actor, "critic0": critic, "critic1": critic}

    def _at_first(self, key: Array, choices: list[Array], progress: Array) -> list[Array]:
        """Uniform draws in place of the choices, during the warm-up."""
        keys, is_early = jvec.random.split(key, len(choices)), self._is_warming_up(progress)
        return [
            jnp.where(is_early, jvec.random.uniform(key, x.shape, x.dtype, -1, 1), x)
            for key, x in zip(keys, choices, strict=True)
        ]


def critics_of(params: Params) -> Params:
    return {name: params[name] for name in _CRITICS}


def least_value(lesson: Lesson, critics: Params, obs: Obs, choices: list[Array]) -> Array:
    return jnp.minimum(*(lesson.apply(name, critics[name], obs, choices) for name in _CRITICS))


def critic_loss(lesson: Lesson, target: Array, critics: Params) -> tuple[Array, Any]:
    """The critics' mean squared errors, summed. Also return metrics, and each sample's error."""
    batch = lesson.batch
    values = [lesson.apply(name, critics[name], batch.obs, batch.choices) for name in _CRITICS]
    loss: Any = sum(batch.mean(batch.weight * (value - target) ** 2) for value in values)
    errors: Any = sum(abs(value - target) for value in values) / 2
    return loss, ({"critic_loss": loss, "mean_value": batch.mean(values[0])}, errors)
