"""Headless drawing for `render`, in an environment's own coordinates. It runs on the host."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, ...]  # RGB, or RGBA to blend with what is beneath

# One palette for every environment: Okabe and Ito's, which colour-blind readers can tell apart.
BLUE, SKY, GREEN, YELLOW = (0, 114, 178), (86, 180, 233), (0, 158, 115), (240, 228, 66)
ORANGE, RED, PURPLE = (230, 159, 0), (213, 94, 0), (204, 121, 167)
INK, GREY, MIST, PAPER = (40, 44, 52), (140, 146, 156), (222, 226, 232), (252, 252, 250)

_PIXELS = 256  # along the longer side
_FINE = 3  # shapes are drawn this many times larger, then averaged down to smooth their edges


class Canvas:
    """A picture of the region from `x[0]` (left) to `x[1]`, and from `y[0]` (bottom) to `y[1]`.

    Points are `(x, y)`. Radii and text sizes are in the same units; line widths are in pixels.
    For a grid whose rows count downwards, give `y=(rows, 0)`.
    """

    def __init__(self, x: Sequence[float], y: Sequence[float], background: Colour = PAPER) -> None:
        span = np.array([x[1] - x[0], y[0] - y[1]], float)
        size = _FINE * np.maximum(np.round(_PIXELS * abs(span) / abs(span).max()), 1)
        self._corner, self._scale = np.array([x[0], y[1]], float), size / span
        self._image = Image.new("RGB", (int(size[0]), int(size[1])), background)
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def disc(
        self, centre: Any, radius: float, colour: Colour, outline: Colour | None = None
    ) -> None:
        reach = abs(float(radius) * self._scale[0])
        self._draw.circle(self._place(centre)[0], reach, colour, outline, _FINE)

    def box(self, corner: Any, opposite: Any, colour: Colour, rounding: float = 0) -> None:
        points = np.sort(self._place([corner, opposite]), axis=0).ravel().round().tolist()
        self._draw.rounded_rectangle(points, abs(rounding * self._scale[0]), colour)

    def polygon(self, points: Any, colour: Colour) -> None:
        self._draw.polygon(self._place(points), colour)

    def line(self, points: Any, colour: Colour, width: float = 1) -> None:
        """Join the points, with round ends."""
        placed, fine_width = self._place(points), max(round(width * _FINE), 1)
        self._draw.line(placed, colour, fine_width, joint="curve")
        if width > 2:
            for end in (placed[0], placed[-1]):
                self._draw.circle(end, fine_width / 2 - 0.5, colour)

    def text(self, centre: Any, text: str, size: float, colour: Colour = INK) -> None:
        font = _font(max(round(abs(size * self._scale[1])), 1))
        self._draw.text(self._place(centre)[0], text, colour, font, anchor="mm")

    def pixels(self) -> np.ndarray:
        """uint8 `[height, width, 3]`."""
        return np.array(self._image.reduce(_FINE))

    def _place(self, points: Any) -> list[Any]:
        placed = (np.asarray(points, float).reshape(-1, 2) - self._corner) * self._scale
        # A diverged world must not crash or stall the drawing.
        return list(map(tuple, np.nan_to_num(placed, nan=-1e4).clip(-1e4, 1e4).tolist()))


_font = functools.cache(ImageFont.load_default)
