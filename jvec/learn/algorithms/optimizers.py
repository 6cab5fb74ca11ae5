"""Optimisers, and what becomes of an update after the learning rate has reached zero."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from jvec.extend import MAX_COUNT, is_traced, nan_if
from jvec.typing import PyTree

Optimizer: TypeAlias = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]
"""An optimiser, or a function that makes one from a learning rate."""

NAMED: dict[str, Optimizer] = {
    "adam": functools.partial(optax.adam, eps=1e-5),
    "muon": functools.partial(optax.contrib.muon, eps=1e-5),  # Adam, for all but matrices
}


def find(optimizer: str | Optimizer | None) -> Optimizer:
    return NAMED[optimizer or "adam"] if isinstance(optimizer, str | None) else optimizer


def assemble(optimizer: str | Optimizer | None, rate: Any, max_norm: float) -> Any:
    """Clip the gradients, and then apply the optimiser."""
    clip = optax.stateless(lambda gradients, _: _clip(gradients, max_norm))
    if optimizer is None:  # one flat chain, as checkpoints name its state by position
        return optax.chain(clip, optax.scale_by_adam(eps=1e-5), optax.scale(-rate))
    found = find(optimizer)
    return optax.chain(clip, found(rate) if callable(found) else found)


def global_norm(gradients: PyTree) -> Any:
    """Of one joined vector, which a GPU sums in one launch and not in one for each leaf."""
    return optax.tree.norm(ravel_pytree(gradients)[0])


def _clip(gradients: PyTree, max_norm: float) -> PyTree:
    joined, unravel = ravel_pytree(gradients)  # as in `global_norm`
    return unravel(optax.clip_by_global_norm(max_norm).update(joined, optax.EmptyState())[0])


def check_budget(made: Array, wanted: int, budget: int | None) -> None:
    """Of the counts of updates, `made` may be traced, and `budget` is None if there is no limit.

    It waits for `made`. Start the update first, so that the device has work meanwhile.
    """
    if budget is not None and wanted > (left := budget - (0 if is_traced(made) else int(made))):
        raise ValueError(
            f"the learning rate reaches zero after {max(left, 0):,} more updates, so {wanted:,} "
            "cannot be made; raise total_frames"
        )


def nan_past_budget(made: Array, tree: PyTree, budget: int | None) -> PyTree:
    """A compiled update cannot raise, so one past the budget gives NaN."""
    return tree if budget is None else nan_if(made >= min(budget, MAX_COUNT), tree)
