"""What a cell can hold, and the four directions."""

from typing import Any

import numpy as np

OPEN, CLOSED, LOCKED = range(3)
DOOR_KIND, KEY_KIND, BALL_KIND, BOX_KIND = 4, 5, 6, 7
RED, GREEN, BLUE, PURPLE, YELLOW, GREY = range(6)


def code(kind: Any, colour: Any = 0, state: Any = 0) -> Any:
    """A cell in one int32. Its bytes, lowest first, are MiniGrid's kind, colour and state."""
    return np.int32(0) | kind | colour << 8 | state << 16


UNSEEN, EMPTY, WALL, KEY = code(0), code(1), code(2, GREY), code(KEY_KIND, YELLOW)
GOAL, LAVA = code(8, GREEN), code(9, RED)


def door(state: Any, colour: Any = YELLOW) -> Any:
    return code(DOOR_KIND, colour, state)


def boxed_key(colour: Any) -> Any:
    """A grey box with a key in it. The fourth byte, which no one sees, is 1 + the key's colour."""
    return code(BOX_KIND, GREY) | (colour + 1) << 24


def kind_of(cell: Any) -> Any:
    return cell & 255


def colour_of(cell: Any) -> Any:
    return cell >> 8 & 255


def state_of(cell: Any) -> Any:
    """Of a door. Everything else is `OPEN`."""
    return cell >> 16 & 255


def heading(direction: Any) -> tuple[Any, Any]:
    """One step east (0), south (1), west (2) or north (3)."""
    vertical = direction & 1
    return (1 - direction) * (1 - vertical), (2 - direction) * vertical
