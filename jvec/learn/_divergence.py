"""Stopping a run whose numbers are no longer finite, and finding out why."""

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
    inputs = [x for path, x in jax.tree.leaves_with_path(after.moments) if "inputs" in str(path)]
    # In the order of cause and effect: a NaN observation makes a NaN action, and that a NaN reward.
    if not _is_finite(inputs):
        cause = "the environment gave an observation that is NaN, infinite or huge"
    elif not _is_finite(metrics["mean_reward"]):
        cause = "a reward is NaN or infinite, by a fault of the environment or an invalid action"
    elif inputs:
        cause = f"training diverged; {_ADVICE}"
    else:
        cause = f"an observation is NaN or infinite, or training diverged; {_ADVICE}"
    what = f"the {faults[0].replace('_', ' ')} is {metrics[faults[0]]}"
    raise _stopped(learner, folder, after, f"{what}, because {cause}")


def check_weights(learner: Learner, folder: Path, state: TrainState) -> None:
    """An update's last step can ruin the weights after its last loss was taken."""
    if not has_finite_weights(state):
        why = f"the weights or their statistics are not finite, as training diverged; {_ADVICE}"
        raise _stopped(learner, folder, state, why)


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
