"""Angles, in radians."""

import math

import jax.numpy as jnp
from jax import Array


def wrap(angle: Array) -> Array:
    """The same direction, from -pi to pi. An angle already in that range is not rounded."""
    return angle - math.tau * jnp.round(angle / math.tau)
