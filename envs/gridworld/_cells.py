"""What a cell can hold, and the four directions."""

from typing import Any

import numpy as np

OPEN, CLOSED, LOCKED = range(3)


def _code(kind: int, colour: int = 0) -> np.int32:
    """A cell in one integer. Its bytes, lowest first, are MiniGrid's kind, colour and state."""
    return np.int32(kind | colour << 8)


UNSEEN, EMPTY, WALL, KEY, GOAL = _code(0), _code(1), _code(2, 5), _code(5, 4), _code(8, 1)


def door(state: Any) -> Any:
    return _code(4, 4) | state << 16


def heading(direction: Any) -> tuple[Any, Any]:
    """One step east (0), south (1), west (2) or north (3)."""
    vertical = direction & 1
    return (1 - direction) * (1 - vertical), (2 - direction) * vertical
