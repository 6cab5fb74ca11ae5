"""Things that cross Seaquest's screen sideways, kept in queues of a fixed length."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jvec.envs.minatar._game import SIZE


class Swimmers(NamedTuple):
    """int8 `[slot]`, newest first. Each arrival pushes out the last slot, which must be empty."""

    row: Array
    column: Array
    heading: Array  # 1 is right and -1 left; 0 marks an empty slot
    wait: Array  # steps to sit out before the next move
    reload: Array  # steps to sit out before the next shot; negative for the unarmed

    @classmethod
    def empty(cls, slots: int) -> Self:
        return cls(*[jnp.zeros(slots, jnp.int8)] * 5)

    def admit(
        self,
        due: Array,
        row: ArrayLike,
        column: ArrayLike,
        heading: ArrayLike,
        wait: ArrayLike = 0,
        reload: ArrayLike = -1,
    ) -> Self:
        def push(queue: Array, value: ArrayLike) -> Array:
            return jnp.where(due, jnp.append(jnp.asarray(value, jnp.int8), queue[:-1]), queue)

        return type(self)(*map(push, self, (row, column, heading, wait, reload)))

    def remove(self, which: Array) -> Self:
        return self._replace(heading=jnp.where(which, 0, self.heading))

    def swim(self, wait: ArrayLike) -> Self:
        """Move those whose wait is over, and have them wait again. Leavers are removed."""
        moving = self.wait == 0
        column = self.column + jnp.where(moving, self.heading, 0)
        wait = jnp.where(moving, jnp.asarray(wait, jnp.int8), self.wait - 1)
        return self._replace(column=column, wait=wait).remove((column < 0) | (column >= SIZE))

    def at(self, row: Array, column: Array) -> Array:
        row, column = row.astype(jnp.int8), column.astype(jnp.int8)
        return (self.heading != 0) & (self.row == row) & (self.column == column)

    def meet(self, others: "Swimmers") -> Array:
        """bool `[other, slot]`: which share a cell."""
        return jax.vmap(self.at)(others.row, others.column) & (others.heading != 0)[:, None]

    def bits(self, behind: int = 0) -> Array:
        """uint32 `[slot]`: the bit of each column, or of one so far behind it; 0 off the screen."""
        column = self.column - behind * self.heading
        shown = (self.heading != 0) & (column >= 0) & (column < SIZE)
        return shown.astype(jnp.uint32) << column.astype(jnp.uint32)

    def by_row(self, bits: Array) -> Array:
        """uint32 `[row]`: the union of the `bits` of the swimmers in each row."""
        placed = jnp.where(self.row == np.arange(SIZE, dtype=np.int8)[:, None], bits, 0)
        return lax.reduce_or(placed, (1,))
