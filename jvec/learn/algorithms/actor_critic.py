"""An actor in a bounded `Box`, and two critics of its action: what `SAC` and `TD3` share."""

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import draw_once, is_traced
from jvec.learn.algorithms.off_policy import OffPolicy
from jvec.learn.algorithms.state import Sample
from jvec.learn.networks import Group, Torso
from jvec.learn.networks.distributions import is_bounded
from jvec.learn.networks.layers import ActionValueHead, BoundedHead
from jvec.learn.networks.models import Tower, Towers
from jvec.typing import Metrics

CRITICS = "critic0", "critic1"


def actor_and_critics(learner: OffPolicy, group: Group, *, is_random: bool) -> Towers:
    name = type(learner).__name__
    for space in jax.tree.leaves(group.action_space):
        if not isinstance(space, jvec.Box):
            raise ValueError(f"{name} needs Box actions, got {space}; use DQN or PPO")
        with jax.ensure_compile_time_eval():
            if not is_traced((space.low, space.high)) and not is_bounded(space).all():
                raise ValueError(f"{name} needs bounded actions, got {space}; use PPO")
    head = BoundedHead(tuple(size for size, _ in group.action_parts), is_random)
    value = ActionValueHead(Torso(learner.hidden, (), learner.activation, learner.layer_norm))
    critic = Tower(group.module(learner.make_torso(group, ())), None, value, sees_action=True)
    actor = Tower(group.module(learner.make_torso(group, learner.hidden)), None, head)
    return Towers(actor=actor, **dict.fromkeys(CRITICS, critic))


def twin_critic_loss(values: list[Array], sample: Sample) -> tuple[Array, Metrics]:
    """The weighted squared errors of both critics' values, and the metrics."""
    first, second = (value - sample.target for value in values)
    metrics = {"mean_value": values[0], "td_error": (abs(first) + abs(second)) / 2}
    return sample.weight * (first**2 + second**2), metrics


def draw_noise(key: Array, batch: Sample) -> list[Array]:
    """Standard normal noise, shaped like the batch's actions."""

    def draw(key: Array) -> list[Array]:
        keys = zip(jvec.random.split(key, len(batch.action)), batch.action, strict=True)
        return [jvec.random.normal(key, part.shape, jnp.float32) for key, part in keys]

    return draw_once(draw, key)
