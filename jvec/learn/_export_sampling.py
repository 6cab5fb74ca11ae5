"""How the built-in learners explore, in an action's own shape and units.

The fields of these distributions name the outputs of an exported file.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import Space, as_arrays
from jvec.learn.algorithms import DQN, PQN
from jvec.learn.algorithms.alphazero import Searching
from jvec.learn.algorithms.policies import Trained
from jvec.learn.networks.distributions import (
    Categorical,
    Deterministic,
    Gaussian,
    centre_and_reach,
)
from jvec.learn.networks.groups import Group, per_group
from jvec.typing import Action, Memory, Obs, PyTree


class Choice(NamedTuple):
    probabilities: Array
    """`[*space.shape, n]`."""

    def draw(self, noise: Array) -> Array:
        """The choice at the quantile that standard normal `noise` is at."""
        quantile = (1 + jax.lax.erf(noise / math.sqrt(2))) / 2
        total = self.probabilities.cumsum(-1)
        quantile = jnp.minimum(quantile, 1 - 1e-6)[..., None] * total[..., -1:]  # for rounding
        is_reached = (total >= quantile) & (self.probabilities > 0)
        return Categorical(is_reached + 0 * self.probabilities).mode()  # NaN stays invalid


class Clipped(NamedTuple):
    mean: Array
    std: Array
    low: Array
    high: Array

    def draw(self, noise: Array) -> Array:
        return jnp.clip(self.mean + self.std * noise, self.low, self.high)


class Squashed(NamedTuple):
    unsquashed_mean: Array
    unsquashed_std: Array
    low: Array
    high: Array

    def draw(self, noise: Array) -> Array:
        share = (jnp.tanh(self.unsquashed_mean + self.unsquashed_std * noise) + 1) / 2
        return jnp.clip(self.low + (self.high - self.low) * share, self.low, self.high)


class Decision(NamedTuple):
    action: Action
    distribution: PyTree
    """For each leaf of the action, one of the above; or None, where they cannot describe it."""
    memory: Memory


def decide_greedily(policy: jvec.Policy, obs: Obs, memory: Memory) -> Decision:
    """The greedy action and the exploring distribution, from one pass through the network."""
    if isinstance(policy, Searching):
        prior = _alphazeros_prior(policy, obs)
        return Decision(prior.mode(), Choice(jax.nn.softmax(prior.logits)), memory)
    if not isinstance(policy, Trained):
        action, memory, _ = policy.act(jax.random.key(0), obs, memory)
        return Decision(as_arrays(action), None, memory)

    def of_group(group: Group, parts: list[Any]) -> tuple[Action, PyTree]:
        spaces, structure = jax.tree.flatten(group.action_space)
        each = [_distribution(policy, *pair) for pair in zip(spaces, parts, strict=True)]
        return group.action([part.mode() for part in parts]), jax.tree.unflatten(structure, each)

    groups = policy.learner._groups()
    parts, memory = policy.parts(groups, obs, memory)
    action, distribution = per_group(of_group, 2, groups, parts)
    return Decision(action, distribution, memory)


def draw(space: Any, distribution: PyTree, noise: PyTree) -> PyTree:
    """An action, from standard normal noise of its shape."""

    def draw_part(space: Space, part: Any, noise: Array) -> Array:
        drawn = part.draw(noise)
        return (drawn.round() if drawn.dtype.kind != space.dtype.kind else drawn).astype(
            space.dtype
        )

    return jax.tree.map(draw_part, space, distribution, noise)


def _distribution(policy: Trained, space: Any, part: Any) -> Choice | Clipped | Squashed:
    if isinstance(part, Categorical):
        probabilities = jax.nn.softmax(part.logits)
        if isinstance(policy.learner, DQN | PQN):
            epsilon = _epsilon(policy.learner, policy.progress)
            best = jax.nn.one_hot(part.mode(), space.n, dtype=jnp.float32)
            probabilities = (1 - epsilon) * best + epsilon * jax.nn.softmax(part.uniform().logits)
        return Choice(probabilities.astype(jnp.float32).reshape(*space.shape, space.n))

    if isinstance(part, Deterministic):
        mean, std = part.choice, jnp.full_like(part.choice, policy.learner.exploration_noise)
    else:
        mean, std = part.mean, jnp.exp(part.log_std)
    mean, std = mean.reshape(space.shape), std.reshape(space.shape)
    bounds = (jnp.asarray(bound, jnp.float32) for bound in (space.low, space.high))
    if not isinstance(part, Gaussian | Deterministic):
        return Squashed(mean, std, *bounds)
    centre, reach = centre_and_reach(space)
    return Clipped(centre + reach * mean, reach * std, *bounds)


def _epsilon(learner: DQN | PQN, progress: Array) -> Array:
    share = jnp.minimum(progress / learner.exploration_fraction, 1)
    epsilon = (1 - share) * learner.epsilon_start + share * learner.epsilon_end
    return jnp.where(isinstance(learner, DQN) and learner._is_warming_up(progress), 1, epsilon)


def _alphazeros_prior(policy: Searching, obs: Obs) -> Categorical:
    def prior(obs: Obs) -> Categorical:
        has_mask = isinstance(obs, dict) and "action_mask" in obs
        logits, _ = policy.model.network(policy.params, obs["obs"] if has_mask else obs)
        return Categorical(logits).masked(obs["action_mask"]) if has_mask else Categorical(logits)

    return (jax.vmap(prior) if policy.model.env.action_space.shape else prior)(obs)
