"""Statistics across training seeds, after Agarwal et al. (2021)."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jvec.extend import suggest
from jvec.learn._runs.metrics import Row, number
from jvec.learn._runs.results import Folders, Group, choose_metric, find_groups

_RESAMPLES = 10_000


def report(
    runs: Folders | Mapping[str, Folders], *, metric: str | None = None, baseline: str | None = None
) -> list[Row]:
    """A row of statistics for each group of runs that differ only in their seeds.

    A run's score is its last value of `metric`, which is "eval_return" by default. `improvement`
    is the chance that a run beats one of the `baseline` group, by default the environment's first.
    Each figure has a 95% bootstrap interval. A dict of folders names the groups itself.
    """
    from scipy import stats  # slow to import

    def interquartile_mean(x: np.ndarray, axis: int = -1) -> Any:
        return stats.trim_mean(x, 0.25, axis)

    groups = find_groups(runs)
    metric, names = choose_metric(groups, metric), [group.name for group in groups]
    if baseline is not None and baseline not in names:
        raise ValueError(f"there is no group {baseline!r}. {suggest(baseline, names)}")
    scores, rows = [_scores(group, metric) for group in groups], []
    for group, own in zip(groups, scores, strict=True):
        rivals = (
            i for i, x in enumerate(groups) if x.env == group.env and baseline in (None, x.name)
        )
        rival = next(rivals, None)
        has_rival = rival is not None and groups[rival] is not group
        theirs = scores[rival] if rival is not None and has_rival else np.empty(0)
        rows.append(
            {"env": group.env, "group": group.name, "metric": metric, "runs": len(own)}
            | {"unfinished": sum(not run.is_finished for run in group.runs)}
            | _estimate("mean", np.mean, own)
            | _estimate("interquartile_mean", interquartile_mean, own)
            | {"baseline": names[rival] if rival is not None and has_rival else None}
            | _estimate("improvement", _chance_of_improvement, own, theirs)
            | {"scores": own.tolist()}
        )
    return rows


def interval(statistic: Callable[..., Any], *samples: np.ndarray, resamples: int) -> Any:
    """The 95% percentile bootstrap over the last axis. It is seeded, so that reports repeat."""
    from scipy import stats

    batch = max(1, 2**22 // int(np.prod([x.size for x in samples])))
    options = {"n_resamples": resamples, "batch": batch, "method": "percentile", "axis": -1}
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        result = stats.bootstrap(samples, statistic, rng=np.random.default_rng(0), **options)
    return result.confidence_interval


def _scores(group: Group, metric: str) -> np.ndarray:
    curves = [run.curve(metric)[1] for run in group.runs]
    for run, curve in zip(group.runs, curves, strict=True):
        if not curve.size:
            warnings.warn(f"{run.folder} has no {metric}, so it is left out", stacklevel=3)
    return np.array([curve[-1] for curve in curves if curve.size])


def _estimate(name: str, statistic: Callable[..., Any], *samples: np.ndarray) -> Row:
    fewest = min(map(len, samples))
    value = statistic(*samples) if fewest else np.nan
    low, high = interval(statistic, *samples, resamples=_RESAMPLES) if fewest > 1 else [np.nan] * 2
    return {name: number(value), f"{name}_low": number(low), f"{name}_high": number(high)}


def _chance_of_improvement(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> Any:
    """Over all pairs, with a tie as half. SciPy puts the samples on the last axis."""
    return (np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-2, -1)) + 1) / 2
