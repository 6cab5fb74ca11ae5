"""Pictures and films of one world or a tiled batch."""

import functools
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jvec._core.engine import backends
from jvec._core.engine.backends import Backend
from jvec._core.engine.batch import check_owner, conform_state
from jvec._core.engine.mapping import over_batch
from jvec._core.engine.stepping import Player
from jvec._core.support.arguments import is_key, is_traced
from jvec._core.support.limits import count_bytes
from jvec._core.world import transition
from jvec._core.world.checks import describe_array
from jvec._core.world.env import Env, name_of
from jvec._core.world.parameters import prepare
from jvec._core.world.policy import Policy, PolicyLike, as_policy
from jvec._core.world.state import State, select
from jvec._video import VideoFile, tile

_MAX_WORLDS = 256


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
    """`save_video`, for a .gif file."""
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"the file's name must end in .gif, got {str(path)!r}; see save_video")
    save_video(env, policy, state, path, length=length, fps=fps, backend=backend)


def save_video(
    env: Env,
    policy: PolicyLike,
    state: State,
    path: str | os.PathLike[str],
    *,
    length: int = 100,
    fps: float = 20,
    size: int | tuple[int, ...] | None = None,
    backend: Backend = "auto",
) -> None:
    """Play from `state`, and save `length` frames as a .gif or an .mp4, or the last as a .png.

    The video includes each episode's initial and final world. `size` is a width, or a width and a
    height.
    """
    env, file = _check(env, state), VideoFile(path, length, fps, size)
    file.check_fits(render(env, state), count_bytes(state.world))
    worlds = _to_host(
        _film(env, as_policy(policy, env), state, file.length, backends.resolve(backend))
    )
    file.write(lambda t: _draw_batch(env, _pick(worlds, t), state.batch_shape))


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
