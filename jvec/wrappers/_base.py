"""What all wrappers share."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jvec import Env
from jvec.extend import agents_of, as_arrays, call_step
from jvec.typing import Action, Obs, PyTree, Reward, World


class Wrapper(Env):
    """The base class of wrappers. It forwards every method to `env`; override what should differ.

    A wrapper whose world holds more than the inner world overrides `reset`, `step` and `inner`.
    """

    env: Env

    @property  # type: ignore[misc]
    def max_steps(self) -> int | None:  # type: ignore[override]
        """The inner environment's `max_steps`."""
        return self.env.max_steps

    @property
    def unwrapped(self) -> Env:
        """The innermost environment, without any wrappers."""
        return self.env.unwrapped if isinstance(self.env, Wrapper) else self.env

    @property
    def action_space(self) -> Any:
        return self.env.action_space

    @property
    def observation_space(self) -> Any:
        """The inner space, unless `observe` is overridden: it is then inferred."""
        if type(self).observe is Wrapper.observe:
            return self.env.observation_space
        return super().observation_space

    def inner(self, world: World) -> tuple[Env, Any]:
        """The wrapped environment and its world."""
        return self.env, world

    def reset(self, key: Array) -> World:
        return as_arrays(self.env.reset(key))

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        """Step the inner environment. Rewards come back as float arrays, with flags to match."""
        env, inner_world = self.inner(world)
        return call_step(env, key, inner_world, action)

    def observe(self, world: World) -> Obs:
        return as_arrays(self._ask("observe", world))

    def info(self, world: World) -> PyTree:
        return self._ask("info", world)

    def action_mask(self, world: World) -> PyTree:
        return self._ask("action_mask", world)

    def acting(self, world: World) -> PyTree:
        return self._ask("acting", world) if self.env._has_acting_hook() else None

    def global_state(self, world: World) -> PyTree:
        return self._ask("global_state", world)

    def truncated(self, world: World) -> ArrayLike:
        return self._ask("truncated", world)

    def time_limit(self, world: World) -> ArrayLike | None:
        has_own = not isinstance(getattr(type(self), "max_steps", None), property)
        return self.max_steps if has_own else self._ask("time_limit", world)

    def render(self, world: World) -> Any:
        return self._ask("render", world)

    def replace(self, **changes: Any) -> Any:
        """A copy with other parameters. Those that are not the wrapper's go to `env`."""
        own = {f.name: changes.pop(f.name) for f in dataclasses.fields(self) if f.name in changes}
        if not changes:
            return super().replace(**own)
        changed = super().replace(**own | {"env": own.get("env", self.env).replace(**changes)})
        for name in sorted(changes.keys() & changed._redrawn_names()):
            raise changed._redrawn_error(name)
        return changed

    def _draw_fields(self, key: Array) -> dict[str, Any]:
        """The inner fields that this wrapper sets for an episode, or their tables."""
        return {}

    def _redrawn_names(self) -> set[str]:
        return set(jax.eval_shape(lambda: self._draw_fields(jax.random.key(0))))

    def _redrawn_error(self, name: str) -> TypeError:
        return TypeError(
            f"{type(self).__name__} redraws {name} for every episode, so it cannot be set"
        )

    def _refuse_overridden(self, options: dict[str, Any], factory: Callable[..., Any]) -> None:
        """Refuse an option of the `factory` that made this, if it only sets a redrawn field.

        A factory may centre its draws on such an option, so it is tried with another value.
        """
        for depth, layer in enumerate(_wrappers_in(self)):
            for name in sorted(options.keys() & layer._redrawn_names()):
                value = options[name]
                try:
                    nudged = value + 1 if isinstance(value, int) else 1.01 * np.array(value) + 0.01
                    other = _wrappers_in(factory(**options | {name: nudged}))[depth]
                except (IndexError, TypeError, ValueError):
                    continue  # so the factory does more with it than pass it on
                keys = jax.random.split(jax.random.key(0), 64)
                draws = (jax.vmap(x._draw_fields)(keys) for x in (layer, other))
                if _are_equal(*draws) and not _are_equal(layer.env, other.env):
                    raise layer._redrawn_error(name)

    def _has_acting_hook(self) -> bool:
        return type(self).acting is not Wrapper.acting or self.env._has_acting_hook()

    def _among(self, alive: PyTree) -> Env:
        inner = self.env._among(alive)
        return self if inner is self.env else Env.replace(self, env=inner)

    def _ask(self, method: str, world: World) -> Any:
        env, inner_world = self.inner(world)
        return getattr(env, method)(inner_world)


def _wrappers_in(env: Env) -> list[Wrapper]:
    return [env, *_wrappers_in(env.env)] if isinstance(env, Wrapper) else []


def _are_equal(a: PyTree, b: PyTree) -> bool:
    return all(map(np.array_equal, jax.tree.leaves(a), jax.tree.leaves(b)))


def map_groups(function: Callable[..., Any], env: Env, *trees: Any) -> Any:
    """Call `function(agent_shape, *parts)` on each group of agents' part of `trees`."""
    return jax.tree.map(
        lambda reward, *parts: function(reward.shape, *parts), agents_of(env), *trees
    )
