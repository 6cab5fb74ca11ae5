"""The deep Q-network."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import MAX_COUNT
from jvec.learn.algorithms.off_policy import Lesson, Networks, OffPolicy, follow
from jvec.learn.algorithms.optimizers import descend
from jvec.learn.networks.distributions import Categorical, mean_of_parts, pick
from jvec.learn.networks.groups import Group
from jvec.learn.networks.layers import ActionHead
from jvec.learn.networks.towers import Tower
from jvec.typing import Params


class DQN(OffPolicy, kw_only=True):
    """Double DQN with n-step returns and a Huber loss. It never chooses or values a masked action.

    An action of several parts is worth the mean of theirs.
    """

    hidden: tuple[int, ...] = parameter((128, 128), static=True)
    batch_size: int = parameter(64, at_least=1, at_most=MAX_COUNT, static=True)
    tau: float = parameter(1.0, above=0, at_most=1)
    target_period: int = parameter(250, at_least=1, at_most=2**31 - 1, static=True)
    """Gradient steps between moves of the target network."""
    double: bool = parameter(True, static=True)
    """Let the trained network choose the next action, and the target network value it."""
    epsilon_start: float = parameter(1.0, at_least=0, at_most=1)
    """The chance of a random action at first."""
    epsilon_end: float = parameter(0.05, at_least=0, at_most=1)
    """The chance of a random action once it has fallen."""
    exploration_fraction: float = parameter(0.2, above=0, at_most=1)
    """The share of the budget over which that chance falls."""

    def _towers(self, group: Group) -> dict[str, Tower]:
        if not all(isinstance(s, jvec.Discrete) for s in jax.tree.leaves(group.action_space)):
            raise ValueError(f"DQN needs Discrete actions, got {group.action_space}; use SAC")
        head = ActionHead(group.action_parts, 0.1)
        return {"actor": Tower(self._torso(group, self.hidden), None, head)}

    def _initial_networks(self, params: Params) -> Networks:
        return Networks(params, params, self._optimiser().init(params))

    def _explore(self, key: Array, parts: list[Any], progress: Array) -> tuple[list[Array], None]:
        fallen = jnp.minimum(progress / self.exploration_fraction, 1)
        epsilon = self.epsilon_start + fallen * (self.epsilon_end - self.epsilon_start)
        epsilon = jnp.where(self._is_warming_up(progress), 1, epsilon)
        keys = jvec.random.split(key, (len(parts), 2))
        return [x.epsilon_greedy(k, epsilon) for x, k in zip(parts, keys, strict=True)], None

    def _improve(
        self, networks: Networks, lesson: Lesson
    ) -> tuple[Networks, dict[str, Array], Array]:
        (params, targets, optimiser), batch = networks, lesson.batch
        later = lesson.apply("actor", targets["actor"], batch.next_obs)
        choosers = lesson.apply("actor", params["actor"], batch.next_obs) if self.double else later
        next_value = _value(later, [part.mode() for part in choosers])
        target = batch.reward + batch.discount * next_value

        def loss(params: Params) -> tuple[Array, Any]:
            value = _value(lesson.apply("actor", params["actor"], batch.obs), batch.choices)
            total = batch.mean(batch.weight * optax.huber_loss(value, target))
            return total, ({"loss": total, "mean_value": batch.mean(value)}, value - target)

        params, optimiser, results, norm = descend(lesson.optimiser, loss, params, optimiser)
        is_due = (lesson.steps + 1) % self.target_period == 0
        targets = follow(targets, params, jnp.where(is_due, self.tau, 0).astype(jnp.float32))
        return (
            Networks(params, targets, optimiser),
            results[0] | {"gradient_norm": norm},
            results[1],
        )


def _value(parts: list[Categorical], choices: list[Array]) -> Array:
    return mean_of_parts([pick(x.logits, choice) for x, choice in zip(parts, choices, strict=True)])
