"""Pictures and GIFs of one world or a tiled batch."""

import functools
import io
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from jvec._core import backends, transition
from jvec._core.arguments import as_count, is_key, is_traced
from jvec._core.backends import Backend
from jvec._core.batch import check_owner, conform_state, over_batch
from jvec._core.checks import describe_array
from jvec._core.env import Env, name_of
from jvec._core.parameters import prepare
from jvec._core.policy import Policy, PolicyLike, as_policy
from jvec._core.state import State, select
from jvec._core.stepping import Player

_MAX_WORLDS = 256
_MAX_SIDE = 1100  # pixels; a larger sheet of tiles is scaled down
_GAP, _GAP_SHADE = 4, 200


def render(env: Env, state: State) -> np.ndarray:
    """A picture of the state: uint8 `[height, width, 3]`. A batch is tiled, row by row."""
    env = _check(env, state)
    return _draw_batch(env, _to_host(state.world), state.batch_shape)


def save_gif(
    env: Env,
    policy: PolicyLike,
    state: State,
    path: str | os.PathLike[str],
    *,
    length: int = 100,
    fps: float = 20,
    backend: Backend = "auto",
) -> None:
    """Play from `state`, and save `length` frames. Each episode shows its first and last world."""
    env, gif = _check(env, state), GifFile(path, length, fps)
    worlds = _to_host(_film(env, as_policy(policy), state, gif.length, backends.resolve(backend)))
    gif.write(lambda t: _draw_batch(env, _pick(worlds, t), state.batch_shape))


class GifFile:
    """A GIF of `length` frames. Its arguments are checked at once, before anything is played."""

    def __init__(self, path: str | os.PathLike[str], length: int, fps: float) -> None:
        self.length, self._fps = as_count("length", length), fps
        self._path = path = Path(path)
        if not 0.01 <= fps <= 50:
            raise ValueError(
                f"fps must be from 0.01 to 50, which is as fast as GIFs play, got {fps}"
            )
        if path.suffix.lower() != ".gif":
            raise ValueError(f"the file's name must end in .gif, got {str(path)!r}")
        if not path.parent.is_dir():
            raise FileNotFoundError(
                f"there is no folder {str(path.parent)!r} to save {path.name} in"
            )

    def write(self, frame: Callable[[int], np.ndarray]) -> None:
        """`frame(t)` is uint8 `[height, width, 3]`."""
        # One palette for all frames is quicker and smaller than one each, and does not flicker.
        samples = np.vstack([frame(t) for t in range(0, self.length, -(-self.length // 8))])
        palette = Image.fromarray(samples).quantize(255, Image.Quantize.MAXCOVERAGE)
        frames = (
            Image.fromarray(frame(t)).quantize(palette=palette, dither=Image.Dither.NONE)
            for t in range(self.length)
        )
        gif = io.BytesIO()  # so that a failure leaves an existing file as it was
        options = {"save_all": True, "duration": 1000 / self._fps, "loop": 0}
        next(frames).save(gif, "GIF", append_images=frames, **options)
        self._path.write_bytes(gif.getvalue())


@functools.partial(jax.jit, static_argnums=(3, 4))
def _film(env: Env, policy: Policy, state: State, length: int, backend: Backend) -> Any:
    """`[time, *batch]` worlds. Resetting takes a frame of its own."""
    state, rank = conform_state(env, state), state.t.ndim
    player = Player()
    choice = player.choose(backend, env, backends.one_world(state, rank), restarts=False)
    restart = over_batch(functools.partial(transition.restart_if, env), rank)

    def advance(state: State, _: None) -> tuple[State, Any]:
        played = player.play(env, policy, state, choice=choice)[0]
        return select(state.done, restart(state, state.done), played), state.world

    return jax.lax.scan(advance, state, length=length)[1]


def _check(env: Env, state: State) -> Env:
    env = prepare(env)
    if is_traced((env, check_owner(env, state))):
        raise TypeError("rendering runs on the host, outside jit and vmap")
    if state.t.size > _MAX_WORLDS:
        raise ValueError(
            f"{state.t.size:,} worlds are too many to tile, and {_MAX_WORLDS} is the most; "
            "take some with jax.tree.map(lambda x: x[:16], state)"
        )
    return env


def _draw_batch(env: Env, worlds: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    pictures = [_draw(env, _pick(worlds, index)) for index in np.ndindex(batch_shape)]
    return tile(pictures, batch_shape[1] if len(batch_shape) == 2 else None)


def tile(pictures: Sequence[np.ndarray], columns: int | None = None) -> np.ndarray:
    """Pictures of one size on a sheet, row by row. By default the sheet is about square."""
    tiles = [Image.fromarray(picture) for picture in pictures]
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    rows = -(-len(tiles) // columns)
    if len(tiles) > 1:
        shrink = -(-max(columns * tiles[0].width, rows * tiles[0].height) // _MAX_SIDE)
        tiles = [each.reduce(shrink) for each in tiles]
    across, down = tiles[0].width + _GAP, tiles[0].height + _GAP
    sheet = Image.new("RGB", (columns * across - _GAP, rows * down - _GAP), (_GAP_SHADE,) * 3)
    for index, each in enumerate(tiles):
        sheet.paste(each, (index % columns * across, index // columns * down))
    return np.array(sheet)


def _draw(env: Env, world: Any) -> np.ndarray:
    pixels = np.asarray(env.render(world))
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise TypeError(
            f"{name_of(env)}.render should return uint8[height, width, 3], "
            f"got {describe_array(pixels)}"
        )
    return pixels


def _to_host(tree: Any) -> Any:
    return jax.tree.map(lambda x: x if is_key(x) else np.asarray(x), tree)


def _pick(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)
