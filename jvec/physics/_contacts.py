"""Contacts as constraints, and what they do to the bodies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array, lax

from jvec.extend import vary_like
from jvec.physics._colliders.geoms import Gaps
from jvec.physics._description import Description
from jvec.physics._laws import Cone, Law, Pyramid
from jvec.physics._pairs import Pairs
from jvec.physics._softness import Softness
from jvec.physics._spatial import apply, cross, dot, look_up, normalize, spatial, sum_by
from jvec.physics._tree import tree_of


class Scene(NamedTuple):
    """What contacts are made from."""

    centres: Array  # [geom, 3]
    rotations: Array  # [geom, 3, 3]
    frictions: Array  # as `Pairs.sliding` counts them
    invweight: Array  # [body]
    cvel: Array  # [body, 6]


class Contacts(struct.PyTreeNode):
    """`[contact, ...]` of each. The directions are the normal, two tangents, and their turns."""

    pairs: Pairs = struct.field(pytree_node=False)
    pair: Array
    bodies: Array  # [contact, 2]
    distance: Array
    point: Array
    frame: Array  # [contact, 3, 3]: a row for the normal and each tangent
    law: Law
    target: Array  # [contact, direction]
    count: Array | None = None
    """In a list, the contacts that were found, which may be more than it holds."""

    @property
    def wrenches(self) -> Array:
        """`[contact, direction, 6]`: what a unit of force does to the second body."""
        pushes = spatial(cross(self.point[:, None], self.frame), self.frame)
        turns = spatial(self.frame, jnp.zeros_like(self.frame))
        return jnp.concatenate([pushes, turns], 1)[:, : 1 + self.pairs.has_direction.shape[1]]

    @property
    def sides(self) -> Array:
        """`[contact, body]`: 1 for the one that is pushed along the normal, -1 for the other."""
        is_own = self.bodies[..., None] == np.arange(len(self.pairs.is_touched), dtype=np.int32)
        is_own &= self.pairs.is_touched
        return jnp.where(is_own[:, 1], 1.0, jnp.where(is_own[:, 0], -1.0, 0.0))

    def rates(self, motions: Array) -> Array:
        """`[contact, direction]`: how fast the geoms part, if the bodies have these `motions`."""
        return apply(self.wrenches, sum_by(self.sides, motions))

    def on_bodies(self, force: Array) -> Array:
        """`[body, 6]`, from a force of `[contact, direction]`."""
        return sum_by(self.sides.T, apply(self.wrenches.mT, force))

    def in_turn(self, function: Callable[..., Any], *others: Any, adds_up: bool) -> Any:
        """`function(contacts, *others)`, which either `adds_up` the contacts or keeps their axis.

        A list is visited a contact at a time, so that its empty part costs nothing.
        """
        arguments = self.replace(count=None), *others
        if (count := self.count) is None:
            return function(*arguments)

        @jax.jit  # it is traced for its shapes first
        def of_one(index: Array) -> Any:
            return function(*jax.tree.map(lambda x: look_up(x, index[None]), arguments))

        def visit(index: Array, before: Any) -> Any:
            if adds_up:
                return jax.tree.map(jnp.add, before, of_one(index))
            return jax.tree.map(lambda x, own: put(x, index, own), before, of_one(index))

        capacity, zero = len(self.pair), jnp.int32(0)
        blank = jax.tree.map(jnp.zeros_like, of_one.eval_shape(zero))
        blank = blank if adds_up else jax.tree.map(lambda x: x.repeat(capacity, 0), blank)
        return lax.fori_loop(zero, jnp.minimum(count, capacity), visit, vary_like(blank, self))


def put(array: Array, index: Array, row: Array) -> Array:
    """`row` has an axis of one. An index out of range changes nothing."""
    is_there = np.arange(len(array), dtype=np.int32) == index
    return jnp.where(is_there.reshape(-1, *[1] * (array.ndim - 1)), row, array)


def make_contacts(d: Description, pairs: Pairs, scene: Scene, pair: Any, gaps: Gaps) -> Contacts:
    """For `[contact]` indices of pairs, which may be traced, and their `gaps`."""
    bodies, has_direction = look_up(pairs.bodies, pair), look_up(pairs.has_direction, pair)
    sliding = look_up(scene.frictions, look_up(pairs.sliding, pair)).max(-1)
    friction = jnp.concatenate([sliding, look_up(pairs.spin_friction, pair)], 1).clip(min=1e-5)
    friction = jnp.where(has_direction, friction[:, : has_direction.shape[1]], 0)
    invweight = look_up(scene.invweight * tree_of(d).moves.any(1), bodies).sum(1)
    is_elliptic = d.is_elliptic and friction.size
    if friction.size and not is_elliptic:
        square = friction[:, 0] ** 2
        invweight *= jnp.where(has_direction[:, 0], 2 * square * (1 + square) / d.impratio, 1)

    softness = Softness(*(look_up(x, pair) for x in pairs.softness))
    depth = look_up(pairs.margin, pair) - gaps.distance
    weight, stiffness = softness.at(depth, invweight)
    weight = jnp.where(depth > 0, weight * gaps.share, 0)
    law = Cone(weight, friction, float(d.impratio)) if is_elliptic else Pyramid(weight, friction)
    push = (stiffness * depth)[:, None] * np.eye(1 + friction.shape[1])[0]
    place = gaps.distance, gaps.point, _frames(gaps.normal, gaps.tangent)
    contacts = Contacts(pairs, jnp.asarray(pair), jnp.asarray(bodies), *place, law, push)
    return contacts.replace(target=push - softness.damping[:, None] * contacts.rates(scene.cvel))


def _frames(normal: Array, wanted: Array | None) -> Array:
    """The pyramid of friction is not round, so its tangents must be MuJoCo's."""
    tangent = jnp.where(abs(normal[:, 1:2]) < 0.5, np.eye(3)[1], np.eye(3)[2])
    tangent -= normal * dot(normal, tangent)[:, None]
    if wanted is not None:
        is_given = dot(wanted, wanted) > jnp.finfo(normal.dtype).eps
        tangent = jnp.where(is_given[:, None], wanted, tangent)
    tangent, _ = normalize(tangent, np.eye(3)[0])
    return jnp.stack([normal, tangent, cross(normal, tangent)], 1)
