"""Tables of the pairs of geoms that can touch, worked out once in NumPy.

A pair with a plane has a slot for each of its contacts, as those are few and often used. All other
pairs share one bounded list, as they far outnumber the contacts that there are at any time.
"""

import functools

import numpy as np

from jvec.physics._colliders import collider_for
from jvec.physics._description import BOX, CAPSULE, CYLINDER, HFIELD, PLANE, Description, Tables
from jvec.physics._softness import Softness
from jvec.physics._tree import tree_of

COUNTS_OF_SIZES = np.array([0, 0, 1, 2, 3, 2, 3])  # by geom_type
# The list's room: for any model, for each body in it, and for each that is free or has a box.
_LEAST_ROOM, _ROOM_OF_A_BODY, _ROOM_OF_A_FREE_BODY, _ROOM_OF_A_BOX = 8, 1.5, 4, 6


class Pairs(Tables):
    """Either those with a plane, or all the others. Each table is `[pair, ...]`."""

    def __init__(self, d: Description, is_listed: bool) -> None:
        every = np.concatenate([d.pairs, d.pair_geoms])
        own = np.flatnonzero((d.geom_type[every[:, 0]] != PLANE) == is_listed)
        colliders = [collider_for(d, *pair) for pair in every[own]]
        self.functions = list(dict.fromkeys(collider.collide for collider in colliders))
        self.function = np.array([self.functions.index(x.collide) for x in colliders], np.int32)
        self.most_contacts = np.array([collider.most_contacts for collider in colliders], int)
        self.is_listed, self.geoms = is_listed, every[own].astype(np.int32)
        self.bodies = d.geom_bodyid[self.geoms].astype(np.int32)
        self.sizes = sizes_of(d)[self.geoms]

        # The geom of higher priority sets the parameters. Equals mix theirs.
        priority = d.geom_priority[d.pairs]
        counts = priority == priority.max(1, keepdims=True)
        weights = (counts / counts.sum(1, keepdims=True))[..., None]
        solref, solimp = d.geom_solref[d.pairs], (weights * d.geom_solimp[d.pairs]).sum(1)
        is_direct = (solref[..., :1] <= 0).any(1) & counts.all(1, keepdims=True)
        solref = np.where(is_direct, solref.min(1), (weights * solref).sum(1))
        deciding = np.where(counts, d.pairs, d.pairs[:, ::-1])
        spin = d.geom_friction[deciding].max(1)[:, [1, 2, 2]]

        def with_explicit(mixed: np.ndarray, explicit: np.ndarray) -> np.ndarray:
            return np.concatenate([mixed, explicit])[own]

        self.margin = with_explicit(d.geom_margin[d.pairs].sum(1), d.pair_margin)
        self.softness = Softness.of(
            d, *map(with_explicit, (solref, solimp), (d.pair_solref, d.pair_solimp))
        )
        condim = with_explicit(d.geom_condim[deciding].max(1), d.pair_dim)
        self.has_direction = np.arange(1, condim.max(initial=1)) < condim[:, None]  # of friction
        self.spin_friction = with_explicit(spin, d.pair_friction[:, 2:])  # torsional and rolling
        # [pair, tangent, 2]: sliding friction is the larger of these two entries of the model's
        # `geom_friction` and `pair_friction`, end to end.
        explicit = len(d.geom_type) + np.arange(2 * len(d.pair_dim)).reshape(-1, 2, 1).repeat(2, 2)
        self.sliding = with_explicit(deciding[:, None].repeat(2, 1), explicit).astype(np.int32)

        moves = tree_of(d).moves
        self.is_touched = np.isin(np.arange(len(moves)), self.bodies)  # [body]
        # [dof, dof]: whether any pair joins the two. A dof that moves both geoms does not count.
        joined = np.logical_xor(*moves[np.unique(self.bodies, axis=0).T]).astype(np.float32)
        self.couples = joined.T @ joined > 0
        self.capacity = min(self.most_contacts.sum(), int(d.max_contacts) or self._usual_room(d))

    def __len__(self) -> int:
        return len(self.geoms)

    def _usual_room(self, d: Description) -> int:
        tree = tree_of(d)
        links = tree.bodies.link[self.bodies]
        is_flat = np.isin(d.geom_type[self.geoms], (BOX, HFIELD))
        free = np.flatnonzero(tree.is_free) + 1
        moving = np.setdiff1d(links[links <= len(d.jnt_type)], 0)
        room = _LEAST_ROOM + _ROOM_OF_A_BODY * len(moving)
        room += _ROOM_OF_A_FREE_BODY * np.isin(moving, free).sum()
        is_wide = is_flat.all(1) | (d.geom_type[self.geoms[:, 0]] == HFIELD)
        return int(room + _ROOM_OF_A_BOX * np.isin(moving, links[is_wide]).sum())


def sizes_of(d: Description) -> np.ndarray:
    """`geom_size`, with zeros for the numbers that a shape does not use."""
    return np.where(np.arange(3) < COUNTS_OF_SIZES[d.geom_type, None], d.geom_size, 0)


def bounding_capsules(d: Description) -> tuple[np.ndarray, np.ndarray]:
    """For each geom: the rotation of a capsule around it, in the geom's frame, and its size."""
    size, is_box = sizes_of(d), (d.geom_type == BOX)[:, None]
    longest = np.where(is_box[:, 0], size.argmax(1), 2)
    rotation = np.stack([np.roll(np.eye(3), 2 - axis, 1) for axis in range(3)])[longest]
    ordered = np.sort(size)
    of_box = np.c_[np.hypot(*ordered[:, :2].T), ordered[:, 2], 0 * longest]
    is_round = np.isin(d.geom_type, (CAPSULE, CYLINDER))[:, None]
    return rotation, np.where(is_box, of_box, np.where(is_round, size, ordered[:, 2:] * [1, 0, 0]))


@functools.lru_cache(64)
def pairs_of(d: Description) -> list[Pairs]:
    """The tables that have any pair."""
    return [pairs for pairs in (Pairs(d, False), Pairs(d, True)) if len(pairs)]
