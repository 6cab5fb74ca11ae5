"""The built-in torso and heads, each written for one agent's observation."""

import itertools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import dense
from jvec.extend import as_count, as_shape
from jvec.learn.networks.distributions import Categorical, Gaussian, Joint, SquashedGaussian
from jvec.typing import Obs, Shape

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


def _layer(name: str, inputs: int, outputs: int, gain: float, *after: Any) -> dense.Layer:
    # Variance gain**2 / inputs. An orthogonal matrix has that too, but only if it does not widen.
    init = nn.initializers.variance_scaling(gain**2, "fan_in", "uniform")
    return dense.declare(name, inputs, outputs, init, *after)


class Deferred(NamedTuple):
    """Features that are not computed yet, so that a head's layer can join their kernel."""

    inputs: Array
    layers: tuple[dense.Layer, ...] = ()

    @property
    def width(self) -> int:
        return len(self.layers[-1].bias) if self.layers else self.inputs.shape[-1]

    def compute(self, *more: dense.Layer) -> Array:
        return dense.apply(self.layers + more, self.inputs)


class Torso(nn.Module):
    """A feature network: dense layers over all the leaves of one observation, flattened.

    With `channels`, leaves of shape `[height, width, depth]` first go through convolutions.
    """

    hidden: tuple[int, ...]
    channels: tuple[int, ...] = ()
    activation: str = "tanh"
    layer_norm: bool = False

    def __call__(self, obs: Obs) -> Array:
        """Return the feature vector of one observation."""
        return self.defer(obs).compute()

    @nn.compact
    def defer(self, obs: Obs) -> Deferred:
        """Return the features with the dense layers not yet run, so a head can fuse with them."""
        parts = []
        for index, x in enumerate(jax.tree.leaves(obs)):
            for layer, channels in enumerate(self.channels if x.ndim == 3 else ()):
                name = f"conv{index}_{layer}"
                kernel, stride = _window(x.shape[:2])
                x = nn.Conv(
                    channels, kernel, stride, "VALID", conv_general_dilated=_convolve, name=name
                )(x)
                x = nn.LayerNorm(name=f"{name}_norm")(x) if self.layer_norm else x
                x = dense.ACTIVATIONS[self.activation](x)
            parts.append(x.ravel())
        inputs, after = jnp.concatenate(parts), (self.activation, self.layer_norm)
        shapes = enumerate(itertools.pairwise((len(inputs), *self.hidden)))
        return Deferred(inputs, tuple(_layer(f"dense{i}", *x, 1.0, *after) for i, x in shapes))


class Head(nn.Module):
    """It takes features, which may be `Deferred`."""

    def project(self, features: Array | Deferred, sizes: dict[str, int], gain: float) -> Any:
        """Apply a dense layer for each name in `sizes`, fused into one, and list their outputs."""
        features = features if isinstance(features, Deferred) else Deferred(features)
        layers = [_layer(name, features.width, size, gain) for name, size in sizes.items()]
        outputs = features.compute(jax.tree.map(lambda *x: jnp.concatenate(x, -1), *layers))
        return jnp.split(outputs, list(itertools.accumulate(sizes.values()))[:-1], -1)


class ActionHead(Head):
    """A policy head, which gives a distribution for each part of the action."""

    parts: tuple[tuple[int, int | None], ...]
    """The parts of the action, as in `Group.action_parts`."""
    gain: float = 0.01
    """The scale of the initial weights. A small one makes the policy nearly uniform at first."""
    initial_log_std: float = 0.0

    @nn.compact
    def __call__(self, features: Array | Deferred) -> Joint:
        """Return the distribution over actions for these features."""

        def part(name: str, outputs: Array, shape: Any) -> Categorical | Gaussian:
            if shape[1]:
                return Categorical(outputs.reshape(shape))
            initial = nn.initializers.constant(self.initial_log_std)
            return Gaussian(outputs, self.param(f"{name}_log_std", initial, shape[0], jnp.float32))

        sizes = {f"part{i}": size * (n or 1) for i, (size, n) in enumerate(self.parts)}
        return Joint([*map(part, sizes, self.project(features, sizes, self.gain), self.parts)])


class ValueHead(Head):
    """A value head: a dense layer from features to a scalar."""

    @nn.compact
    def __call__(self, features: Array | Deferred) -> Array:
        """Return the value for these features."""
        return self.project(features, {"value": 1}, 1.0)[0][0]


class BoundedHead(Head):
    """For each `Box` of the action: a point in it, or a distribution with a learned deviation."""

    sizes: tuple[int, ...]
    is_random: bool

    @nn.compact
    def __call__(self, features: Array | Deferred) -> Joint:
        kinds, count = ("", "_log_std")[: 1 + self.is_random], len(self.sizes)
        sizes = {f"part{i}{kind}": size for kind in kinds for i, size in enumerate(self.sizes)}
        outputs = self.project(features, sizes, 0.1)
        log_stds = [x.clip(*_LOG_STD_RANGE) for x in outputs[count:]]
        log_stds = log_stds or [jnp.full_like(mean, -jnp.inf) for mean in outputs]
        return Joint([*map(SquashedGaussian, outputs[:count], log_stds)])


class ActionValueHead(Head):
    """Q, from the features of an observation and the parts of an action."""

    torso: Torso

    @nn.compact
    def __call__(self, features: Array | Deferred, choices: list[Array]) -> Array:
        features = features.compute() if isinstance(features, Deferred) else features
        return self.project(self.torso.defer([features, *choices]), {"value": 1}, 1.0)[0][0]


def _convolve(images: Array, kernel: Array, strides: Shape, *others: Any, **options: Any) -> Array:
    """On CPU, a product of patches: XLA's gradient for the kernel is 50 times slower there."""

    def by_patches(images: Array, kernel: Array) -> Array:
        down, across = (images.shape[1 + axis] - kernel.shape[axis] + 1 for axis in (0, 1))
        patches = [
            images[:, top : top + down : strides[0], left : left + across : strides[1]]
            for top, left in np.ndindex(kernel.shape[:2])
        ]
        return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])

    def natively(images: Array, kernel: Array) -> Array:
        return jax.lax.conv_general_dilated(images, kernel, strides, *others, **options)

    return jax.lax.platform_dependent(images, kernel, cpu=by_patches, default=natively)
