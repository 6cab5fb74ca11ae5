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


def _may_lie_flat(d: Description, *pair: int) -> bool:
    """Whether a pair needs two contacts.

    Most of a robot's pairs are limbs that turn against each other about several axes, or the parts
    of one limb that curls up. Those hardly ever line up, and get one unless written side by side.
    """
    tree, geoms = tree_of(d), np.array(pair)
    if (d.geom_type[geoms] != CAPSULE).any():
        return CAPSULE in d.geom_type[geoms] and SPHERE not in d.geom_type[geoms]
    moves = tree.moves[d.geom_bodyid[geoms]]
    turns = tree.dof_turns & moves & ~moves[::-1]  # [2, dof]: what turns one and not the other
    hinges = tree.rest_axis[turns.any(0)]
    has_one_axis = np.allclose(np.cross(hinges, hinges[:1]), 0, atol=PARALLEL)
    curls = len(hinges) > 1 and not turns.any(1).all()
    if not moves.all(0).any() or (has_one_axis and not curls):
        return True
    frames = tree.at_rest(tree.geoms)
    axes, centres = frames.rotation[geoms, :, 2], frames.position[geoms]
    overlaps = abs((centres[1] - centres[0]) @ axes[0]) < d.geom_size[geoms, 1].sum()
    return bool(overlaps and np.linalg.norm(np.cross(*axes)) <= PARALLEL)


contacts_of = functools.lru_cache(64)(Contacts)
