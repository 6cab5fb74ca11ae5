"""Sets of cells as bits: uint32 `[..., word]`, in which bit `row * columns + column` is a cell."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

Steps = tuple[tuple[int, int], ...]
"""Directions, each as rows down and columns to the right."""


class Bitboard(NamedTuple):
    rows: int
    columns: int

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def full(self) -> np.ndarray:
        return self.pack(np.ones(self.cells, bool))

    def pack(self, flags: Any) -> Any:
        """From booleans `[..., cell]`, in NumPy or JAX."""
        xp: Any = jnp if isinstance(flags, Array) else np
        words = [flags[..., start : start + 32] for start in range(0, self.cells, 32)]
        bits = (x.astype(np.uint32) << np.arange(x.shape[-1], dtype=np.uint32) for x in words)
        return xp.stack([x.sum(-1, dtype=np.uint32) for x in bits], -1)

    def unpack(self, board: Any) -> Any:
        """Into booleans `[..., cell]`."""
        xp: Any = jnp if isinstance(board, Array) else np
        places = np.arange(self.cells, dtype=np.uint32)
        words = xp.repeat(board, 32, -1)[..., : self.cells]
        return words & (np.uint32(1) << places % 32) != 0

    def only(self, cell: Array) -> Array:
        """One cell, or none if it is off the board."""
        cell = cell.astype(jnp.uint32)
        words = np.arange(len(self.full), dtype=np.uint32)
        return jnp.where(cell >> 5 == words, np.uint32(1) << (cell & 31), 0) & self.full

    def shift(self, board: Array, steps: Steps) -> Array:
        """`[..., step, word]`: the cells moved by each step. Those that leave the board vanish.

        `board` has that shape too, or 1 in place of its steps.
        """
        down, right = np.array(steps).T[..., None]
        row, column = np.divmod(np.arange(self.cells), self.columns)
        row, column = row - down, column - right
        reached = self.pack(
            (row >= 0) & (row < self.rows) & (column >= 0) & (column < self.columns)
        )
        distance = down * self.columns + right
        assert (abs(distance) < 32).all()
        near, far = abs(distance).astype(np.uint32), (32 - abs(distance)).astype(np.uint32)
        zero = jnp.zeros_like(board[..., :1])
        below = jnp.concatenate([zero, board[..., :-1]], -1)
        above = jnp.concatenate([board[..., 1:], zero], -1)
        moved = jnp.where(distance > 0, board << near | below >> far, board >> near | above << far)
        return moved & reached


def union(boards: Array, axis: int = -2) -> Array:
    return jnp.bitwise_or.reduce(boards, axis=axis)


def count(board: Array) -> Array:
    return jnp.bitwise_count(board).sum(-1, dtype=jnp.int32)
