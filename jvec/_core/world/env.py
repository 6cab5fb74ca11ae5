"""The base class of environments."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jvec._core.support.node import Node
from jvec._core.world.spaces import widest_box
from jvec.typing import Action, Obs, PyTree, Reward, World


class Env(Node):
    """An environment, written for one world. jvec handles time, keys, resets, batching and devices.

    Fields are parameters. They are traced, so they can be vmapped, differentiated and changed
    without a recompile; declare those that set a shape with `jvec.parameter(..., static=True)`.
    Make derived quantities properties, never fields.
    """

    max_steps: int | None = struct.field(default=None, kw_only=True)
    """Steps after which an episode is truncated. None means no limit."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if "observe" in vars(cls) and "fully_observed" not in vars(cls):
            cls.fully_observed = False  # type: ignore[assignment, method-assign]
        super().__init_subclass__(**kwargs)

    @property
    def action_space(self) -> Any:
        """A `Discrete`, a `Box` or a pytree of them."""
        raise NotImplementedError(f"{type(self).__name__} must define the action_space property")

    @property
    def observation_space(self) -> Any:
        """The space of observations. By default, unbounded boxes like what `observe` returns."""
        obs = jax.eval_shape(lambda: self.observe(as_arrays(self.reset(jax.random.key(0)))))
        return jax.tree.map(widest_box, obs)

    @property
    def fully_observed(self) -> bool:
        """Whether no part of the world is hidden from any agent, so that a search may read it.

        Write `fully_observed = True` in the class. A subclass that overrides `observe` must say so
        again.
        """
        return False

    def reset(self, key: Array) -> World:
        """Draw a starting world: any pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define reset(key)")

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Reward, PyTree]:
        """Take one step, and return `world, reward, terminated`.

        One `terminated` flag may stand for all agents.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(key, world, action)")

    def observe(self, world: World) -> Obs:
        """What the agents see: any pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define observe(world)")

    # Optional hooks.

    def info(self, world: World) -> PyTree:
        """Diagnostics of the world after a step, before any reset. They become `Step.info`."""
        return None

    def action_mask(self, world: World) -> PyTree:
        """Which actions are legal: booleans `[*space.shape, n]` for each `Discrete`, or None."""
        return None

    def acting(self, world: World) -> PyTree:
        """Whose turn it is: booleans shaped like the reward, or None if all act on every step.

        The others' actions are ignored. With turns, a move that `action_mask` forbids is invalid.
        """
        return None

    def global_state(self, world: World) -> PyTree:
        """What a centralised critic sees. By default, every observation in one vector."""
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(self.observe(world))])

    def truncated(self, world: World) -> ArrayLike:
        """Whether to cut the episode off for a reason other than time."""
        return False

    def time_limit(self, world: World) -> ArrayLike | None:
        """This episode's limit in steps. Override it where the limit depends on the world."""
        return self.max_steps

    def render(self, world: World) -> Any:
        """A picture of one world: uint8 `[height, width, 3]`. It runs on the host, never traced."""
        raise NotImplementedError(f"{type(self).__name__} does not define render(world)")

    def _has_acting_hook(self) -> bool:
        """Known without tracing, which most environments are thus spared."""
        return type(self).acting is not Env.acting

    def _as_it_reads_now(self) -> "Env":
        """A wrapper that takes a function makes traced fields of the values that it reads."""
        return self

    def _among(self, alive: PyTree) -> "Env":
        """This environment for a step in which the `alive` agents act.

        Only a wrapper that makes actions of its own needs to know, and so returns another.
        """
        return self

    def replace(self, **changes: Any) -> Any:
        """A copy with other parameters."""
        return super().replace(**changes)


def as_arrays(tree: PyTree) -> Any:
    """Convert the leaves to strongly typed arrays, as a change of weak type would recompile."""
    return jax.tree.map(_as_array, tree)


def _as_array(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    return array.astype(array.dtype) if getattr(array, "weak_type", False) else array


def name_of(env: Env) -> str:
    """The class name, with those of any environments inside: `FrameStack(CartPole)`."""
    values = (getattr(env, field.name) for field in dataclasses.fields(env))
    inner = ", ".join(name_of(value) for value in values if isinstance(value, Env))
    return f"{type(env).__name__}({inner})" if inner else type(env).__name__
