"""What other libraries' viewers draw, as the pixels that `Env.render` returns."""

from typing import Any

import numpy as np


def as_pixels(picture: Any) -> np.ndarray:
    """From an RGB or RGBA array, or a Pillow image."""
    return np.array(picture, np.uint8)[..., :3]


def figure_pixels(figure: Any, *, close: bool = True) -> np.ndarray:
    from matplotlib import pyplot  # slow to import

    figure.canvas.draw()
    pixels = as_pixels(figure.canvas.buffer_rgba())
    if close:
        pyplot.close(figure)
    return pixels


def cannot_draw(env: Any, library: str, advice: str = "") -> NotImplementedError:
    return NotImplementedError(f"{library} has no picture of {env.snapshot}. {advice}".strip(". "))
