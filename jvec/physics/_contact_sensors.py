"""The sensors that read contacts: `touch` and `contact`."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.physics._contacts import Contacts
from jvec.physics._description import BOX, CAPSULE, CYLINDER, SPHERE, Description
from jvec.physics._outcome import Outcome
from jvec.physics._pairs import Pairs, pairs_of
from jvec.physics._spatial import apply, chosen, cross, dot, is_least, look_up, sum_by
from jvec.physics._tree import tree_of

FIELD_SIZES = {"found": 1, "force": 3, "torque": 3, "dist": 1, "pos": 3, "normal": 3, "tangent": 3}
"""What a contact sensor can give, in the order of its bits and of its numbers."""
UNSORTED, MINDIST, MAXFORCE, NETFORCE = range(4)  # its `reduce`

_FAR = 1e15


class _Found(NamedTuple):
    """Every `[contact, ...]` of a world, with the empty places."""

    pair: Array  # counting through all of the model's `Pairs`
    is_real: Array
    distance: Array
    point: Array
    frame: Array
    force: Array  # [contact, 6], in that frame


def _all_contacts(outcome: Outcome) -> _Found:
    def flatten(x: Contacts, force: Array, start: int) -> _Found:
        force = jnp.pad(force, ((0, 0), (0, 6 - force.shape[1])))
        return _Found(x.pair + start, x.law.weight > 0, x.distance, x.point, x.frame, force)

    groups = outcome.dynamics.contacts
    starts = np.cumsum([0, *(len(x.pairs) for x in groups)]).tolist()
    parts = map(flatten, groups, outcome.contact_forces, starts)
    found: _Found = jax.tree.map(lambda *x: jnp.concatenate(x), *parts)
    return found


def touch(outcome: Outcome, own: np.ndarray) -> Array:
    """The normal forces of the body's contacts whose normals, drawn outwards, meet the site."""
    d, pose = outcome.model.description, outcome.dynamics.motion.pose
    if not pairs_of(d):
        return jnp.zeros(len(own))
    found, sites = _all_contacts(outcome), d.sensor_objid[own, 0]
    bodies = look_up(np.concatenate([x.bodies for x in pairs_of(d)]), found.pair)
    is_first, is_second = (bodies[:, side] == d.site_bodyid[sites, None] for side in range(2))
    frames = tree_of(d).sites[sites]
    into_site = pose.rotations(frames).mT[:, None]
    start = apply(into_site, found.point - pose.positions(frames)[:, None])
    ray = apply(into_site, found.frame[:, 0]) * jnp.where(is_second, -1, 1)[..., None]
    meets = jnp.zeros(is_first.shape, bool)
    for shape in np.unique(d.site_type[sites]):
        of_shape = _meets(shape, d.site_size[sites, None].clip(1e-9), start, ray)
        meets |= (d.site_type[sites, None] == shape) & of_shape
    return jnp.where((is_first | is_second) & meets, found.force[:, 0], 0).sum(1)


def _meets(shape: int, size: np.ndarray, start: Array, ray: Array) -> Array:
    """Whether a ray meets a shape that is at the origin."""
    start, ray = jax.lax.stop_gradient((start, ray))

    def in_ball(start: Array, scale: np.ndarray) -> tuple[Array, Array]:
        """Where the line enters and leaves."""
        point, way = start * scale, ray * scale
        a, b, c = dot(way, way).clip(1e-20), dot(point, way), dot(point, point) - 1
        reach = jnp.sqrt((square := b * b - a * c).clip(0))
        return jnp.where(square >= 0, (-b - reach) / a, _FAR), (-b + reach) / a

    def in_slabs(half: np.ndarray) -> tuple[Array, Array]:
        rate = jnp.where(abs(ray) > 1e-12, ray, 1e-12)
        return -start / rate - half / abs(rate), -start / rate + half / abs(rate)

    def is_ahead(enters: Array, leaves: Array) -> Array:
        return enters.clip(0) <= leaves

    radius, half = size[..., :1], size[..., 1:2]
    if shape == BOX:
        enters, leaves = in_slabs(size)
        return is_ahead(enters.max(-1), leaves.min(-1))
    if shape not in (CAPSULE, CYLINDER):
        return is_ahead(*in_ball(start, 1 / (radius if shape == SPHERE else size)))
    tube, (enters, leaves) = in_ball(start, [1, 1, 0] / radius), in_slabs(half)
    meets = is_ahead(jnp.maximum(tube[0], enters[..., 2]), jnp.minimum(tube[1], leaves[..., 2]))
    for end in (-1, 1) if shape == CAPSULE else ():
        meets |= is_ahead(*in_ball(start + half * [0, 0, end], 1 / radius))
    return meets


