"""A Craftax environment as a jvec environment. Craftax has its own copy of gymnax's older API."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jax import Array

from jvec import Env
from jvec.extend import prepare, require
from jvec.interop._adapted import NEVER, World, make_native
from jvec.interop._from_gymnax import FromGymnax
from jvec.interop._pictures import as_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Params

_TILE = 16  # pixels


def native_ids() -> list[str]:
    require("craftax", "craftax")
    games, views = ("Craftax", "Craftax-Classic"), ("Pixels", "Symbolic")
    return [f"{game}-{view}-v1" for game in games for view in views]


def from_craftax(env: Any, params: Params = None, **options: Any) -> Env:
    """Adapt a Craftax environment, or the one of this name.

    With a name, `options` are fields of its static parameters, such as `map_size`. The fields of
    `params` are the result's parameters, as in `from_gymnax`.
    """
    bases = require("craftax.environment_base.environment_bases", "craftax")

    def make(id: str, **options: Any) -> Any:
        native = require("craftax.craftax_env", "craftax").make_craftax_env_from_name(id, False)
        return type(native)(dataclasses.replace(native.static_env_params, **options))

    env = make_native(env, options, "Craftax", native_ids(), make)
    if not isinstance(env, bases.EnvironmentAutoReset | bases.EnvironmentNoAutoReset):
        raise TypeError(f"env must be a Craftax environment or its name, got {env!r:.200}")
    adapted = FromCraftax(Snapshot(copy_layers(env, "_env")), env.default_params)
    return prepare(adapted.replace(params=adapted.params if params is None else params))


class FromCraftax(FromGymnax):
    """One of Craftax's games."""

    _limit = "max_timesteps"

    def render(self, world: World) -> np.ndarray:
        game = type(world.state).__module__.partition(".envs.")[0]
        return as_pixels(_renderer(game)(world.state))

    def _spaces(self) -> Any:
        return require("craftax.environment_base.spaces", "craftax")

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        env, params = self.native, self._params
        obs, state, reward, done, info = env.step_env(key, state, action, params)
        terminated = env.is_terminal(state, dataclasses.replace(params, max_timesteps=NEVER))
        return World(state, obs, info, done), reward, terminated


@functools.cache
def _renderer(game: str) -> Any:
    return require(f"{game}.renderer", "craftax").make_craftax_pixel_renderer(_TILE)
