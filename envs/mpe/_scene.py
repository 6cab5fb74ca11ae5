"""Pictures of the particle worlds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jvec.envs._canvas import BLUE, GREEN, INK, MIST, PAPER, RED, Canvas, Colour
from jvec.typing import World

GOAL_COLOURS = (RED, GREEN, BLUE)  # of the landmarks that agents know by these colours

_TAIL = 0.2  # a tail is the way covered in this much time


class Scene(Canvas):
    """The square where bodies start. The view widens to keep every agent in sight."""

    def __init__(self, world: World) -> None:
        self._position, self._velocity = np.asarray(world.position), np.asarray(world.velocity)
        farthest = abs(self._position[np.isfinite(self._position)]).max(initial=1)
        self._edge = min(float(farthest), 1e3) + 0.2
        super().__init__((-self._edge, self._edge), (-self._edge, self._edge))
        self.line([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)], MIST)

    def discs(self, centres: Any, radius: Any, colour: Colour) -> None:
        for centre in np.asarray(centres).reshape(-1, 2):
            self.disc(centre, radius, colour)

    def agents(self, which: int | slice, radius: Any, colour: Colour) -> None:
        """Translucent, so that a landmark shows through, and with tails that show velocity."""
        position, velocity = (x[which].reshape(-1, 2) for x in (self._position, self._velocity))
        for centre, motion in zip(position, velocity, strict=True):
            self.line([centre, centre - _TAIL * motion], (*colour, 110), 2)
            self.disc(centre, radius, (*colour, 200), INK)

    def captions(self, speakers: Sequence[str], messages: Any) -> None:
        """Each speaker's loudest word, along the bottom."""
        lines = [f"{who}: {word(said)}" for who, said in zip(speakers, messages, strict=True)]
        edge = self._edge
        self.box((-edge, -edge), (edge, -0.86 * edge), (*PAPER, 200))
        self.text((0, -0.93 * edge), "      ".join(lines), 0.095 * edge)


def word(message: Any) -> str:
    """A letter for the loudest word, or a dash for silence."""
    message = np.asarray(message)
    return chr(ord("A") + int(message.argmax())) if message.any() else "-"
