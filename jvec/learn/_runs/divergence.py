"""Stopping a run whose numbers are no longer finite, and finding out why."""

import collections
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jvec import Env, Wrapper, wrappers
from jvec.learn._protocol import Algorithm
from jvec.learn._runs.metrics import NAME
from jvec.learn._storage import processes
from jvec.typing import Metrics, PyTree

_WATCHED = "loss", "gradient_norm", "mean_reward"
_FEW = 3  # episodes. Among few worlds, so many may blow up together by chance
_MOST_LOST = 0.25  # of the episodes that ended, and of the frames
_RECENT_UPDATES = 2000

_DIVERGED = "training diverged; lower learning_rate, or look for huge rewards or observations"
_CAUSES = {
    "observation": "the environment gave an observation that is NaN, infinite or huge",
    "reward": "the environment gave a reward that is NaN, infinite or huge",
    "search": "the search met an observation or a reward that is NaN or infinite",
    "action": f"the policy gave an invalid action for a sound observation, as {_DIVERGED}",
}


def check_update(
    learner: Algorithm[Any], folder: Path, before: PyTree, after: PyTree, metrics: Metrics
) -> None:
    """`metrics` are on the host, so this waits for nothing. `before` is None if it was donated."""
    if not (faults := faults_of(metrics)):
        return
    if before is not None:
        _check_finite(learner, folder, before)
    why = f"the {faults[0].replace('_', ' ')} is {metrics[faults[0]]}, because "
    if "blown_up" not in metrics:  # the algorithm does not look at what it learns from
        why += f"an observation, a reward or an action is NaN or infinite, or {_DIVERGED}"
    elif faults == ["mean_reward"]:
        why = f"every episode blew up, because {_main_cause(learner, metrics['blown_up'])}"
    else:
        why += _DIVERGED
    raise _stopped(learner, folder, after, why)


def faults_of(metrics: Metrics) -> list[str]:
    """Where episodes that blow up are left out, `mean_reward` is NaN only if they all were."""
    is_excused = "blown_up" in metrics and metrics["blown_up"]["episodes"] <= _FEW
    watched = (name for name in _WATCHED if not (is_excused and name == "mean_reward"))
    return [name for name in watched if not _is_finite(metrics.get(name))]


def check_weights(learner: Algorithm[Any], folder: Path, state: PyTree) -> None:
    """Before a checkpoint: the weights must be finite, and not learned amid many blow-ups."""
    _check_finite(learner, folder, state)
    if why := processes.on_first(lambda: _find_many_blow_ups(learner, folder)):
        raise _stopped(learner, folder, state, why)


def has_finite_weights(state: PyTree) -> bool:
    return _is_finite([getattr(state, name, None) for name in ("params", "optimiser", "moments")])


def _check_finite(learner: Algorithm[Any], folder: Path, state: PyTree) -> None:
    """An update's last step can ruin the weights after its last loss was taken."""
    if not has_finite_weights(state):
        why = f"the weights or their statistics are not finite, because {_DIVERGED}"
        raise _stopped(learner, folder, state, why)


def _find_many_blow_ups(learner: Algorithm[Any], folder: Path) -> str | None:
    """From the log, as one update of few worlds or of long episodes says too little.

    Both shares must be large: one broken world ends many short episodes, and a rare blow-up can
    hold its world for the rest of a long rollout.
    """
    with (folder / NAME).open("rb") as log:
        rows = [json.loads(x) for x in collections.deque(log, _RECENT_UPDATES) if x.strip()]
    totals = {
        name: sum(row.get(f"blown_up/{name}", 0) for row in rows)
        for name in ("episodes", "frames", *_CAUSES)
    }
    blown, frames = totals["episodes"], len(rows) * learner.frames_per_update
    ended = blown + sum(row.get("episodes") or 0 for row in rows)
    if blown <= max(_FEW, _MOST_LOST * ended) or totals["frames"] <= _MOST_LOST * frames:
        return None
    cause = _main_cause(learner, totals)
    return f"{blown:,.0f} of the last {ended:,.0f} episodes blew up, because {cause}"


def _main_cause(learner: Algorithm[Any], counts: Mapping[str, Any]) -> str:
    cause = max(_CAUSES, key=lambda name: counts.get(name, 0))
    if cause == "reward" and _makes_actions(learner.env):
        return f"{_CAUSES[cause]}, or one of its wrappers made an invalid action"
    infinite = [
        jax.tree_util.keystr(path[-1:], simple=True)
        for path, x in jax.tree.leaves_with_path(learner.env)
        if isinstance(x, float) and math.isinf(x)
    ]
    is_suspect = bool(infinite) and cause != "action"
    return _CAUSES[cause] + f" (it has an infinite {' and '.join(infinite)})" * is_suspect


def _makes_actions(env: Env) -> bool:
    """Such a wrapper reports an invalid action of its own by a NaN reward."""
    is_maker = isinstance(env, wrappers.TransformAction | wrappers.Versus)
    return is_maker or (isinstance(env, Wrapper) and _makes_actions(env.env))


def _is_finite(tree: PyTree) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def _stopped(learner: Algorithm[Any], folder: Path, state: PyTree, why: str) -> FloatingPointError:
    update = int(state.updates)
    return FloatingPointError(
        f"stopped at update {update:,} ({update * learner.frames_per_update:,} frames): {why}. "
        f"The last good checkpoint is kept in {folder}"
    )
