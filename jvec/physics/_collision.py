"""Finding the contacts: in every slot of the pairs with a plane, or else into a bounded list."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jvec.extend import vary_like
from jvec.physics._colliders.capsules import nearest_places
from jvec.physics._colliders.geoms import Gaps, Geom
from jvec.physics._contacts import Contacts, Scene, make_contacts, put
from jvec.physics._description import HFIELD, Description
from jvec.physics._pairs import Pairs, bounding_capsules, pairs_of
from jvec.physics._spatial import chosen, compose, dot, is_least, look_up

_SLACK = 1.001  # on the bounding capsules' radii, for rounding


def collide(d: Description, scene: Scene) -> list[Contacts]:
    return [(_in_a_list if x.is_listed else _in_slots)(d, x, scene) for x in pairs_of(d)]


def _inputs(pairs: Pairs, scene: Scene, pair: Any) -> tuple[Geom, Geom, Array]:
    """A collider's arguments."""

    def geom(side: int) -> Geom:
        index, size = (look_up(table[:, side], pair) for table in (pairs.geoms, pairs.sizes))
        return Geom(
            look_up(scene.centres, index), look_up(scene.rotations, index), jnp.asarray(size)
        )

    return geom(0), geom(1), jnp.asarray(look_up(pairs.margin, pair))


def _in_full(function: Callable[..., Gaps], *inputs: Any) -> Gaps:
    """Call a collider, and give each field its axis of slots."""
    gaps = function(*inputs)
    shape, dtype = gaps.point.shape, gaps.point.dtype
    tangent = jnp.zeros(3, dtype) if gaps.tangent is None else gaps.tangent
    normal, tangent = (jnp.broadcast_to(x, shape) for x in (gaps.normal, tangent))
    share = jnp.broadcast_to(jnp.asarray(gaps.share, dtype), shape[:1])
    return gaps._replace(normal=normal, share=share, tangent=tangent)


def _in_slots(d: Description, pairs: Pairs, scene: Scene) -> Contacts:
    indices, parts = [], []
    for index, function in enumerate(pairs.functions):
        own = np.flatnonzero(pairs.function == index).astype(np.int32)
        gaps = jax.vmap(functools.partial(_in_full, function))(*_inputs(pairs, scene, own))
        indices.append(own.repeat(gaps.distance.shape[1]))
        parts.append(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), gaps))
    gaps = jax.tree.map(lambda *x: jnp.concatenate(x), *parts)
    return make_contacts(d, pairs, scene, np.concatenate(indices), gaps)


@functools.partial(jax.jit, static_argnums=0)
def _gaps_of(pairs: Pairs, scene: Scene, pair: Array) -> Gaps:
    """Of one pair, by its own collider. Each has as many slots as the one with the most."""
    inputs = _inputs(pairs, scene, pair)
    functions = [jax.jit(functools.partial(_in_full, x)) for x in pairs.functions]
    slots = max(len(x.eval_shape(*inputs).distance) for x in functions)

    def padded(function: Callable[..., Gaps]) -> Gaps:
        gaps = function(*inputs)._replace(tangent=None)
        widths = [(0, slots - len(gaps.distance)), (0, 0)]
        return vary_like(jax.tree.map(lambda x: jnp.pad(x, widths[: x.ndim]), gaps), scene)

    branches = [functools.partial(padded, function) for function in functions]
    return lax.switch(look_up(pairs.function, pair), branches)


def _are_near(d: Description, pairs: Pairs, scene: Scene) -> Array:
    """`[pair]`: whether the capsules around the two geoms touch."""
    turns, sizes = bounding_capsules(d)
    capsules = Geom(scene.centres, compose(scene.rotations, turns), sizes)  # type: ignore[arg-type]
    a, b = (Geom(*(look_up(x, geoms) for x in capsules)) for geoms in pairs.geoms.T)
    s, t = nearest_places(a, b)
    gap = b.centre - a.centre + b.axis * t[:, None] - a.axis * s[:, None]
    reach = _SLACK * (a.radius + b.radius + pairs.margin).clip(0)
    return (dot(gap, gap) < reach**2) | (d.geom_type[pairs.geoms[:, 0]] == HFIELD)


