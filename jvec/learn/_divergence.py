"""Stopping a run whose numbers are no longer finite, and finding out why."""

import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jvec.learn._learner import Learner, TrainState

_ADVICE = "lower learning_rate, or look for huge rewards or observations"


def check_update(
    learner: Learner, folder: Path, before: TrainState, after: TrainState, metrics: Any
) -> None:
    """`metrics` are on the host, so this waits for nothing unless it fails."""
    faults = [name for name in ("loss", "gradient_norm") if not _is_finite(metrics[name])]
    if not faults:
        return
    check_weights(learner, folder, before)
    cause = _find_cause(learner, after, metrics["mean_reward"])
    what = f"the {faults[0].replace('_', ' ')} is {metrics[faults[0]]}"
    raise _stopped(learner, folder, after, f"{what}, because {cause}")


def check_weights(learner: Learner, folder: Path, state: TrainState) -> None:
    """An update's last step can ruin the weights after its last loss was taken."""
    if not has_finite_weights(state):
        why = (
            f"the weights or their statistics are not finite, because {_find_cause(learner, state)}"
        )
        raise _stopped(learner, folder, state, why)


def _find_cause(learner: Learner, state: TrainState, mean_reward: Any = 0) -> str:
    """In the order of cause and effect: a NaN observation makes a NaN action, and so a reward."""
    inputs = [x for path, x in jax.tree.leaves_with_path(state.moments) if "inputs" in str(path)]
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


def has_finite_weights(state: TrainState) -> bool:
    return _is_finite((state.params, state.optimiser, state.moments))


def _is_finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def _stopped(learner: Learner, folder: Path, state: TrainState, why: str) -> FloatingPointError:
    update = int(state.updates)
    return FloatingPointError(
        f"stopped at update {update:,} ({update * learner.frames_per_update:,} frames): {why}. "
        f"The last good checkpoint is kept in {folder}"
    )
