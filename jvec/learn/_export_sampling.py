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
from jvec.learn.algorithms.policies import Trained
from jvec.learn.networks.distributions import (
    Categorical,
    Gaussian,
    Joint,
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
    if not isinstance(policy, Trained):
        action, memory, _ = policy.act(jax.random.key(0), obs, memory)
        return Decision(as_arrays(action), None, memory)

    def of_group(group: Group, joint: Joint) -> tuple[Action, PyTree]:
        spaces, structure = jax.tree.flatten(group.action_space)
        each = map(_distribution, spaces, policy.learner.explore(joint, policy.progress).parts)
        return group.action(joint.mode()), jax.tree.unflatten(structure, each)

    groups = policy.learner.groups()
    joints, memory = policy.run_actors(groups, obs, memory)
    action, distribution = per_group(of_group, 2, groups, joints)
    return Decision(action, distribution, memory)


def draw(space: Any, distribution: PyTree, noise: PyTree) -> PyTree:
    """An action, from standard normal noise of its shape."""

    def draw_part(space: Space, part: Any, noise: Array) -> Array:
        drawn = part.draw(noise)
        return (drawn.round() if drawn.dtype.kind != space.dtype.kind else drawn).astype(
            space.dtype
        )

    return jax.tree.map(draw_part, space, distribution, noise)


def _distribution(space: Any, part: Any) -> Choice | Clipped | Squashed:
    if isinstance(part, Categorical):
        probabilities = jax.nn.softmax(part.logits).astype(jnp.float32)
        return Choice(probabilities.reshape(*space.shape, space.n))
    mean, std = part.mean.reshape(space.shape), jnp.exp(part.log_std).reshape(space.shape)
    bounds = (jnp.asarray(bound, jnp.float32) for bound in (space.low, space.high))
    if not isinstance(part, Gaussian):
        return Squashed(mean, std, *bounds)
    centre, reach = centre_and_reach(space)
    return Clipped(centre + reach * mean, reach * std, *bounds)