class _Search(NamedTuple):
    pair: Array
    next_pair: Array
    gaps: Gaps  # of `pair`
    is_pending: Array  # [slot]: its contacts that are not in the list yet
    contacts: Contacts
    slots: Array  # [contact]
    total: Array


def _search(d: Description, pairs: Pairs, scene: Scene) -> _Search:
    """Each turn adds a contact, or finds that a near pair has none."""
    none, zero = len(pairs), jnp.int32(0)
    near = jnp.where(_are_near(d, pairs, scene), np.arange(none, dtype=np.int32), none)

    @jax.jit  # it is traced for its shapes first
    def make(pair: Array, gaps: Gaps, is_slot: Array) -> Contacts:
        gap = jax.tree.map(lambda x: x[None], chosen(is_slot, gaps))
        return make_contacts(d, pairs, scene, pair[None], gap)

    def go_on(x: _Search) -> tuple[Array, Array, Gaps, Array]:
        pair = jnp.minimum(x.next_pair, none - 1)
        gaps = _gaps_of(pairs, scene, pair)
        touches = (gaps.share > 0) & (gaps.distance < look_up(pairs.margin, pair))
        return pair, jnp.where(near > pair, near, none).min(), gaps, touches

    def add_one(x: _Search) -> _Search:
        x = _Search._make(lax.cond(x.is_pending.any(), lambda: x[:4], lambda: go_on(x)) + x[4:])
        is_found, is_slot = x.is_pending.any(), is_least(~x.is_pending)
        index, new = jnp.where(is_found, x.total, -1), make(x.pair, x.gaps, is_slot)
        return x._replace(
            is_pending=x.is_pending & ~is_slot,
            contacts=jax.tree.map(lambda old, row: put(old, index, row), x.contacts, new),
            slots=put(x.slots, index, is_slot.argmax().astype(jnp.int32)),
            total=x.total + is_found,
        )

    def has_more(x: _Search) -> Array:
        return (x.is_pending.any() | (x.next_pair < none)) & (x.total <= pairs.capacity)

    gaps = jax.tree.map(jnp.zeros_like, _gaps_of.eval_shape(pairs, scene, zero))
    is_pending, slots = gaps.share > 0, jnp.zeros(pairs.capacity, jnp.int32)
    empty = jax.tree.map(
        lambda x: jnp.zeros((pairs.capacity, *x.shape[1:]), x.dtype),
        make.eval_shape(zero, gaps, is_pending),
    )
    start = _Search(zero, near.min(), gaps, is_pending, empty, slots, zero)
    return lax.while_loop(has_more, add_one, vary_like(start, scene))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _in_a_list(d: Description, pairs: Pairs, scene: Scene) -> Contacts:
    found = _search(d, pairs, scene)
    return found.contacts.replace(count=found.total)


@_in_a_list.defjvp
def _differentiate(d: Description, pairs: Pairs, primals: Any, tangents: Any) -> Any:
    """Nearby scenes have the same contacts, so they are made again without the search."""
    found = _search(d, pairs, *lax.stop_gradient(primals))

    def again(scene: Scene) -> Contacts:
        def gap(pair: Array, slot: Array) -> Gaps:
            return jax.tree.map(lambda x: x[slot], _gaps_of(pairs, scene, pair))

        gaps = jax.vmap(gap)(found.contacts.pair, found.slots)
        gaps = gaps._replace(share=gaps.share * (np.arange(pairs.capacity) < found.total))
        return make_contacts(d, pairs, scene, found.contacts.pair, gaps).replace(count=found.total)

    return jax.jvp(again, primals, tangents)
