"""What the environments that come from other libraries share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jvec import Env, parameter
from jvec.extend import as_arrays, is_traced, neutral, suggest
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, PyTree

NEVER = 2**30  # steps: a time limit out of reach, with room for a library to add to it


class World(NamedTuple):
    """The library's own state, and what the library returned with it.

    The observation is kept because it need not be a function of the state: it may be noisy.
    """

    state: Any
    obs: Obs
    info: PyTree
    is_over: Any  # the library would start a new episode now


class Adapted(Env):
    """Subclasses define `_begin` and `_advance`, which never reset by themselves."""

    snapshot: Snapshot = parameter(static=True)

    @property
    def native(self) -> Any:
        """The library's own environment."""
        return self.snapshot.env

    def reset(self, key: Array) -> World:
        return _reset(self, key)

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Any, Any]:
        return _step(self, key, world.state, action)

    def observe(self, world: World) -> Obs:
        return world.obs

    def info(self, world: World) -> PyTree:
        return world.info

    def truncated(self, world: World) -> ArrayLike:
        return world.is_over  # the core lets a termination on the same step prevail

    def _begin(self, key: Array) -> tuple[Any, Any]:
        """`state, obs`."""
        raise NotImplementedError

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        """`world, reward, terminated`, where running out of time is not `terminated`."""
        raise NotImplementedError


class AdaptedWithClock(Adapted):
    """For a library that reports the end of its time as a termination.

    The limit cannot just be lifted, as observations and rewards may depend on it. So a step is also
    taken in a copy without the limit, for its end flags alone: the compiler drops the rest.
    """

    native_limit: int | None = parameter(None, static=True)
    """The length of the library's longest episode, if it is known."""

    def replace(self, **changes: Any) -> Any:
        wanted, limit = changes.get("max_steps", 0), self.native_limit
        if (
            limit is not None
            and not is_traced(wanted)
            and (wanted is None or np.any(wanted > limit))
        ):
            raise ValueError(
                f"max_steps={wanted} would have no effect, as {self.snapshot} stops by itself "
                f"after {limit} steps. Give the longer limit to its own constructor."
            )
        return super().replace(**changes)


def without_limit(env: Any, link: str, attribute: str) -> Any:
    """A copy whose time limit, `attribute`, is beyond the end of any episode of `env`."""

    def lift(layer: Any) -> Any:
        if (limit := vars(layer).get(attribute)) is not None:
            setattr(layer, attribute, 2 * limit + 1)  # not NEVER, as it may size an array
        return layer

    return copy_layers(env, link, lift)


# The core traces reset and step several times over. Under jit, a simulator is traced only once.


@jax.jit
def _step(env: Adapted, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
    return as_arrays(env._advance(key, state, action))


@jax.jit
def _reset(env: Adapted, key: Array) -> World:
    """The start, in the dtypes of a step: the libraries often start a float at the integer 0."""
    start = as_arrays(env._begin(key))
    action = jax.tree.map(neutral, env.action_space)
    like = _step.eval_shape(env, key, start[0], action)[0]
    if jax.tree.structure(start) != jax.tree.structure(like[:2]):  # type: ignore[operator]
        raise TypeError(
            f"{env.snapshot}: reset and step must give states and observations of one structure, "
            f"got {jax.tree.structure(start)} and {jax.tree.structure(like[:2])}"
        )
    start = jax.tree.map(
        lambda x, y: x if x.dtype == y.dtype else x.astype(y.dtype), start, like[:2]
    )
    return World(*start, *jax.tree.map(jnp.zeros_like, like[2:]))


def make_native(
    env: Any, options: Mapping[str, Any], library: str, ids: Iterable[str], make: Callable[..., Any]
) -> Any:
    """The library's environment, from itself or from its id and `options`."""
    if not isinstance(env, str):
        if options:
            raise TypeError(
                f"options such as {next(iter(options))!r} go to {library}'s constructor, so they "
                "need an id. For max_steps, call replace on the adapted environment."
            )
        return env
    if env not in ids:
        raise ValueError(f"{library} has no environment {env!r}. {suggest(env, sorted(ids))}")
    try:
        return make(env, **options)
    except TypeError as error:
        error.add_note(
            f"Options go to {library}'s constructor. To set a parameter such as max_steps, call "
            "replace on the adapted environment."
        )
        raise


def check_has_raw_step(env: Any, base: type, library: str) -> None:
    """Refuse a wrapper whose `step_env` is that of the environment inside, which would skip it."""
    if isinstance(env, type) or not hasattr(env, "step_env"):
        raise TypeError(f"env must be a {library} environment or its id, got {env!r:.200}")
    missing = vars(base)["step_env"]
    if inspect.getattr_static(env, "step_env", missing) is missing:
        raise TypeError(
            f"{type(env).__name__} defines no step_env, so it cannot be stepped without "
            f"{library}'s auto-reset. Adapt the bare environment, then use jvec.wrappers."
        )
