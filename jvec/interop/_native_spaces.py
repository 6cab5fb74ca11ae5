"""The action spaces of gymnax, JaxMARL and Jumanji as jvec's."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jvec import Box, Discrete
from jvec.typing import Action, Shape


def from_space(space: Any, library: Any, agents: Shape = ()) -> Any:
    """A space of `library`, which is gymnax's or JaxMARL's module of them, for each of `agents`."""
    if isinstance(space, library.Discrete):
        return Discrete(int(space.n), agents)
    if isinstance(space, library.Box):
        return Box(space.low, space.high, (*agents, *map(int, space.shape)), space.dtype)
    if isinstance(space, library.Dict):
        return {name: from_space(part, library, agents) for name, part in space.spaces.items()}
    if isinstance(space, library.Tuple):
        return tuple(from_space(part, library, agents) for part in space.spaces)
    if hasattr(library, "MultiDiscrete") and isinstance(space, library.MultiDiscrete):
        return from_counts(space.num_categories, agents)
    raise TypeError(f"jvec has no counterpart of the space {space!r:.200}")


def to_member(space: Any, library: Any, action: Action) -> Any:
    """One agent's action in `from_space(space)`, as the library takes it."""
    if isinstance(space, library.Dict):
        return {name: to_member(part, library, action[name]) for name, part in space.spaces.items()}
    if isinstance(space, library.Tuple):
        return tuple(to_member(s, library, a) for s, a in zip(space.spaces, action, strict=True))
    return jnp.asarray(action).reshape(space.shape)


def from_counts(counts: Any, agents: Shape = ()) -> Any:
    """Several choices. A `Discrete` has one `n`, so unequal counts give a flat tuple of them."""
    counts = np.asarray(counts)
    if np.unique(counts).size == 1:
        return Discrete(int(counts.flat[0]), agents + counts.shape)
    return tuple(Discrete(int(count), agents) for count in counts.flat)
