"""Which cells of the view the walls hide."""

from typing import Any

import numpy as np
from jax import lax


def sight(clear: Any) -> Any:
    """Bit masks of the visible cells, from those of the transparent ones: one a row, far to near.

    Light floods each run of transparent cells that it enters, shows the cell at either end, and
    enters the next row at that width.
    """
    span = len(clear)

    def cross(light: Any, row: Any) -> tuple[Any, Any]:
        lit = flood(light & row, row, span)
        widened = lit | lit << 1 | lit >> 1
        return widened, light | widened

    light = clear[-1] & 1 << span // 2  # the agent's cell
    if not isinstance(clear, np.ndarray):
        return lax.scan(cross, light, clear, reverse=True)[1]
    visible = np.empty(span, np.int64)
    for row in reversed(range(span)):  # in int64, or NumPy warns of a carry into the sign bit
        light, visible[row] = cross(light, np.int64(clear[row]))
    return visible


def flood(seeds: Any, clear: Any, span: int) -> Any:
    """The runs of set bits in `clear` that hold one of `seeds`."""
    # Adding a seed to its run carries to the top of the run. Downwards, the reach doubles instead.
    lit = seeds | clear & (clear ^ (clear + seeds))
    for doubling in range((span - 1).bit_length()):
        lit = lit | clear & lit >> 2**doubling
        clear = clear & clear >> 2**doubling
    return lit
