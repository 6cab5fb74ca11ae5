"""Angles, in radians."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax


def wrap(angle: Array) -> Array:
    """The same direction, from -pi to pi. An angle already in that range is not rounded."""
    return angle - math.tau * jnp.round(angle / math.tau)


@jax.jit  # traced once per shape
def sin_cos(angle: Array) -> tuple[Array, Array]:
    """Sine and cosine. On CPU in float32 they are polynomials, within 4e-7 up to 10,000 rad.

    There, XLA calls the C library for each element, and a kernel spends time on larger angles.
    """
    on_cpu = _polynomials if angle.dtype == jnp.float32 else _built_in
    pair: tuple[Array, Array] = lax.platform_dependent(angle, cpu=on_cpu, default=_built_in)
    return pair


def _built_in(angle: Array) -> tuple[Array, Array]:
    return jnp.sin(angle), jnp.cos(angle)


def _polynomials(angle: Array) -> tuple[Array, Array]:
    half_turns = jnp.round(angle / math.pi)
    # The first part of pi has eight bits, so its product is exact. The rest is within pi / 2.
    rest = angle - half_turns * 3.140625 - half_turns * (math.pi - 3.140625)
    sign = jnp.where(half_turns.astype(jnp.int32) & 1, -1.0, 1.0)

    def taylor(highest_power: int) -> Array:
        total: Array | float = 0.0
        for power in range(highest_power, -1, -2):
            total = 1 / math.factorial(power) - rest * rest * total
        return sign * total

    return jnp.clip(rest * taylor(11), -1, 1), jnp.clip(taylor(12), -1, 1)
