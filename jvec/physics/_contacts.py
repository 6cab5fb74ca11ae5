"""Tables of the contacts that a model can have, worked out once in NumPy.

Every possible contact has a place of its own, so none is ever dropped for want of room.
"""

import functools

import numpy as np

from jvec.physics._description import CAPSULE, CYLINDER, PLANE, SPHERE, Description, Tables
from jvec.physics._tree import tree_of

PARALLEL = 1e-4  # rad; capsules that lie within this angle touch at two points, as in MuJoCo
_PYRAMID = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])  # each edge's lean along the two tangents


class Contacts(Tables):
    """Those with a plane come first, and those with a cylinder last.

    `end` is 1 and -1 for the two contacts of a pair that may touch along a line, and otherwise 0.
    """

    def __init__(self, d: Description) -> None:
        def group(pair: np.ndarray) -> int:
            return 0 if d.geom_type[pair[0]] == PLANE else 1 + (d.geom_type[pair[1]] == CYLINDER)

        places = [
            (group(pair), *pair, end)
            for pair in sorted(d.pairs, key=group)
            for end in ((1, -1) if _may_lie_flat(d, *pair) else (0,))
        ]
        self.group, first, second, self.end = np.array(places, int).reshape(-1, 4).T
        self.geoms = geoms = np.stack([first, second])
        self.margin = d.geom_margin[geoms].sum(0)
        ends, is_moving = np.eye(len(d.body_name))[d.geom_bodyid[geoms]], tree_of(d).moves.any(1)
        self.moving_bodies = ends.sum(0) * is_moving  # [contact, body]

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
        self.sides = (ends[1] - ends[0])[self.contact]  # [row, body]: 1 for the body it pushes
        self.moving_sides = self.sides * is_moving
        self.is_between_moving = np.count_nonzero(self.moving_sides, 1) == 2


def _may_lie_flat(d: Description, first: int, second: int) -> bool:
    """Whether a pair needs two contacts.

    Two limbs of a robot that turn against each other about several axes are almost never parallel
    within 1e-4 rad, unless they are written so. Most of a robot's pairs are such, and get one.
    """
    types = d.geom_type[[first, second]]
    if (types != CAPSULE).any():
        return CAPSULE in types and SPHERE not in types
    tree, bodies = tree_of(d), d.geom_bodyid[[first, second]]
    moves = tree.moves[bodies]
    hinges = tree.rest_axis[tree.dof_turns & (moves[0] ^ moves[1])]
    if not moves.all(0).any() or np.allclose(np.cross(hinges, hinges[:1]), 0, atol=PARALLEL):
        return True
    axes = tree.at_rest(tree.geoms).rotation[[first, second], :, 2]
    return bool(np.linalg.norm(np.cross(*axes)) <= PARALLEL)


contacts_of = functools.lru_cache(64)(Contacts)
