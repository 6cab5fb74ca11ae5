"""A Jumanji environment as a jvec environment."""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Box, Discrete, Env, parameter
from jvec.extend import prepare, require, widest_box
from jvec.interop._adapted import AdaptedWithClock, World, make_native, without_limit
from jvec.interop._native_spaces import from_counts
from jvec.interop._pictures import as_pixels, figure_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, PyTree, Shape


def native_ids() -> list[str]:
    return list(require("jumanji", "jumanji").registered_environments())


def from_jumanji(env: Any, **options: Any) -> Env:
    """Adapt a Jumanji environment, or the one that `jumanji.make(env, **options)` gives.

    Wrappers that batch or reset are left out. `max_steps` is the environment's `time_limit`.
    """
    jumanji, wrappers = require("jumanji", "jumanji"), require("jumanji.wrappers", "jumanji")
    env = make_native(env, options, "Jumanji", native_ids(), jumanji.make)
    if not isinstance(env, jumanji.Environment):
        raise TypeError(f"env must be a Jumanji environment or its id, got {env!r:.200}")

    def skip(layer: Any) -> Any:
        is_needless = isinstance(layer, wrappers.AutoResetWrapper | wrappers.VmapWrapper)
        return layer._env if is_needless else layer

    env = copy_layers(env, "_env", skip)
    if not isinstance(env.action_spec, jumanji.specs.Array):
        raise TypeError(f"the action must be one array, got the spec {env.action_spec!r:.200}")
    snapshot, limit = Snapshot(env), getattr(env, "time_limit", None)
    first = jax.eval_shape(lambda: env.reset(jax.random.PRNGKey(0))[1])
    mask = getattr(first.observation, "action_mask", None)
    mask_shape = None if mask is None else mask.shape
    return prepare(FromJumanji(snapshot, limit, first.reward.shape, mask_shape, max_steps=limit))


class FromJumanji(AdaptedWithClock):
    """One of Jumanji's environments."""

    agents: Shape = parameter((), static=True)
    """The shape of the reward."""
    mask_shape: Shape | None = parameter(None, static=True)
    """Of the observation's `action_mask`."""

    @property
    def action_space(self) -> Any:
        specs, spec = require("jumanji.specs", "jumanji"), self.native.action_spec
        if counts := self._joint_counts:
            return Discrete(math.prod(counts))
        if isinstance(spec, specs.DiscreteArray | specs.MultiDiscreteArray):
            return from_counts(spec.num_values)
        mask = self.mask_shape
        if mask and mask[:-1] == spec.shape and jnp.issubdtype(spec.dtype, jnp.integer):
            return Discrete(mask[-1], spec.shape)  # choices, declared as mere integers
        if isinstance(spec, specs.BoundedArray):
            return Box(np.asarray(spec.minimum), np.asarray(spec.maximum), spec.shape, spec.dtype)
        return widest_box(spec)

    def observe(self, world: World) -> Obs:
        """Jumanji's observation, with a copy for each agent of the parts that all of them see."""

        def for_each_agent(path: Any, x: Array) -> Array:
            is_board = jax.tree_util.keystr(path) == ".grid"  # it may have as many rows as agents
            is_shared = is_board or x.shape[: len(self.agents)] != self.agents
            return jnp.broadcast_to(x, self.agents + x.shape) if is_shared else x

        return jax.tree.map_with_path(for_each_agent, world.obs)

    def action_mask(self, world: World) -> PyTree:
        space = self.action_space
        if self.mask_shape is None or not isinstance(space, Discrete):
            return None
        mask = world.obs.action_mask.astype(bool)
        mask = mask.ravel() if self._joint_counts else mask
        return mask if mask.shape == (*space.shape, space.n) else None

    def render(self, world: World) -> np.ndarray:
        from matplotlib import pyplot  # slow to import

        with warnings.catch_warnings():  # by default, its viewers show a window and return nothing
            warnings.filterwarnings("ignore", ".* is non-interactive")
            picture = self.native.render(world.state)
        return figure_pixels(pyplot.gcf(), close=False) if picture is None else as_pixels(picture)

    @property
    def _joint_counts(self) -> Shape | None:
        """The counts of choices whose mask covers their combinations, such as a row and a column.

        They become one choice, because masking each by itself would let illegal pairs through.
        """
        counts = np.asarray(getattr(self.native.action_spec, "num_values", 0))
        is_joint = counts.ndim == 1 and not self.agents and tuple(counts) == self.mask_shape
        return self.mask_shape if is_joint else None

    def _begin(self, key: Array) -> tuple[Any, Any]:
        state, first = self.native.reset(jax.random.key_data(key))  # it works with legacy keys
        return state, first.observation

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        env, spec = self.native, self.native.action_spec
        if counts := self._joint_counts:
            action = jnp.unravel_index(action, counts)
        action = jnp.asarray(action).astype(spec.dtype).reshape(spec.shape)

        spare = jax.tree.map(lambda leaf: leaf, state)  # a step may change its state in place
        state, result = env.step(state, action)
        timeless = result
        if self.native_limit is not None:
            timeless = without_limit(env, "_env", "time_limit").step(spare, action)[1]
        terminated = timeless.discount == 0
        world = World(state, result.observation, result.extras, result.last())
        return world, result.reward, terminated if self.agents else terminated.all()
