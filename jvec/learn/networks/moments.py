"""Running means and variances, for normalising observations and returns."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from jvec.typing import Shape

_EPSILON = 1e-8


class Moments(struct.PyTreeNode):
    count: Array
    """float32, which stops growing rather than wrapping round."""
    mean: Array
    variance: Array

    @classmethod
    def standard(cls, shape: Shape = ()) -> "Moments":
        """Moments that change nothing, and that the first samples replace."""
        zeros = jnp.zeros(shape, jnp.float32)
        return cls(jnp.zeros((), jnp.float32), zeros, zeros + 1)

    def including(self, samples: Array, counted: Array) -> "Moments":
        """Add the samples `[*counted.shape, *shape]` where `counted` is true."""
        axes, size = tuple(range(counted.ndim)), counted.sum(dtype=jnp.float32)
        counted = counted.reshape(counted.shape + (1,) * self.mean.ndim)

        def average(x: Array) -> Array:
            return jnp.where(counted, x, 0).sum(axes) / jnp.maximum(size, 1)

        samples = samples.astype(jnp.float32)
        mean = average(samples)
        variance = average((samples - mean) ** 2)
        share, shift = size / jnp.maximum(self.count + size, 1), mean - self.mean
        return Moments(
            self.count + size,
            self.mean + share * shift,
            (1 - share) * (self.variance + share * shift**2) + share * variance,
        )

    def normalize(self, x: Array) -> Array:
        return (x - self.mean) / jnp.sqrt(self.variance + _EPSILON)

    def restore(self, normalized: Array) -> Array:
        return normalized * jnp.sqrt(self.variance + _EPSILON) + self.mean
