"""Refusing updates after an annealed learning rate has reached zero."""

from typing import Any

from jax import Array

from jvec.extend import MAX_COUNT, is_traced, nan_if
from jvec.typing import Metrics


def check_left(made: Array, wanted: int, budget: int | None) -> None:
    """Of the counts of updates, `made` may be traced, and `budget` is None if there is no limit.

    It waits for `made`. Start the update first, so that the device has work meanwhile.
    """
    if budget is None:
        return
    if wanted > (left := budget - (0 if is_traced(made) else int(made))):
        raise ValueError(
            f"the learning rate reaches zero after {max(left, 0):,} more updates, so {wanted:,} "
            "cannot be made; raise total_frames"
        )


def spoil_if_past(state: Any, metrics: Metrics, budget: int | None) -> tuple[Any, Metrics]:
    """A compiled update cannot raise, so one past the budget gives NaN weights and a NaN loss."""
    if budget is None:
        return state, metrics
    params, loss = nan_if(state.updates > min(budget, MAX_COUNT), (state.params, metrics["loss"]))
    return state.replace(params=params), metrics | {"loss": loss}
