"""Distributions over an agent's action, or over one part of it: a leaf of its space.

A choice is a part in the network's units. `part` is the axis of its components.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import reduce_last

_ILLEGAL = -1e30  # finite, so that an entropy of 0 * log 0 is not NaN
_UNBOUNDED = 1e30  # the width from which a Box is not scaled


class Categorical(NamedTuple):
    """Independent categorical distributions, one for each component of a `Discrete` action."""

    logits: Array
    """`[..., part, n]`. A value-based learner reads them as action values."""

    def masked(self, legal: Array) -> "Categorical":
        """Mask out the choices that are not `legal`, unless that would leave none."""
        legal = legal.reshape(self.logits.shape)
        return Categorical(jnp.where(legal | ~legal.any(-1, keepdims=True), self.logits, _ILLEGAL))

    def uniform(self) -> "Categorical":
        """Return the uniform distribution over the legal choices."""
        return Categorical(jnp.where(self.logits == _ILLEGAL, _ILLEGAL, 0 * self.logits))

    def sample(self, key: Array) -> Array:
        """Draw a choice for each component."""
        return jvec.random.categorical(key, self.logits)

    def mode(self) -> Array:
        """Return the likeliest choice. NaN logits give -1, so that the reward is NaN too."""
        return jnp.where(jnp.isnan(self.logits).any(-1), -1, self.logits.argmax(-1)).astype("int32")

    def log_prob(self, choice: Array) -> Array:
        """Return the log-probability of `choice`, summed over the components."""
        return _sum(_pick(self._log_probs, choice))

    def entropy(self) -> Array:
        """Return the entropy, summed over the components."""
        log_probs = self._log_probs
        return -_sum(_sum(jnp.exp(log_probs) * log_probs))

    @property
    def _log_probs(self) -> Array:
        largest = jax.lax.stop_gradient(reduce_last(jnp.maximum, self.logits))
        shifted = self.logits - largest[..., None]
        return shifted - jnp.log(_sum(jnp.exp(shifted)))[..., None]


class Gaussian(NamedTuple):
    """A diagonal Gaussian over a `Box` action, in units where a bounded box spans -1 to 1."""

    mean: Array
    """`[..., part]`."""
    log_std: Array

    def sample(self, key: Array) -> Array:
        """Draw a value for each component."""
        noise = jvec.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Array:
        """Return the mean."""
        return self.mean

    def log_prob(self, choice: Array) -> Array:
        """Return the log-density of `choice`, summed over the components."""
        distance = (choice - self.mean) * jnp.exp(-self.log_std)
        return -_sum(distance**2 / 2 + self.log_std + math.log(2 * math.pi) / 2)

    def entropy(self) -> Array:
        """Return the entropy, summed over the components."""
        return _sum(self.log_std + math.log(2 * math.pi * math.e) / 2)


class SquashedGaussian(NamedTuple):
    """The tanh of a Gaussian, which stays between -1 and 1."""

    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        return jnp.tanh(Gaussian(*self).sample(key))

    def mode(self) -> Array:
        return jnp.tanh(self.mean)

    def log_prob(self, choice: Array) -> Array:
        return self._log_prob_before(jnp.arctanh(choice.clip(-1 + 1e-7, 1 - 1e-7)))

    def from_noise(self, noise: Array) -> tuple[Array, Array]:
        x = self.mean + jnp.exp(self.log_std) * noise
        return jnp.tanh(x), self._log_prob_before(x)

    def _log_prob_before(self, x: Array) -> Array:
        log_slope = 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))  # of tanh, without cancelling
        return Gaussian(*self).log_prob(x) - log_slope.sum(-1)


class Joint(NamedTuple):
    """A policy's distribution over a whole action, which is a list with a choice for each part."""

    parts: list[Any]

    def sample(self, key: Array) -> list[Array]:
        """Draw each part of the action independently."""
        keys = [key] if len(self.parts) == 1 else jvec.random.split(key, len(self.parts))
        return [part.sample(key) for part, key in zip(self.parts, keys, strict=True)]

    def mode(self) -> list[Array]:
        """Return the mode of each part."""
        return [part.mode() for part in self.parts]

    def log_prob(self, action: list[Array]) -> Any:
        """Return the log-probability of `action`, summed over the parts."""
        return sum(part.log_prob(x) for part, x in zip(self.parts, action, strict=True))

    def entropy(self) -> Any:
        """Return the entropy, summed over the parts."""
        return sum(part.entropy() for part in self.parts)

    def from_noise(self, noise: list[Array]) -> tuple[list[Array], Any]:
        """SAC's action for standard normal noise, and its log-density. Both are differentiable."""
        drawn = [part.from_noise(x) for part, x in zip(self.parts, noise, strict=True)]
        return [choice for choice, _ in drawn], sum(log_prob for _, log_prob in drawn)

    def value_of(self, action: list[Array]) -> Array:
        """Return the mean value of the action's components, reading the logits as Q-values."""
        values = [_pick(part.logits, x) for part, x in zip(self.parts, action, strict=True)]
        return jnp.concatenate(values, -1).mean(-1)

    def best_value(self) -> Array:
        """Return `value_of` for the greedy action."""
        return jnp.concatenate([part.logits.max(-1) for part in self.parts], -1).mean(-1)


