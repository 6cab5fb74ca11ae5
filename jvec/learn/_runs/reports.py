"""Statistics across training seeds, after Agarwal et al. (2021)."""

import warnings
from collections.abc import Mapping

import numpy as np

from jvec.extend import interquartile_mean, mean_interval, suggest
from jvec.learn._runs.metrics import Row, number
from jvec.learn._runs.results import Folders, RunGroup, choose_metric, find_groups

Estimate = tuple[float, float, float]
"""A value, and the ends of its 95% interval."""
_UNKNOWN = np.nan, np.nan, np.nan


def report(
    runs: Folders | Mapping[str, Folders], *, metric: str | None = None, baseline: str | None = None
) -> list[Row]:
    """A row of statistics for each group of runs that differ only in their seeds.

    A run's score is its last value of `metric`, which is "eval_return" by default. A run that
    diverged counts as `failed`, and has no score. `improvement` is the chance that a run beats one
    of the `baseline` group, by default the environment's first group; a failed run loses. Each
    figure has a 95% interval. If `runs` is a dict, its keys name the groups.
    """
    groups = find_groups(runs)
    metric, names = choose_metric(groups, metric), [group.name for group in groups]
    if baseline is not None and baseline not in names:
        raise ValueError(f"there is no group {baseline!r}. {suggest(baseline, names)}")
    rivals: dict[str, tuple[RunGroup, np.ndarray]] = {}
    scored = [(group, _scores(group, metric)) for group in groups]
    for group, scores in scored:
        if baseline in (None, group.name):
            rivals.setdefault(group.env, (group, scores))
    rows = []
    for group, scores in scored:
        rival, theirs = rivals.get(group.env, (group, scores))
        own = scores[np.isfinite(scores)]
        rows.append(
            {"env": group.env, "group": group.name, "metric": metric, "runs": len(own)}
            | {"unfinished": sum(not (run.is_finished or run.failure) for run in group.runs)}
            | {"failed": len(scores) - len(own)}
            | _columns("mean", (own.mean(), *mean_interval(own)) if own.size else _UNKNOWN)
            | _columns("interquartile_mean", _interquartile_mean(own))
            | {"baseline": None if rival is group else rival.name}
            | _columns("improvement", _UNKNOWN if rival is group else _improvement(scores, theirs))
            | {"scores": own.tolist()}
        )
    return rows


def _scores(group: RunGroup, metric: str) -> np.ndarray:
    """Minus infinity for a run that failed."""
    scores = []
    for run in group.runs:
        if run.failure:
            scores.append(-np.inf)
        elif (values := run.curve(metric)[1]).size:
            scores.append(values[-1])
        else:
            warnings.warn(f"{run.folder} has no {metric}, so it is left out", stacklevel=3)
    return np.array(scores)


def _columns(name: str, estimate: Estimate) -> Row:
    return {name + end: number(x) for end, x in zip(("", "_low", "_high"), estimate, strict=True)}


def _interquartile_mean(scores: np.ndarray) -> Estimate:
    """With Yuen's interval, which is Student's for the scores clipped to their middle half."""
    if not scores.size:
        return _UNKNOWN
    from scipy import special  # slow to import

    count, cut, middle = len(scores), len(scores) // 4, interquartile_mean(scores)
    if (kept := count - 2 * cut) < 2:
        return middle, np.nan, np.nan
    clipped = scores.clip(*np.sort(scores)[[cut, -1 - cut]])
    error = np.sqrt(clipped.var() * count / (kept * (kept - 1)))
    reach = special.stdtrit(kept - 1, 0.975) * error
    return middle, middle - reach, middle + reach


def _improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """Over all pairs, with a tie as half.

    The interval is Newcombe's (2006) score interval, which keeps a width when one side always wins.
    """
    if not (ours.size and theirs.size):
        return _UNKNOWN
    beaten = sum(np.searchsorted(np.sort(theirs), ours, side) for side in ("left", "right"))
    chance = np.mean(beaten) / (2 * theirs.size)
    if min(ours.size, theirs.size) < 2:
        return chance, np.nan, np.nan
    p, others = np.linspace(0, 1, 10_001), (ours.size + theirs.size) / 2 - 1
    variance = p * (1 - p) * (1 + others * ((1 - p) / (2 - p) + p / (1 + p)))
    inside = p[(chance - p) ** 2 <= 1.96**2 * variance / (ours.size * theirs.size)]
    return chance, inside.min(initial=chance), inside.max(initial=chance)
