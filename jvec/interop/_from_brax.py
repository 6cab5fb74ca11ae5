"""A Brax environment, on any of its backends, as a jvec environment."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Box, Env
from jvec.extend import prepare, require
from jvec.interop._adapted import NEVER, Adapted, World, make_native
from jvec.interop._pictures import as_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, PyTree

_DEFAULT_LIMIT = 1000  # steps, as in brax.envs.create


def native_ids() -> list[str]:
    return list(require("brax.envs", "brax")._envs)  # Brax has no public list


def from_brax(env: Any, **options: Any) -> Env:
    """Adapt a Brax environment, or the one that `brax.envs.create(env, **options)` gives.

    Wrappers that batch or reset are left out. `max_steps` is that of the `EpisodeWrapper`, or
    1,000 for an environment object that has none.
    """
    envs = require("brax.envs", "brax")
    if "batch_size" in options:
        raise TypeError("jvec does the batching: give batch_size to jvec.reset as its batch_shape")
    native = make_native(env, options, "Brax", native_ids(), envs.create)
    if not isinstance(native, envs.Env):
        raise TypeError(f"env must be a Brax environment or its id, got {native!r:.200}")
    native, limit = without_resets(native)
    if limit is None and not isinstance(env, str):
        limit = _DEFAULT_LIMIT
    return prepare(FromBrax(Snapshot(native), max_steps=limit))


def without_resets(env: Any) -> tuple[Any, int | None]:
    """A copy for one world that never resets or runs out of time, and the limit that it had."""
    training = require("brax.envs.wrappers.training", "brax")
    limits: list[int] = []

    def edit(layer: Any) -> Any:
        if isinstance(layer, training.DomainRandomizationVmapWrapper):
            raise TypeError(
                "DomainRandomizationVmapWrapper holds a whole batch of systems, and jvec needs one "
                "world. Adapt the environment inside it."
            )
        if isinstance(layer, training.AutoResetWrapper | training.VmapWrapper):
            return layer.env
        if isinstance(layer, training.EpisodeWrapper):  # it stays, as it also repeats actions
            limits.append(layer.episode_length)
            limits[:] = [math.ceil(limit / layer.action_repeat) for limit in limits]
            layer.episode_length = NEVER
        return layer

    return copy_layers(env, "env", edit), min(limits, default=None)


class FromBrax(Adapted):
    """One of Brax's environments."""

    @property
    def action_space(self) -> Box:
        return Box(-1, 1, (self.native.action_size,), float)

    def observe(self, world: World) -> Obs:
        return world.state.obs

    def info(self, world: World) -> PyTree:
        return world.state.metrics

    def render(self, world: World) -> Any:
        """By MuJoCo's renderer, which needs OpenGL."""
        return as_pixels(self.native.render([world.state.pipeline_state])[0])

    def _begin(self, key: Array) -> tuple[Any, Any]:
        return self.native.reset(jax.random.key_data(key)), None  # Brax works with legacy keys

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        state = self.native.step(state, action)
        done = jnp.asarray(state.done, bool)
        truncated = jnp.asarray(state.info.get("truncation", False), bool)
        return World(state, None, None, done), state.reward, done & ~truncated