class EpsilonGreedy(NamedTuple):
    """For each component, the best choice, or with the chance `epsilon` any legal one."""

    values: Joint
    epsilon: Array

    @property
    def parts(self) -> list[Categorical]:
        def mix(part: Categorical) -> Categorical:
            best = jax.nn.one_hot(part.mode(), part.logits.shape[-1], dtype=jnp.float32)
            anything = jax.nn.softmax(part.uniform().logits)
            return Categorical(jnp.log((1 - self.epsilon) * best + self.epsilon * anything))

        return [mix(part) for part in self.values.parts]

    def sample(self, key: Array) -> list[Array]:
        def draw(part: Categorical, keys: Array) -> Array:
            is_random = jvec.random.bernoulli(keys[0], self.epsilon, part.logits.shape[:-1])
            return jnp.where(is_random, part.uniform().sample(keys[1]), part.mode())

        parts = self.values.parts
        return [*map(draw, parts, jvec.random.split(key, (len(parts), 2)))]

    def log_prob(self, action: list[Array]) -> Array:
        return Joint(self.parts).log_prob(action)


class UniformAtFirst(NamedTuple):
    """A policy's draws, clipped to between -1 and 1, or while `is_early` uniform ones."""

    policy: Joint
    is_early: Array

    @property
    def parts(self) -> list[Any]:
        return self.policy.parts

    def sample(self, key: Array) -> list[Array]:
        def draw(part: Any, uniform_key: Array, key: Array) -> Array:
            x = part.sample(key).clip(-1, 1)
            uniform = jvec.random.uniform(uniform_key, x.shape, x.dtype, -1, 1)
            return jnp.where(self.is_early, uniform, x)

        keys = (jvec.random.split(each, len(self.parts)) for each in jvec.random.split(key))
        return [*map(draw, self.parts, *keys)]

    def log_prob(self, action: list[Array]) -> Array:
        uniform = -math.log(2) * sum(choice.shape[-1] for choice in action)
        return jnp.where(self.is_early, uniform, self.policy.log_prob(action))


def _pick(values: Array, choice: Array) -> Array:
    """`values[..., choice]`, by a comparison, whose gradient needs no scatter."""
    return _sum(jnp.where(choice[..., None] == jnp.arange(values.shape[-1]), values, 0))


def _sum(x: Array) -> Array:
    return reduce_last(jnp.add, x)


def to_action(space: jvec.Discrete | jvec.Box, choice: Array) -> Array:
    """The member of `space` that a distribution's choice stands for."""
    choice = choice.reshape(space.shape)
    if isinstance(space, jvec.Discrete):
        return choice
    low, high = jnp.asarray(space.low, jnp.float32), jnp.asarray(space.high, jnp.float32)
    centre, reach = centre_and_reach(space)
    action = jnp.clip(centre + reach * choice, low, high)
    return (action if space.dtype.kind == "f" else action.round()).astype(space.dtype)


def to_choice(space: jvec.Discrete | jvec.Box, action: Array) -> Array:
    if isinstance(space, jvec.Discrete):
        return jnp.asarray(action, jnp.int32)
    centre, reach = centre_and_reach(space)
    return (action - centre) / jnp.where(reach > 0, reach, 1)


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
