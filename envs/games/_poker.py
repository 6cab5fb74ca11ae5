"""What the poker games share."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.envs.games._game import Game

_FELT = (24, 110, 84)


class Poker(Game):
    """Each seat sees OpenSpiel's information state: all that it knows, and no hidden card."""


def information(cards: Array, deck: int, *public: Array) -> Array:
    """`[seat, feature]`: one-hot codes of the seat and of its card, and then the public flags."""
    shared = (jnp.broadcast_to(x.ravel(), (2, x.size)) for x in public)
    return jnp.concatenate([np.eye(2, dtype=bool), cards[:, None] == np.arange(deck), *shared], -1)


def draw_table(cards: Sequence[str], stakes: Sequence[int], player: int) -> np.ndarray:
    """Seat 0 is on the left. A third card is the public one, and is face down if it is blank.

    A rank in lower case is of the red suit.
    """
    canvas = Canvas((0, 16), (10, 0), _FELT)
    for card, x in zip(cards, (3, 13, 8), strict=False):
        canvas.box((x - 1.6, 1.4), (x + 1.6, 6), _canvas.PAPER if card else _canvas.BLUE, 0.4)
        canvas.text((x, 3.7), card.upper(), 2.6, _canvas.RED if card.islower() else _canvas.INK)
    for seat, (stake, x) in enumerate(zip(stakes, (3, 13), strict=True)):
        canvas.disc((x, 7.9), 1.1, _canvas.ORANGE, _canvas.PAPER)
        canvas.text((x, 7.9), str(stake), 1.3)
        if seat == player:
            canvas.polygon([(x - 0.5, 0.4), (x + 0.5, 0.4), (x, 1.1)], _canvas.YELLOW)
    return canvas.pixels()
