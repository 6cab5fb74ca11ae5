"""Learning curves."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jvec.extend import as_count, mean_interval
from jvec.learn._runs.results import Folders, RunGroup, choose_metric, find_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABELS = {"eval_return": "Evaluation return", "mean_return": "Training return"}
# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes serve in grey.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "-", "--", "-.", ":"
_MAX_POINTS = 1000


def plot_runs(
    runs: Folders | Mapping[str, Folders],
    *,
    metric: str | None = None,
    ax: "Axes | None" = None,
    labels: Sequence[str] | None = None,
    smooth: int = 1,
) -> "Figure":
    """Plot a metric against frames, and return the figure, which `savefig` can save.

    Runs that differ only in their seeds share a curve: their mean, in a band that is its 95%
    interval. `runs` is the folders of runs or sweeps, or a dict from a label to those of one curve.
    `labels` rename the curves, in order. `metric` is a key of `metrics.jsonl`: by default
    "eval_return", or "mean_return" if a run makes no evaluation. `smooth` averages each run over
    that many points. Each environment gets a panel of its own, unless `ax` is given.
    """
    groups, smooth = find_groups(runs), as_count("smooth", smooth)
    metric, names = choose_metric(groups, metric), list(dict.fromkeys(x.name for x in groups))
    places = {name: index for index, name in enumerate(names)}
    if labels is not None and len(labels) != len(names):
        raise ValueError(f"got {len(labels)} labels for {len(names)} curves: {'; '.join(names)}")
    envs = list(dict.fromkeys(group.env for group in groups))
    axes: dict[str, Any] = dict.fromkeys(envs, ax) if ax is not None else _make_panels(envs)
    for group in groups:
        frames, values = _align(group, metric, smooth)
        index, panel = places[group.name], axes[group.env]
        colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
        label = (labels or names)[index]
        if values.size:
            style = {"color": colour, "linestyle": dashes, "marker": "." * (len(frames) == 1)}
            panel.plot(frames, values.mean(1), label=label, linewidth=1.6, **style)
        if values.shape[1] > 1:
            band = mean_interval(values)
            panel.fill_between(frames, *band, color=colour, alpha=0.18, linewidth=0)
    for panel in dict.fromkeys(axes.values()):
        _decorate(panel, ", ".join(env for env in envs if axes[env] is panel), metric)
    return panel.figure


def _align(group: RunGroup, metric: str, smooth: int) -> tuple[np.ndarray, np.ndarray]:
    """Frames, and `[point, run]`. It ends with the shortest run, or survivors would lift it."""
    curves = []
    for run in group.runs:
        frames, values = run.curve(metric)
        if not frames.size:
            warnings.warn(f"{run.folder} has no {metric}, so it is left out", stacklevel=3)
            continue
        if run.failure:
            warnings.warn(f"{run.folder} failed, so its curve ends early", stacklevel=3)
        elif not run.is_finished and len(group.runs) > 1:
            warnings.warn(f"{run.folder} is unfinished, so its curve ends early", stacklevel=3)
        curves.append((frames, _moving_mean(values, smooth)))
    if not curves:
        return np.empty(0), np.empty((0, 0))
    end = min(frames[-1] for frames, _ in curves)
    start = min(end, max(frames[0] for frames, _ in curves))
    grid = np.unique(np.concatenate([frames for frames, _ in curves]))
    grid = grid[(start <= grid) & (grid <= end)]
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, _MAX_POINTS).round().astype(int))]
    return grid, np.stack([np.interp(grid, *curve) for curve in curves], 1)


def _moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Centred, so that it does not lag. The window is shorter at the ends."""
    if width == 1:
        return values
    index, sums = np.arange(len(values)), np.concatenate([[0], values.cumsum()])
    low = np.maximum(index - min(width // 2, len(values)), 0)
    high = np.minimum(index + min(width - width // 2, len(values)), len(values))
    return (sums[high] - sums[low]) / (high - low)


def _make_panels(titles: list[str]) -> dict[str, Any]:
    from matplotlib.figure import Figure  # slow to import; without pyplot, it needs no display

    columns = min(len(titles), 3)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(4.2 * columns, 3 * rows), layout="constrained")
    return {title: figure.add_subplot(rows, columns, i) for i, title in enumerate(titles, 1)}


def _decorate(panel: "Axes", title: str, metric: str) -> None:
    from matplotlib.ticker import EngFormatter

    panel.set_title(title, parse_math=False)  # or text between two $ would be a formula
    panel.set_xlabel("Frames")
    panel.set_ylabel(_LABELS.get(metric, metric), parse_math=False)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_xlim(left=0)
    panel.grid(alpha=0.25, linewidth=0.6)
    lines = list({line.get_label(): line for line in panel.lines}.values())
    if lines:
        for text in panel.legend(handles=lines, fontsize="small", frameon=False).get_texts():
            text.set_parse_math(False)
