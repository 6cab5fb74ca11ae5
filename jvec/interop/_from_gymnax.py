"""A gymnax environment as a jvec environment."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Env
from jvec.extend import is_traced, prepare, require, suggest
from jvec.interop._adapted import NEVER, Adapted, World, check_has_raw_step, make_native
from jvec.interop._native_spaces import from_space, to_member
from jvec.interop._pictures import cannot_draw, figure_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Params


def native_ids() -> list[str]:
    return list(require("gymnax", "gymnax").registered_envs)


def from_gymnax(env: Any, params: Params = None, **options: Any) -> Env:
    """Adapt a gymnax environment, or the one that `gymnax.make(env, **options)` gives.

    `params` are the environment's defaults unless given. Their fields are the result's parameters:
    `replace(gravity=5.0)` and `jvec.Randomize` change them without a recompile.
    """
    if type(env).__module__.startswith("craftax."):
        raise TypeError("Craftax has its own copy of gymnax's older API: use from_craftax")
    gymnax = require("gymnax", "gymnax")
    base = gymnax.environments.environment.Environment
    if not hasattr(base, "is_truncated"):
        raise ImportError(
            "this gymnax is too old to tell a time limit from a termination. "
            'In a clone of jvec, upgrade it with: pip install ".[gymnax]"'
        )

    def make(id: str, **options: Any) -> Any:
        return gymnax.make(id, **options)[0]

    env = make_native(env, options, "gymnax", native_ids(), make)
    if isinstance(env, tuple):
        raise TypeError("pass the environment and its params apart: from_gymnax(*gymnax.make(id))")
    check_has_raw_step(env, base, "gymnax")
    adapted = FromGymnax(Snapshot(copy_layers(env, "_env")), env.default_params)
    return prepare(adapted.replace(params=adapted.params if params is None else params))


class FromGymnax(Adapted):
    """One of gymnax's environments."""

    _limit: ClassVar[str] = "max_steps_in_episode"  # among the parameters

    params: Params = None
    """gymnax's parameters. Their time limit follows `max_steps`."""

    @property
    def action_space(self) -> Any:
        return from_space(self.native.action_space(self._params), self._spaces())

    @property
    def observation_space(self) -> Any:
        """Unbounded unless it is `Discrete`, since several environments break their own bounds."""
        try:
            declared = self.native.observation_space(self._params)
        except NotImplementedError:
            declared = None
        is_choice = isinstance(declared, self._spaces().Discrete)
        return from_space(declared, self._spaces()) if is_choice else super().observation_space

    def replace(self, **changes: Any) -> Any:
        """A copy with other `params` or `max_steps`, or other values for fields of `params`."""
        params = changes.get("params", self.params)
        if not isinstance(params, type(self.params)):
            wanted = f"{type(self.params).__module__}.{type(self.params).__name__}"
            raise TypeError(f"{self.snapshot}: params must be a {wanted}, got {params!r:.200}")
        if "params" in changes and hasattr(params, self._limit):
            changes.setdefault("max_steps", _as_steps(getattr(params, self._limit)))
        if self._limit in changes:
            changes["max_steps"] = _as_steps(changes.pop(self._limit))

        own = [field.name for field in dataclasses.fields(self)]
        theirs = {name: changes.pop(name) for name in list(changes) if name not in own}
        if theirs:
            known = [field.name for field in dataclasses.fields(params)]
            for name in theirs.keys() - known:
                hint = suggest(name, [*known, "max_steps"])
                raise TypeError(f"{self.snapshot} has no parameter {name!r}. {hint}")
            theirs = {name: _like(getattr(params, name), new) for name, new in theirs.items()}
            changes["params"] = dataclasses.replace(params, **theirs)
        changed = super().replace(**changes)
        return dataclasses.replace(changed, params=changed._params)

    def render(self, world: World) -> np.ndarray:
        visualizer = require("gymnax.visualize", "gymnax").Visualizer
        viewer = visualizer(self.native, self._params, [world.state])
        viewer.init()
        pixels = figure_pixels(viewer.fig)
        if not hasattr(viewer, "im"):
            raise cannot_draw(self, "gymnax")
        return pixels

    @property
    def _params(self) -> Any:
        """With the limit in force, since some environments show it to the agent."""
        if not hasattr(self.params, self._limit):
            return self.params
        limit = NEVER if self.max_steps is None else self.max_steps
        if jnp.issubdtype(jnp.result_type(getattr(self.params, self._limit)), jnp.floating):
            limit = limit * 1.0  # type: ignore[assignment]
        return dataclasses.replace(self.params, **{self._limit: limit})

    def _spaces(self) -> Any:
        return require("gymnax.environments.spaces", "gymnax")

    def _begin(self, key: Array) -> tuple[Any, Any]:
        obs, state = self.native.reset_env(key, self._params)
        return state, obs

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        env, params = self.native, self._params
        action = to_member(env.action_space(params), self._spaces(), action)
        obs, state, reward, terminated, info = env.step_env(key, state, action, params)
        world = World(state, obs, info, _as_flag(env.is_truncated(state, params)))
        return world, jnp.reshape(reward, ()), _as_flag(terminated)


def _as_flag(value: Any) -> Array:
    return jnp.asarray(value, bool).reshape(())


def _as_steps(limit: Any) -> Any:
    """Some of gymnax's limits are floats."""
    if is_traced(limit):
        return jnp.ceil(limit).astype(jnp.int32)
    return int(np.ceil(limit)) if isinstance(limit, float | np.floating) else limit


def _like(old: Any, new: Any) -> Any:
    """To `jit`, 5 and 5.0 are different signatures."""
    is_number = isinstance(new, int | float | np.number) and not isinstance(new, bool)
    return float(new) if isinstance(old, float) and is_number else new
