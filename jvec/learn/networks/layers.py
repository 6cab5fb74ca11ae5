"""The built-in torso and heads, each written for one agent's observation."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jvec.extend import as_count, as_shape
from jvec.learn.networks.distributions import Categorical, Gaussian, Joint, SquashedGaussian
from jvec.learn.networks.products import convolve, multiply
from jvec.typing import Obs, Shape

ACTIVATIONS = {"relu": nn.relu, "swish": nn.swish, "tanh": nn.tanh}
CELLS = {"gru": nn.GRUCell, "lstm": nn.OptimizedLSTMCell}

MAX_WIDTH = 2**24  # of a layer

_MAX_LAYERS = 256  # each is compiled on its own
_LOG_STD_RANGE = -10, 2


def as_layers(name: str, widths: Any) -> Shape:
    """A width for each layer."""
    widths = as_shape(name, widths, maximum=MAX_WIDTH)
    as_count(f"the number of layers in {name}", len(widths), 0, _MAX_LAYERS)
    return widths


def count_activations(obs: Obs, hidden: Shape, channels: Shape) -> int:
    """The numbers that the layers of a `Torso` give for one observation."""
    count = sum(hidden)
    for sides in (x.shape[:2] for x in jax.tree.leaves(obs) if x.ndim == 3):
        for depth in channels:
            sides = [(n - k) // step + 1 for n, k, step in zip(sides, *_window(sides), strict=True)]
            count += math.prod(sides) * depth
    return count


def _window(sides: Shape) -> tuple[list[int], list[int]]:
    """The size and the stride of a convolution over an image with these sides."""
    return [min(3, side) for side in sides], [2 if side > 16 else 1 for side in sides]


def _dense(features: int, gain: float, name: str) -> nn.Dense:
    # Variance gain**2 / inputs. An orthogonal matrix has that too, but only if it does not widen.
    init = nn.initializers.variance_scaling(gain**2, "fan_in", "uniform")
    return nn.Dense(features, kernel_init=init, dot_general=multiply, name=name)


class Torso(nn.Module):
    """Dense layers over all leaves. With `channels`, `[height, width, depth]` ones convolve."""

    hidden: tuple[int, ...]
    channels: tuple[int, ...] = ()
    activation: str = "tanh"
    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: Obs) -> Array:
        def activate(x: Array, name: str) -> Array:
            x = nn.LayerNorm(name=f"{name}_norm")(x) if self.layer_norm else x
            return ACTIVATIONS[self.activation](x)

        parts = []
        for index, x in enumerate(jax.tree.leaves(obs)):
            for layer, channels in enumerate(self.channels if x.ndim == 3 else ()):
                name = f"conv{index}_{layer}"
                kernel, stride = _window(x.shape[:2])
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
    """`Group.action_parts`."""
    gain: float = 0.01
    """The deviation of its outputs at first. A small one makes the policy nearly uniform."""
    initial_log_std: float = 0.0

    @nn.compact
    def __call__(self, features: Array) -> Joint:
        def head(name: str, size: int, choices: int | None) -> Categorical | Gaussian:
            outputs = _dense(size * (choices or 1), self.gain, name)(features)
            if choices:
                return Categorical(outputs.reshape(size, choices))
            initial = nn.initializers.constant(self.initial_log_std)
            log_std = self.param(f"{name}_log_std", initial, size, jnp.float32)
            return Gaussian(outputs, log_std)

        return Joint([head(f"part{index}", *part) for index, part in enumerate(self.parts)])


class ValueHead(nn.Module):
    """A scalar, from features."""

    @nn.compact
    def __call__(self, features: Array) -> Array:
        return _dense(1, 1.0, "value")(features)[0]


class BoundedHead(nn.Module):
    """For each `Box` of the action: a point in it, or a distribution with a learned deviation."""

    sizes: tuple[int, ...]
    is_random: bool

    @nn.compact
    def __call__(self, features: Array) -> Joint:
        def head(name: str, size: int) -> SquashedGaussian:
            mean = _dense(size, 0.1, name)(features)
            if not self.is_random:
                return SquashedGaussian(mean, jnp.full_like(mean, -jnp.inf))
            log_std = _dense(size, 0.1, f"{name}_log_std")(features)
            return SquashedGaussian(mean, log_std.clip(*_LOG_STD_RANGE))

        return Joint([head(f"part{index}", size) for index, size in enumerate(self.sizes)])


class ActionValueHead(nn.Module):
    """Q, from the features of an observation and the parts of an action."""

    torso: Torso

    @nn.compact
    def __call__(self, features: Array, choices: list[Array]) -> Array:
        return _dense(1, 1.0, "value")(self.torso([features, *choices]))[0]
