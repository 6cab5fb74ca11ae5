"""Tables of the contacts that a model can have, worked out once in NumPy.

Every possible contact has a place of its own, so none is ever dropped for want of room.
"""

import functools

import numpy as np

from jvec.physics._description import CAPSULE, CYLINDER, PLANE, Description, Tables
from jvec.physics._tree import tree_of

_PYRAMID = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])  # each edge's lean along the two tangents


class Contacts(Tables):
    """Those with a plane come first, and those with a cylinder last."""

    def __init__(self, d: Description) -> None:
        def group(pair: np.ndarray) -> int:
            return 0 if d.geom_type[pair[0]] == PLANE else 1 + (d.geom_type[pair[1]] == CYLINDER)

        places = [
            (group(pair), *pair, end)
            for pair in sorted(d.pairs, key=group)
            for end in ((1, -1) if group(pair) == 0 and d.geom_type[pair[1]] == CAPSULE else (0,))
        ]
        self.group, first, second, self.end = np.array(places, int).reshape(-1, 4).T
        self.geoms = geoms = np.stack([first, second])
        self.margin = d.geom_margin[geoms].sum(0)
        self.invweight = d.body_invweight0[d.geom_bodyid[geoms], 0].sum(0)

        # The geom of higher priority sets the parameters. Equals mix theirs.
        priority = d.geom_priority[geoms]
        self.counts = counts = priority == priority.max(0, initial=np.iinfo(int).min)
        self.has_friction = (d.geom_condim[geoms] * counts).max(0, initial=1) == 3
        weights = (counts / counts.sum(0))[..., None]
        self.solimp = (weights * d.geom_solimp[geoms]).sum(0)
        solref = d.geom_solref[geoms]
        is_direct = (solref[..., :1] <= 0).any(0) & counts.all(0)[:, None]
        self.solref = np.where(is_direct, np.minimum(*solref), (weights * solref).sum(0))

        # A contact has one row, or one for each edge of its pyramid of friction.
        self.contact = np.repeat(np.arange(len(first)), np.where(self.has_friction, 4, 1))
        edge = np.arange(len(self.contact)) - np.searchsorted(self.contact, self.contact)
        self.lean = _PYRAMID[edge] * self.has_friction[self.contact, None]  # [row, 2]
        ends = np.eye(len(d.body_name))[d.geom_bodyid[geoms[:, self.contact]]]
        self.sides = ends[1] - ends[0]  # [row, body]: 1 for the body that is pushed along it
        self.moving_sides = self.sides * tree_of(d).moves.any(1)
        self.is_between_moving = np.count_nonzero(self.moving_sides, 1) == 2


contacts_of = functools.lru_cache(64)(Contacts)
