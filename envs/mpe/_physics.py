"""The physics that the particle worlds share: discs in a plane, with soft contacts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec

NUM_MOVES = 5  # stay, left, right, down, up


class ParticleEnv(jvec.Env, kw_only=True):
    max_steps: int | None = 25
    continuous_actions: bool = jvec.parameter(False, static=True)
    dt: float = jvec.parameter(0.1, above=0)
    damping: float = jvec.parameter(0.25, at_least=0, at_most=1)  # share of velocity lost per step
    contact_force: float = jvec.parameter(100.0, at_least=0)  # per unit of overlap
    contact_margin: float = jvec.parameter(1e-3, above=0)  # distance over which contact fades in

    def _move_space(self, agents: int) -> jvec.Discrete | jvec.Box:
        if self.continuous_actions:
            return jvec.Box(0, 1, (agents, NUM_MOVES), float)
        return jvec.Discrete(NUM_MOVES, (agents,))

    def _direction(self, action: Array) -> Array:
        """Where each agent steers: `[agent, 2]`, each part from -1 to 1."""
        if self.continuous_actions:
            effort = jnp.clip(action, 0, 1)
            return effort[:, 2::2] - effort[:, 1::2]
        move = action[:, None]
        return (move == np.array([2, 4])).astype(float) - (move == np.array([1, 3]))

    def _contact_forces(self, position: Array, reach: Array | float) -> Array:
        """The push on each disc, `[disc, 2]`, from those nearer than `reach`, the summed radii."""
        away = position[:, None] - position  # [disc, other, 2]
        distance = norm(away)
        overlap = self.contact_margin * jax.nn.softplus((reach - distance) / self.contact_margin)
        # A disc has no direction from itself, or from one at the same place: no force.
        strength = self.contact_force * overlap / jnp.where(distance > 0, distance, jnp.inf)
        return (strength[..., None] * away).sum(1)

    def _integrate(self, position: Array, velocity: Array, force: Array) -> tuple[Array, Array]:
        """Position moves with the old velocity. Masses are 1."""
        return position + self.dt * velocity, (1 - self.damping) * velocity + self.dt * force


def norm(vectors: Array) -> Array:
    """Length along the last axis, of size 2, with a gradient of zero, not NaN, at zero."""
    squared = vectors[..., 0] ** 2 + vectors[..., 1] ** 2
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def of_others(pairs: Array) -> Array:
    """Drop the diagonal of `[agent, agent, ...]`, keeping the order: `[agent, agent - 1, ...]`."""
    n = len(pairs)
    is_before = np.tri(n, n - 1, -1, bool).reshape(n, n - 1, *(1,) * (pairs.ndim - 2))
    return jnp.where(is_before, pairs[:, :-1], pairs[:, 1:])