def matches(d: Description, sensor: int, pairs: Pairs) -> np.ndarray:
    """`[pair]`: 1 if a contact sensor reads it, -1 if it does with the geoms swapped, or else 0."""

    def has(side: int) -> np.ndarray:
        kind, id = d.sensor_objtype[sensor, side], d.sensor_objid[sensor, side]
        if kind == "xbody":
            return tree_of(d).subtrees[id, pairs.bodies]
        return (pairs.geoms if kind == "geom" else pairs.bodies) == id if kind else pairs.geoms >= 0

    in_order, swapped = (has(0) & has(1)[:, ::-1]).T
    return np.where(in_order, 1, -swapped.astype(int))


def contact(outcome: Outcome, own: np.ndarray) -> Array:
    """Sensors with the same settings are read together."""
    d, values = outcome.model.description, dict[int, Array]()
    if not pairs_of(d):
        return jnp.zeros(d.sensor_dim[own].sum())
    found, origin = _all_contacts(outcome), outcome.dynamics.motion.pose.origin
    for fields, reduce, slots in np.unique(d.sensor_intprm[own], axis=0):
        alike = own[(d.sensor_intprm[own] == [fields, reduce, slots]).all(1)]
        table = np.stack(
            [np.concatenate([matches(d, x, y) for y in pairs_of(d)]) for x in alike], 1
        )
        signs = look_up(table.astype(np.float32), found.pair).T * found.is_real
        rows = jax.vmap(functools.partial(_read, found, origin, fields, reduce, slots))(signs)
        values |= dict(zip(alike, rows, strict=True))
    return jnp.concatenate([values[sensor] for sensor in own])


def _read(found: _Found, origin: Array, fields: int, reduce: int, slots: int, sign: Array) -> Array:
    """One sensor's numbers. `sign` is that of `matches`, for each contact."""
    is_left, flips = sign != 0, jnp.where(np.arange(3) == 2, sign[:, None], 1)
    each = {
        "force": found.force[:, :3] * flips,
        "torque": found.force[:, 3:] * flips,
        "dist": found.distance[:, None],
        "pos": origin + found.point,
        "normal": found.frame[:, 0] * sign[:, None],
        "tangent": found.frame[:, 1] * sign[:, None],
    }
    count, rows = is_left.sum(dtype=origin.dtype, keepdims=True), []
    ranks = -dot(each["force"], each["force"]) if reduce == MAXFORCE else found.distance
    for _ in range(slots):
        is_next = is_left & is_least(jnp.where(is_left, ranks, _FAR))
        row = _net(found, origin, sign) if reduce == NETFORCE else chosen(is_next, each)
        row["found"] = count
        numbers = jnp.concatenate(
            [row[x] for bit, x in enumerate(FIELD_SIZES) if fields >> bit & 1]
        )
        rows.append(jnp.where(is_left.any(), numbers, 0))
        is_left &= ~is_next & (reduce != NETFORCE)
    return jnp.concatenate(rows)


def _net(found: _Found, origin: Array, sign: Array) -> dict[str, Array]:
    """The sum of the contacts, in the world's axes, about their mean place by force."""
    force, torque = (apply(found.frame.mT, x) for x in jnp.split(found.force * sign[:, None], 2, 1))
    square = dot(force, force)
    weights = abs(sign) * jnp.sqrt(jnp.where(square > 0, square, 1)) * (square > 0)
    point = sum_by(weights, found.point) / weights.sum().clip(1e-15)
    net = {"force": force.sum(0), "torque": (torque + cross(found.point - point, force)).sum(0)}
    net["pos"] = jnp.where(weights.any(), origin + point, 0)
    return net | {"dist": jnp.zeros(1), "normal": jnp.eye(3)[0], "tangent": jnp.eye(3)[1]}
