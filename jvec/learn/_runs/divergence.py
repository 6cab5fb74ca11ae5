"""Stopping a run whose numbers are no longer finite, and finding out why."""

import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jvec.learn._protocol import Algorithm
from jvec.typing import Metrics, PyTree

_WATCHED = "loss", "gradient_norm", "mean_reward"
_ADVICE = "lower learning_rate, or look for huge rewards or observations"


def check_update(
    learner: Algorithm[Any], folder: Path, before: PyTree, after: PyTree, metrics: Metrics
) -> None:
    """`metrics` are on the host, so this waits for nothing. `before` is None if it was donated."""
    if not (faults := faults_of(metrics)):
        return
    if before is not None:
        check_weights(learner, folder, before)
    cause = _find_cause(learner, after, metrics.get("mean_reward"))
    what = f"the {faults[0].replace('_', ' ')} is {metrics[faults[0]]}"
    raise _stopped(learner, folder, after, f"{what}, because {cause}")


def faults_of(metrics: Metrics) -> list[str]:
    return [name for name in _WATCHED if not _is_finite(metrics.get(name))]


def check_weights(learner: Algorithm[Any], folder: Path, state: PyTree) -> None:
    """An update's last step can ruin the weights after its last loss was taken."""
    if not has_finite_weights(state):
        why = (
            f"the weights or their statistics are not finite, because {_find_cause(learner, state)}"
        )
        raise _stopped(learner, folder, state, why)


def _find_cause(learner: Algorithm[Any], state: PyTree, mean_reward: Any = 0) -> str:
    """In the order of cause and effect: a NaN observation makes a NaN action, and so a reward."""
    moments = jax.tree.leaves_with_path(getattr(state, "moments", None))
    inputs = [x for path, x in moments if "inputs" in str(path)]
    infinite = [
        jax.tree_util.keystr(path[-1:], simple=True)
        for path, x in jax.tree.leaves_with_path(learner.env)
        if isinstance(x, float) and math.isinf(x)
    ]
    hint = f" (it has an infinite {' and '.join(infinite)})" * bool(infinite)
    if not _is_finite(inputs):
        return f"the environment gave an observation that is NaN, infinite or huge{hint}"
    if not _is_finite(mean_reward):
        return (
            f"a reward is NaN or infinite, by a fault of the environment{hint} or an invalid action"
        )
    if inputs:
        return f"training diverged; {_ADVICE}"
    return f"an observation is NaN or infinite{hint}, or training diverged; {_ADVICE}"


def has_finite_weights(state: PyTree) -> bool:
    return _is_finite([getattr(state, name, None) for name in ("params", "optimiser", "moments")])


def _is_finite(tree: PyTree) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def _stopped(learner: Algorithm[Any], folder: Path, state: PyTree, why: str) -> FloatingPointError:
    update = int(state.updates)
    return FloatingPointError(
        f"stopped at update {update:,} ({update * learner.frames_per_update:,} frames): {why}. "
        f"The last good checkpoint is kept in {folder}"
    )
