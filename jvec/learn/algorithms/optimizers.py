"""Gradient steps, by Adam or by any optimiser of optax."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import optax
from jax import Array

from jvec.typing import Params, PyTree

Optimizer: TypeAlias = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]
"""An optimiser, or a function that makes one from a learning rate."""


def adam(rate: Any) -> optax.GradientTransformation:
    return optax.adam(rate, eps=1e-5)


def assemble(optimizer: Optimizer | None, rate: Any, max_norm: float) -> Any:
    """Clip the gradients, and then apply the optimiser."""
    clip = optax.clip_by_global_norm(max_norm)
    if optimizer is None:  # one flat chain, as checkpoints name its state by position
        return optax.chain(clip, optax.scale_by_adam(eps=1e-5), optax.scale(-rate))
    return optax.chain(clip, optimizer(rate) if callable(optimizer) else optimizer)


def descend(
    optimiser: Any, loss: Callable[[Params], tuple[Array, Any]], params: Params, state: PyTree
) -> tuple[Params, PyTree, Any, Array]:
    """One step down `loss`. Return the weights, the optimiser's state, `loss`'s second result and
    the norm of the gradient."""
    (value, results), gradients = jax.value_and_grad(loss, has_aux=True)(params)
    for_line_searches = {"value": value, "grad": gradients, "value_fn": lambda x: loss(x)[0]}
    steps, state = optimiser.update(gradients, state, params, **for_line_searches)
    return optax.apply_updates(params, steps), state, results, optax.tree.norm(gradients)
