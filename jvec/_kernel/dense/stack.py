"""A stack of dense layers in plain JAX, which is what its kernels must equal."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "swish": jax.nn.swish,
    "tanh": jnp.tanh,
}
EPSILON = 1e-6  # added to the variance, as in flax's LayerNorm


class LayerShape(NamedTuple):
    inputs: int
    outputs: int
    activation: str | None
    is_normalised: bool

    @property
    def keeps_sums(self) -> bool:
        """Whether its derivative needs `x @ kernel + bias`, which its output does not give."""
        return self.is_normalised or self.activation == "swish"

    @property
    def weight_shapes(self) -> list[tuple[int, int]]:
        """As matrices: the kernel, the bias, and any scale and offset."""
        return [(self.inputs, self.outputs)] + [(1, self.outputs)] * (1 + 2 * self.is_normalised)


@dataclasses.dataclass(frozen=True)
class Stack:
    """Its arrays are `x`, which is `[*members, *rows, inputs]`, and a flat list of weights.

    Each member has weights of its own, `[*members, ...]`, as the runs of a sweep do.
    """

    layers: tuple[LayerShape, ...]
    may_be_kernel: bool = True
    multiply: Callable[[Array, Array], Array] = dataclasses.field(default=jnp.matmul, repr=False)

    @property
    def weight_shapes(self) -> list[tuple[int, int]]:
        return [shape for layer in self.layers for shape in layer.weight_shapes]

    @property
    def num_weights(self) -> int:
        """The numbers in one member's weights."""
        return sum(rows * columns for rows, columns in self.weight_shapes)

    @property
    def kept_widths(self) -> list[int]:
        """Of what the backward pass reads: each layer's sums if it keeps them, and its output."""
        return [x.outputs for x in self.layers for _ in range(1 + x.keeps_sums)]

    def weights_by_layer(self, weights: Sequence[T]) -> list[list[T]]:
        return _split(weights, [len(layer.weight_shapes) for layer in self.layers])

    def kept_by_layer(self, kept: Sequence[T]) -> list[list[T]]:
        return _split(kept, [1 + layer.keeps_sums for layer in self.layers])

    def apply(self, x: Array, *weights: Array) -> Array:
        return self.keep(x, *weights)[-1]

    def keep(self, x: Array, *weights: Array) -> list[Array]:
        """An array for each of `kept_widths`. The last is the stack's output."""
        if weights[0].ndim > 2:
            return jax.vmap(self.keep)(x, *weights)
        kept = []
        for layer, own in zip(self.layers, self.weights_by_layer(weights), strict=True):
            kernel, bias, *norm = own
            x = self.multiply(x, kernel) + jnp.broadcast_to(bias, (*x.shape[:-1], layer.outputs))
            kept += [x] * layer.keeps_sums
            x = _normalise(x, *norm) if norm else x
            kept.append(x := ACTIVATIONS[layer.activation](x) if layer.activation else x)
        return kept


def _normalise(x: Array, scale: Array, offset: Array) -> Array:
    scale, offset = (jnp.broadcast_to(each, x.shape) for each in (scale, offset))
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum(jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean), 0)
    return (x - mean) * (jax.lax.rsqrt(variance + EPSILON) * scale) + offset


def _split(items: Sequence[T], counts: list[int]) -> list[list[T]]:
    remaining = iter(items)
    return [list(itertools.islice(remaining, count)) for count in counts]
