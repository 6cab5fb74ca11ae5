"""Networks, each written for one agent's observation: a torso, perhaps a recurrent cell, a head."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jvec._core.arguments import Shape
from jvec._core.state import select
from jvec.learn._distributions import Categorical, Distribution, Gaussian
from jvec.learn._products import convolve, multiply

ACTIVATIONS = {"relu": nn.relu, "swish": nn.swish, "tanh": nn.tanh}
CELLS = {"gru": nn.GRUCell, "lstm": nn.OptimizedLSTMCell}


def _dense(features: int, gain: float, name: str) -> nn.Dense:
    # Variance gain**2 / inputs. An orthogonal matrix has that too, but only if it does not widen.
    init = nn.initializers.variance_scaling(gain**2, "fan_in", "uniform")
    return nn.Dense(features, kernel_init=init, dot_general=multiply, name=name)


class Torso(nn.Module):
    """Dense layers over all leaves. With `channels`, `[height, width, depth]` ones convolve."""

    hidden: tuple[int, ...]
    channels: tuple[int, ...]
    activation: str
    layer_norm: bool

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        def activate(x: Array, name: str) -> Array:
            x = nn.LayerNorm(name=f"{name}_norm")(x) if self.layer_norm else x
            return ACTIVATIONS[self.activation](x)

        parts = []
        for index, x in enumerate(jax.tree.leaves(obs)):
            for layer, channels in enumerate(self.channels if x.ndim == 3 else ()):
                name = f"conv{index}_{layer}"
                kernel = [min(3, side) for side in x.shape[:2]]
                stride = [2 if side > 16 else 1 for side in x.shape[:2]]
                convolution = nn.Conv(
                    channels, kernel, stride, "VALID", conv_general_dilated=convolve, name=name
                )
                x = activate(convolution(x), name)
            parts.append(x.ravel())
        x = jnp.concatenate(parts)
        for layer, width in enumerate(self.hidden):
            x = activate(_dense(width, 1.0, f"dense{layer}")(x), f"dense{layer}")
        return x


class ActionHead(nn.Module):
    """A distribution for each part of the action."""

    parts: tuple[tuple[int, int | None], ...]
    """Each part's number of components, and of choices; None for a `Box`."""
    gain: float
    initial_log_std: float = 0.0

    @nn.compact
    def __call__(self, features: Array) -> list[Distribution]:
        def head(name: str, size: int, choices: int | None) -> Distribution:
            outputs = _dense(size * (choices or 1), self.gain, name)(features)
            if choices:
                return Categorical(outputs.reshape(size, choices))
            initial = nn.initializers.constant(self.initial_log_std)
            log_std = self.param(f"{name}_log_std", initial, size, jnp.float32)
            return Gaussian(outputs, log_std)

        return [head(f"part{index}", *part) for index, part in enumerate(self.parts)]


class ValueHead(nn.Module):
    @nn.compact
    def __call__(self, features: Array) -> Array:
        return _dense(1, 1.0, "value")(features)[0]


class Tower(NamedTuple):
    """Applies one agent's network to any leading axes, so that the agents share its weights."""

    torso: nn.Module
    cell: nn.RNNCellBase | None
    head: nn.Module
    sees_global_state: bool = False

    def init(self, key: Array, inputs: Any) -> dict[str, Any]:
        """Weights that fit one agent's inputs."""
        keys = jax.random.split(key, 3)
        features, torso = self.torso.init_with_output(keys[0], self._visible(inputs))
        if not isinstance(features, jax.Array) or features.ndim != 1:
            raise ValueError(
                "network must turn one agent's observation, with no batch axis, into one vector; "
                f"it returned {jax.tree.map(jnp.shape, features)}"
            )
        if others := set(torso) - {"params"}:
            raise ValueError(f"network may hold only params, but it also has {sorted(others)}")
        params = {"torso": torso.get("params", {})}
        if self.cell is not None:
            (_, features), cell = self.cell.init_with_output(keys[1], self.memory(()), features)
            params["cell"] = cell["params"]
        return params | {"head": self.head.init(keys[2], features)["params"]}

    def memory(self, agents: Shape) -> Any:
        """The memory with which an episode starts."""
        if self.cell is None:
            return None
        carry = self.cell.initialize_carry(jax.random.key(0), (1,))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, agents + x.shape), carry)

    def step(self, params: Any, inputs: Any, memory: Any, axes: Shape) -> tuple[Any, Any]:
        """The outputs and the next memory, for inputs that start with `axes`."""
        features = _apply(self.torso, params["torso"], axes)(self._visible(inputs))
        if self.cell is not None:
            memory, features = _apply(self.cell, params["cell"], axes)(memory, features)
        return _apply(self.head, params["head"], axes)(features), memory

    def replay(self, params: Any, inputs: Any, memories: Any, is_first: Array) -> Any:
        """The outputs for recorded steps, whose axes are those of `is_first`.

        With a cell, time leads: memory starts as recorded, and afresh on an episode's first step.
        """
        if self.cell is None:
            return self.step(params, inputs, None, is_first.shape)[0]
        cell, fresh = _apply(self.cell, params["cell"], is_first.shape[1:]), self.memory(())

        def remember(memory: Any, row: tuple[Array, Array]) -> tuple[Any, Array]:
            restarted = jax.tree.map(lambda x, like: x + jnp.zeros_like(like), fresh, memory)
            return cell(select(row[0], restarted, memory), row[1])

        features = _apply(self.torso, params["torso"], is_first.shape)(self._visible(inputs))
        start = jax.tree.map(lambda x: x[0], memories)
        _, features = jax.lax.scan(remember, start, (is_first, features))
        return _apply(self.head, params["head"], is_first.shape)(features)

    def _visible(self, inputs: dict[str, Any]) -> Any:
        return inputs if self.sees_global_state else inputs["obs"]


def _apply(module: nn.Module, params: Any, axes: Shape) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        rows = jax.tree.map(lambda x: x.reshape(math.prod(axes), *x.shape[len(axes) :]), arguments)
        results = jax.vmap(lambda row: module.apply({"params": params}, *row))(rows)
        return jax.tree.map(lambda x: x.reshape(axes + x.shape[1:]), results)

    return call
