"""Pictures on a sheet, and in files."""

import io
import math
import os
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from jvec import _files
from jvec._core.support.arguments import as_count, as_shape
from jvec._core.support.limits import check_bytes
from jvec._core.support.loading import require
from jvec.typing import Shape

_MAX_SHEET = 1100  # pixels; a larger sheet of tiles is scaled down
_MAX_SIDE = 8192
# While one frame is made, and for each frame until the end. Pillow keeps all of a GIF's frames.
_BYTES_PER_PIXEL = {".gif": (16, 1), ".mp4": (16, 0.01), ".png": (8, 0)}
_GAP, _GAP_SHADE = 4, 200


def tile(pictures: Sequence[np.ndarray], columns: int | None = None) -> np.ndarray:
    """Arrange pictures of one size in a grid, row by row. By default the grid is about square."""
    tiles = [Image.fromarray(picture) for picture in pictures]
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    rows = -(-len(tiles) // columns)
    if len(tiles) > 1:
        shrink = -(-max(columns * tiles[0].width, rows * tiles[0].height) // _MAX_SHEET)
        tiles = [each.reduce(shrink) for each in tiles]
    across, down = tiles[0].width + _GAP, tiles[0].height + _GAP
    sheet = Image.new("RGB", (columns * across - _GAP, rows * down - _GAP), (_GAP_SHADE,) * 3)
    for index, each in enumerate(tiles):
        sheet.paste(each, (index % columns * across, index // columns * down))
    return np.array(sheet)


class VideoFile:
    """A writer of a .gif or .mp4 of `length` frames, or of a .png of the last frame.

    The constructor checks its arguments. `size` is the width in pixels, or the width and the
    height.
    """

    def __init__(
        self, path: str | os.PathLike[str], length: int, fps: float, size: int | Shape | None = None
    ) -> None:
        self.length, self._fps = as_count("length", length), fps
        self._size = () if size is None else as_shape("size", size, 2, _MAX_SIDE)
        self._path, self._kind = Path(path), Path(path).suffix.lower()
        if self._kind not in (".gif", ".mp4", ".png"):
            raise ValueError(f"the file's name must end in .gif, .mp4 or .png, got {str(path)!r}")
        if len(self._size) > 2:
            raise ValueError(f"size must be a width, or a width and a height; got {size}")
        most, why = (50, ", which is as fast as GIFs play") if self._kind == ".gif" else (240, "")
        if not 0.01 <= fps <= most:
            raise ValueError(f"fps must be from 0.01 to {most}{why}, got {fps}")
        if not (folder := self._path.parent).is_dir():
            raise FileNotFoundError(
                f"there is no folder {str(folder)!r} to save {self._path.name} in"
            )
        if self._kind == ".mp4":
            require("av", "mp4")

    def check_fits(self, frame: np.ndarray, kept: int = 0) -> None:
        """Raise `MemoryError` if a video of frames like this one would not fit in memory.

        `kept` is the number of further bytes that the caller holds for each frame.
        """
        width, height = self._shape_for(frame)
        at_once, each = _BYTES_PER_PIXEL[self._kind]
        needed = int(width * height * (at_once + each * self.length)) + kept * self.length
        what = f"A film of {self.length:,} frames of {width:,} x {height:,} pixels"
        other = ", or save an .mp4" * (self._kind == ".gif")
        check_bytes(needed, what, f"Lower its length or size{other}.")

    def write(self, frame: Callable[[int], np.ndarray]) -> None:
        """Write the file, calling `frame(t)` for each uint8 `[height, width, 3]` picture.

        A failure to draw, encode or save leaves an existing file as it was.
        """
        self.check_fits(frame(0))

        def picture(t: int) -> Image.Image:
            pixels = frame(t)
            return Image.fromarray(pixels).resize(self._shape_for(pixels), Image.Resampling.LANCZOS)

        encode = {".gif": self._as_gif, ".mp4": self._as_mp4, ".png": self._as_png}[self._kind]
        data = encode(picture)
        with _files.replacing(self._path.resolve()) as draft:
            draft.write_bytes(data)

    def _shape_for(self, frame: np.ndarray) -> tuple[int, int]:
        """The width and height at which it is saved."""
        height, width = frame.shape[:2]
        if len(self._size) == 1:
            return self._size[0], max(2, round(self._size[0] * height / width))
        return (self._size[0], self._size[1]) if self._size else (width, height)

    def _as_png(self, picture: Callable[[int], Image.Image]) -> bytes:
        picture(self.length - 1).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def _as_gif(self, picture: Callable[[int], Image.Image]) -> bytes:
        # One palette for all frames is quicker and smaller than one each, and does not flicker.
        times = range(0, self.length, -(-self.length // 8))
        samples = Image.fromarray(np.vstack([np.asarray(picture(t)) for t in times]))
        palette = samples.quantize(255, Image.Quantize.MAXCOVERAGE)
        frames = (
            picture(t).quantize(palette=palette, dither=Image.Dither.NONE)
            for t in range(self.length)
        )
        options = {"save_all": True, "duration": 1000 / self._fps, "loop": 0}
        next(frames).save(file := io.BytesIO(), "GIF", append_images=frames, **options)
        return file.getvalue()

    def _as_mp4(self, picture: Callable[[int], Image.Image]) -> bytes:
        av, rate = require("av", "mp4"), Fraction(self._fps).limit_denominator(1000)
        width, height = (side + side % 2 for side in picture(0).size)  # as H.264 needs
        with av.open(file := io.BytesIO(), "w", "mp4") as film:
            stream = film.add_stream("h264", rate, {"crf": "18"}, width=width, height=height)
            for t in range(self.length):
                film.mux(stream.encode(av.VideoFrame.from_image(picture(t))))
            film.mux(stream.encode())
        return file.getvalue()
