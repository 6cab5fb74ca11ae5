"""How a constraint's force follows its shortfall: how far its acceleration is below its target.

Shortfalls and forces are `[constraint, direction]`. Each law is linear in each of its states, such
as pushing or slack, and the solver looks for the states that agree with their own solution.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jvec.physics._spatial import apply, dot, outer


class Law(struct.PyTreeNode):
    """By itself, it is that of an equality, which pulls either way and has only one state."""

    weight: Array  # [constraint]; 0 where it does not act

    def state_at(self, shortfall: Array) -> Array:
        return jnp.zeros((len(self.weight), 0), bool)

    def stiffness(self, state: Array) -> Array:
        """`[constraint, direction, direction]`: the force for a unit of shortfall."""
        return self.weight[:, None, None]

    def force(self, state: Array, shortfall: Array) -> Array:
        return apply(self.stiffness(state), shortfall)

    def next_state(self, state: Array, shortfall: Array) -> Array:
        """What to try after `state` gave this shortfall."""
        return self.state_at(shortfall)

    def hint(self, state: Array) -> Array:
        """What to remember for the next substep. Zeros stand for knowing nothing."""
        return state

    def first_state(self, hint: Array, target: Array) -> Array:
        return hint


class Friction(Law):
    """It holds, up to a force of `loss`. Its state says whether it is within each bound."""

    loss: Array

    def state_at(self, shortfall: Array) -> Array:
        force = self.weight * shortfall[:, 0]
        return jnp.stack([force > -self.loss, force < self.loss], 1) | ~(self.loss > 0)[:, None]

    def stiffness(self, state: Array) -> Array:
        return jnp.where(state.all(1), self.weight, 0)[:, None, None]

    def force(self, state: Array, shortfall: Array) -> Array:
        slipping = jnp.where(state[:, 0], jnp.where(state[:, 1], 0, self.loss), -self.loss)
        return super().force(state, shortfall) + slipping[:, None]

    def next_state(self, state: Array, shortfall: Array) -> Array:
        """It holds before it slips the other way, or it could swing between the two for ever."""
        return self.state_at(shortfall) | ~state[:, ::-1]

    def first_state(self, hint: Array, target: Array) -> Array:
        return jnp.where(hint.any(1, keepdims=True), hint, self.state_at(target))


class Pyramid(Law):
    """It only pushes, along edges that lean from the normal by the friction. A limit has one edge.

    Its state says which edges push: `[constraint, direction of friction, side]`.
    """

    friction: Any  # [constraint, direction - 1]; 0 beyond the contact's `condim`

    def state_at(self, shortfall: Array) -> Array:
        normal = shortfall[:, :1, None]
        if self.friction.shape[1]:
            normal += (self.friction * shortfall[:, 1:])[..., None] * np.array([1, -1])
        return self._edges & (normal > 0)

    def stiffness(self, state: Array) -> Array:
        weights = jnp.where(state, self.weight[:, None, None], 0)
        if not (count := self.friction.shape[1]):
            return weights
        both = weights[..., 0] + weights[..., 1]
        lean = self.friction * (weights[..., 0] - weights[..., 1])
        top = jnp.concatenate([dot(both, np.ones(count))[:, None], lean], 1)
        diagonal = (self.friction**2 * both)[..., None] * np.eye(count)
        return jnp.concatenate([top[:, None], jnp.concatenate([lean[..., None], diagonal], 2)], 1)

    def hint(self, state: Array) -> Array:
        """The slack edges. So a new touch starts by pushing, as it probably does."""
        return self._edges & ~state

    def first_state(self, hint: Array, target: Array) -> Array:
        return self._edges & ~hint

    @property
    def _edges(self) -> Array:
        touches = (self.weight > 0)[:, None, None]
        if not (count := self.friction.shape[1]):
            return touches
        return touches & (
            (self.friction > 0)[..., None] | (np.arange(2 * count) == 0).reshape(-1, 2)
        )


class Cone(Law):
    """An elliptic cone. It is not linear while it slips, so its state is a shortfall."""

    friction: Array
    impratio: float = struct.field(pytree_node=False)

    def state_at(self, shortfall: Array) -> Array:
        return shortfall

    def stiffness(self, state: Array) -> Array:
        mu = jnp.where(self.friction[:, 0] > 0, self.friction[:, 0], 1) / np.sqrt(self.impratio)
        normal, sideways = mu * state[:, 0], self.friction * state[:, 1:]
        square = dot(sideways, sideways)
        length = jnp.sqrt(jnp.where(square > 0, square, 1))
        excess = normal + mu * length * (square > 0)
        sticks = (normal > 0) & (square <= (mu * normal) ** 2)

        lean = jnp.pad(self.friction * sideways / length[:, None], ((0, 0), (1, 0)))
        scales = jnp.pad(self.friction**2, ((0, 0), (1, 0)))[..., None] * np.eye(lean.shape[1])
        along = lean + np.eye(lean.shape[1])[0]
        across = (excess / (mu * length))[:, None, None] * (scales - outer(lean, lean))
        slipping = (outer(along, along) + across) / (1 + mu**2)[:, None, None]
        stuck = np.diag(np.eye(lean.shape[1])[0]) + scales / (mu**2)[:, None, None]
        weight = jnp.where(excess > 0, self.weight, 0)[:, None, None]
        return weight * jnp.where(sticks[:, None, None], stuck, slipping)

    def hint(self, state: Array) -> Array:
        return jnp.where((self.weight > 0)[:, None], state, 0)

    def first_state(self, hint: Array, target: Array) -> Array:
        return jnp.where((hint != 0).any(1, keepdims=True), hint, np.eye(hint.shape[1])[0])
