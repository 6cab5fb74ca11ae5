"""Stacks of dense layers that run as one kernel on a CPU, forward and backward."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jvec._core.engine.backends import Backend, check_backend, resolve
from jvec._kernel.dense import primitives
from jvec._kernel.dense.stack import ACTIVATIONS as ACTIVATIONS
from jvec._kernel.dense.stack import LayerShape, Stack

__all__ = ["MLP", "Layer", "apply", "declare", "use_backend"]

_backend = contextvars.ContextVar[Backend]("backend", default="auto")


@struct.dataclass
class Layer:
    """A dense layer, `activation(x @ kernel + bias)`. Any `norm` comes before the activation."""

    kernel: Array
    """`[inputs, outputs]`."""
    bias: Array
    """`[outputs]`."""
    activation: str | None = struct.field(default=None, pytree_node=False)
    """"tanh", "relu", "swish" or None."""
    norm: tuple[Array, Array] | None = None
    """The scale and the bias of flax's `LayerNorm`, each `[outputs]`."""


def apply(layers: Sequence[Layer], x: ArrayLike) -> Array:
    """Apply the layers in order to the last axis of `x`. Every JAX transformation works on it."""
    x = jnp.asarray(x)
    if not layers:
        return x
    shapes: list[LayerShape] = []
    weights: list[Array] = []
    for index, layer in enumerate(layers):
        shapes.append(_check(layer, index, shapes[-1].outputs if shapes else _count_features(x)))
        weights += map(jnp.asarray, (layer.kernel, layer.bias, *(layer.norm or ())))
    x = x.astype(jnp.result_type(x, *weights))
    return primitives.apply(Stack(tuple(shapes), resolve(_backend.get()) != "xla"), x, *weights)


@contextlib.contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Set the back end for dense layers traced in this context. "xla" rules out kernels."""
    token = _backend.set(check_backend(backend))
    try:
        yield
    finally:
        _backend.reset(token)


class MLP(nn.Module):
    """Dense layers of these widths. The last has no activation or norm, unless `activate_final`."""

    features: Sequence[int]
    activation: str = "tanh"
    layer_norm: bool = False
    activate_final: bool = False
    kernel_init: Any = nn.initializers.lecun_normal()
    """A flax initialiser, or a sequence with one for each layer."""

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        """Apply the layers to the last axis of `x`."""
        count, given = len(self.features), self.kernel_init
        initialisers = [given] * count if callable(given) else given
        if len(initialisers) != count:
            raise ValueError(f"kernel_init has {len(initialisers)} entries for {count} layers")
        widths, layers = [_count_features(x), *self.features], []
        for index, init in enumerate(initialisers):
            is_hidden = self.activate_final or index < count - 1
            after = (self.activation, self.layer_norm) if is_hidden else (None, False)
            layers.append(declare(f"dense{index}", widths[index], widths[index + 1], init, *after))
        return apply(layers, x)


def declare(
    name: str,
    inputs: int,
    outputs: int,
    kernel_init: Any,
    activation: str | None = None,
    layer_norm: bool = False,
) -> Layer:
    """Declare the weights of a `Dense` called `name`, and of any `LayerNorm`, as a `Layer`.

    Call it inside a compact linen method.
    """
    zeros, ones = nn.initializers.zeros, nn.initializers.ones
    dense = ("kernel", kernel_init, (inputs, outputs)), ("bias", zeros, (outputs,))
    norm = ("scale", ones, (outputs,)), ("bias", zeros, (outputs,))
    kernel, bias = _Weights(dense, name=name)()
    scaling = _Weights(norm, name=f"{name}_norm")() if layer_norm else None
    return Layer(kernel, bias, activation, scaling)


class _Weights(nn.Module):
    entries: tuple[Any, Any]  # the name, initialiser and shape of each

    @nn.compact
    def __call__(self) -> tuple[Array, Array]:
        first, second = (self.param(*entry, jnp.float32) for entry in self.entries)
        return first, second


def _count_features(x: ArrayLike) -> int:
    if not jnp.shape(x):
        raise ValueError("x needs an axis of features, but is a scalar")
    return jnp.shape(x)[-1]


def _check(layer: Layer, index: int, inputs: int) -> LayerShape:
    if not isinstance(layer, Layer):
        raise TypeError(f"layer {index} must be a jvec.dense.Layer, got {layer!r:.200}")
    if layer.activation not in (None, *ACTIVATIONS):
        raise ValueError(
            f"the activation of layer {index} must be one of {', '.join(ACTIVATIONS)} or None, "
            f"got {layer.activation!r:.200}"
        )
    shape = jnp.shape(layer.kernel)
    if len(shape) != 2 or shape[0] != inputs:
        raise ValueError(f"the kernel of layer {index} must be [{inputs}, outputs], got {shape}")
    vectors = [jnp.shape(each) for each in (layer.bias, *(layer.norm or ()))]
    if vectors != [shape[1:]] * (1 if layer.norm is None else 3):
        raise ValueError(
            f"the bias of layer {index}, and both parts of any norm, must have the shape "
            f"{shape[1:]}; got {', '.join(map(str, vectors))}"
        )
    return LayerShape(inputs, shape[1], layer.activation, layer.norm is not None)
