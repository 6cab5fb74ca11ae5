"""One interface to the networks of linen, NNX and Equinox."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import errors
from jax import Array

from jvec.extend import is_traced
from jvec.learn.networks.layers import Torso
from jvec.typing import Params, PyTree

_PURE = (
    "A network must be a function of its weights alone, since the learners evaluate it more than "
    "once on a sample: use layer normalisation or weight decay instead"
)


class Module(NamedTuple):
    """Both functions are for one agent, with no batch axis."""

    init: Callable[..., Params]
    """`init(key, *inputs)`."""
    apply: Callable[..., Any]
    """`apply(params, *inputs)`."""
    defer: Callable[..., Any] | None = None
    """The same, for a network whose result can be `Deferred`."""


class AsLinen(nn.Module):
    """A `Module` as a part of a linen one."""

    module: Any

    @nn.compact
    def __call__(self, inputs: PyTree) -> Any:
        return self.module.apply(self.param("weights", self.module.init, inputs), inputs)


class Given:
    """An NNX or Equinox network as a static option. Its arrays cannot hash, so it goes by `id`."""

    def __init__(self, network: Any) -> None:
        self.network, self.__name__ = network, type(network).__name__

    def __repr__(self) -> str:
        return f"{self.__name__}(...)"


def as_static(network: Any) -> Any:
    return Given(network) if _is_instance(network) else network


def is_network(option: Any) -> bool:
    return isinstance(option, Given) or (callable(option) and not isinstance(option, type))


def _is_instance(network: Any) -> bool:
    """Whether this is a network that holds its weights, rather than a function that makes one."""
    return callable(network) and not jax.tree_util.all_leaves([network])


def from_linen(module: nn.Module) -> Module:
    def init(key: Array, *inputs: PyTree) -> Params:
        variables = module.init(key, *inputs)
        if others := set(variables) - {"params"}:
            raise ValueError(
                f"network may hold only params, but it also has {sorted(others)}. {_PURE}"
            )
        return variables.get("params", {})

    def apply(params: Params, *inputs: PyTree) -> Any:
        try:
            return module.apply({"params": params}, *inputs)
        except errors.InvalidRngError as error:
            raise ValueError(f"network uses dropout or other noise. {_PURE}") from error

    def defer(params: Params, inputs: PyTree) -> Any:
        return module.apply({"params": params}, inputs, method="defer")

    return Module(init, apply, defer if type(module) is Torso else None)


def from_user(network: Any, inputs: Callable[[], PyTree]) -> Module:
    """A linen module, a `Given` network, or a function `network(key, obs)` that makes one."""
    if isinstance(network, nn.Module):
        return from_linen(network)

    def make(key: Array, obs: PyTree) -> Any:
        given = as_static(network)
        return given.network if isinstance(given, Given) else network(key, obs)

    def learn_structure() -> None:
        found.append(_split(make(jax.random.key(0), inputs()))[1])

    found: list[Any] = []
    jax.eval_shape(learn_structure)  # which makes no weights
    (rebuild,) = found
    return Module(lambda key, obs: _split(make(key, obs))[0], lambda own, obs: rebuild(own)(obs))


def _split(network: Any) -> tuple[dict[str, Array], Callable[[Params], Any]]:
    """The float arrays of a callable pytree by their paths, and a function that puts them back."""
    if not _is_instance(network):
        raise TypeError(
            "network(key, obs) must return an NNX or Equinox module, or another callable pytree; "
            f"got {network!r:.200}"
        )
    _refuse_state(network)
    leaves, structure = jax.tree.flatten_with_path(network)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}
    weights = {name: jnp.asarray(x) for name, x in named.items() if _is_weight(x)}
    fixed = {name: None if name in weights else x for name, x in named.items()}
    if is_traced(fixed):
        raise ValueError(f"network holds a key or an array of integers. {_PURE}")
    return weights, lambda own: jax.tree.unflatten(structure, (fixed | own).values())


def _is_weight(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _refuse_state(network: Any) -> None:
    """A library that was never imported cannot have made the network."""
    has_state = False
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(network, nnx.Module):
        parts = [part for _, part in nnx.iter_graph(network)]
        has_state = any(
            (isinstance(part, nnx.Variable) and not isinstance(part, nnx.Param))
            or (isinstance(part, nnx.Dropout) and not part.deterministic)
            for part in parts
        )
    elif equinox := sys.modules.get("equinox"):
        kinds = equinox.nn.Dropout, equinox.nn.StateIndex
        parts = jax.tree.leaves(network, is_leaf=lambda part: isinstance(part, kinds))
        active = (part for part in parts if not getattr(part, "inference", False))
        has_state = any(isinstance(part, kinds) and getattr(part, "p", 1) for part in active)
    if has_state:
        raise ValueError(f"network uses dropout, batch normalisation or other state. {_PURE}")
