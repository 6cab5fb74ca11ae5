"""A window for the "human" render mode. Where there is no screen, Matplotlib shows nothing."""

from typing import Any

import numpy as np


class Window:
    def __init__(self) -> None:
        self._image: Any = None

    def show(self, picture: np.ndarray, seconds: float) -> None:
        from matplotlib import pyplot  # slow to import, and seldom wanted

        if self._image is None:
            figure = pyplot.figure(figsize=(picture.shape[1] / 100, picture.shape[0] / 100))
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(picture)
            figure.show(warn=False)
        self._image.set_data(picture)
        self._image.figure.canvas.draw_idle()
        self._image.figure.canvas.start_event_loop(seconds)

    def close(self) -> None:
        if self._image is not None:
            from matplotlib import pyplot

            pyplot.close(self._image.figure)
            self._image = None
