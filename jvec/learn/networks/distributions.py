"""What a network says about one part of an action. `part` is the axis of that part's components."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec

_ILLEGAL = -1e30  # finite, so that an entropy of 0 * log 0 is not NaN
_UNBOUNDED = 1e30  # the width from which a Box is not scaled


class Categorical(NamedTuple):
    logits: Array
    """`[..., part, n]`. A value-based learner reads them as action values."""

    def masked(self, legal: Array) -> "Categorical":
        """Rule out the other choices, unless there would be none left."""
        legal = legal.reshape(self.logits.shape)
        return Categorical(jnp.where(legal | ~legal.any(-1, keepdims=True), self.logits, _ILLEGAL))

    def uniform(self) -> "Categorical":
        """Equal odds for all legal choices."""
        return Categorical(jnp.where(self.logits == _ILLEGAL, _ILLEGAL, 0 * self.logits))

    def sample(self, key: Array) -> Array:
        return jvec.random.categorical(key, self.logits)

    def epsilon_greedy(self, keys: Array, epsilon: Array) -> Array:
        """The best choice, or with the chance `epsilon` any legal one. It takes two keys."""
        is_random = jvec.random.bernoulli(keys[0], epsilon, self.logits.shape[:-1])
        return jnp.where(is_random, self.uniform().sample(keys[1]), self.mode())

    def mode(self) -> Array:
        """The likeliest choice. NaN logits give -1, so that they earn a NaN and never a score."""
        return jnp.where(jnp.isnan(self.logits).any(-1), -1, self.logits.argmax(-1)).astype("int32")

    def log_prob(self, choice: Array) -> Array:
        return pick(jax.nn.log_softmax(self.logits), choice).sum(-1)

    def entropy(self) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum((-2, -1))


class Gaussian(NamedTuple):
    """In units where a bounded `Box` reaches from -1 to 1."""

    mean: Array
    """`[..., part]`."""
    log_std: Array

    def sample(self, key: Array) -> Array:
        noise = jvec.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, choice: Array) -> Array:
        distance = (choice - self.mean) * jnp.exp(-self.log_std)
        return -(distance**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> Array:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(-1)


class SquashedGaussian(NamedTuple):
    """The tanh of a Gaussian, which stays between -1 and 1."""

    mean: Array
    log_std: Array

    def sample(self, key: Array) -> tuple[Array, Array]:
        """A choice and its log-density, both differentiable."""
        before = Gaussian(self.mean, self.log_std)
        x = before.sample(key)
        log_slope = 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))  # of tanh, without cancelling
        return jnp.tanh(x), before.log_prob(x) - log_slope.sum(-1)

    def mode(self) -> Array:
        return jnp.tanh(self.mean)


class Deterministic(NamedTuple):
    choice: Array

    def mode(self) -> Array:
        return self.choice


Distribution = Categorical | Gaussian


def pick(values: Array, choice: Array) -> Array:
    """`values[..., choice]`, by a comparison, whose gradient needs no scatter."""
    return jnp.where(choice[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)


def mean_of_parts(values: list[Array]) -> Array:
    """The value of an action, from those of its parts' components."""
    return jnp.concatenate(values, -1).mean(-1)


def to_action(space: jvec.Discrete | jvec.Box, choice: Array) -> Array:
    """The member of `space` that a distribution's choice stands for."""
    choice = choice.reshape(space.shape)
    if isinstance(space, jvec.Discrete):
        return choice
    low, high = jnp.asarray(space.low, jnp.float32), jnp.asarray(space.high, jnp.float32)
    centre, reach = centre_and_reach(space)
    action = jnp.clip(centre + reach * choice, low, high)
    return (action if space.dtype.kind == "f" else action.round()).astype(space.dtype)


def centre_and_reach(space: jvec.Box) -> tuple[Array, Array]:
    """A choice `x` stands for the action `centre + reach * x`."""
    low, high = jnp.asarray(space.low, jnp.float32), jnp.asarray(space.high, jnp.float32)
    centre = jnp.where(is_bounded(space), (high + low) / 2, 0)
    return centre, jnp.where(is_bounded(space), (high - low) / 2, 1)


def is_bounded(space: jvec.Box) -> Array:
    return jnp.asarray(space.high, jnp.float32) - jnp.asarray(space.low, jnp.float32) < _UNBOUNDED


def first_choice(space: jvec.Box) -> Array:
    """Where a Gaussian's mean starts. Outside a half-open box, all draws clip to one action."""
    low, high = jnp.asarray(space.low, jnp.float32), jnp.asarray(space.high, jnp.float32)
    inside = jnp.where(low > 0, low + 1, jnp.where(high < 0, high - 1, 0))
    return jnp.where(is_bounded(space), 0, inside)
