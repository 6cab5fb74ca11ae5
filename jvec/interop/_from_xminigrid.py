"""An XLand-MiniGrid environment as a jvec environment."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jvec import Discrete, Env, parameter
from jvec.extend import prepare, require
from jvec.interop._adapted import AdaptedWithClock, World, make_native
from jvec.interop._pictures import as_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, Params


def native_ids() -> list[str]:
    return list(require("xminigrid", "xminigrid").registered_environments())


def from_xminigrid(env: Any, params: Params = None, **options: Any) -> Env:
    """Adapt an XLand-MiniGrid environment, or the one that `xminigrid.make(env, **options)` gives.

    `params` are those of the id, or else the environment's defaults. They hold XLand's `ruleset`.
    Wrappers that reset are left out.
    """
    xminigrid, wrappers = (require(x, "xminigrid") for x in ("xminigrid", "xminigrid.wrappers"))
    made = make_native(env, options, "XLand-MiniGrid", native_ids(), xminigrid.make)
    env, usual = made if isinstance(env, str) else (made, None)
    if not isinstance(env, xminigrid.environment.Environment):
        raise TypeError(f"env must be an XLand-MiniGrid environment or its id, got {env!r:.200}")
    params = params or usual or env.default_params()

    def skip(layer: Any) -> Any:
        resets = wrappers.GymAutoResetWrapper | wrappers.DmEnvAutoResetWrapper
        return layer._env if isinstance(layer, resets) else layer

    snapshot, limit = Snapshot(copy_layers(env, "_env", skip)), params.max_steps
    return prepare(FromXMiniGrid(snapshot, limit, Snapshot(params), max_steps=limit))


class FromXMiniGrid(AdaptedWithClock):
    """One of XLand-MiniGrid's gridworlds. `world.state` is its `TimeStep`."""

    params: Snapshot = parameter(None, static=True)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.native.num_actions(self.params.env))

    def observe(self, world: World) -> Obs:
        return world.state.observation

    def render(self, world: World) -> np.ndarray:
        params = self.params.env.replace(render_mode="rgb_array")
        return as_pixels(self.native.render(params, world.state))

    def _begin(self, key: Array) -> tuple[Any, Any]:
        return self.native.reset(self.params.env, jax.random.key_data(key)), None

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        state = self.native.step(self.params.env, state, action)
        return World(state, None, None, state.last()), state.reward, state.discount == 0
