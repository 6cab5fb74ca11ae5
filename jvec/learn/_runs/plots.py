"""Learning curves."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jvec.extend import suggest
from jvec.learn._runs.config import env_label
from jvec.learn._runs.folder import checkpoints, read_config
from jvec.learn._runs.metrics import Row, read_metrics
from jvec.learn._storage.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Runs = PathLike | Iterable[PathLike]

_LABELS = {"eval_return": "evaluation return", "mean_return": "training return"}


def plot_runs(
    runs: Runs | Mapping[str, Runs], *, metric: str | None = None, ax: "Axes | None" = None
) -> "Figure":
    """Draw a metric against frames, and return the figure, for its `savefig`.

    `runs` is a folder, several, or a dict from a label to the folders that share its colour, such
    as the seeds of one method. `metric` is a key of `metrics.jsonl`: by default "eval_return",
    with its interval, or "mean_return" if a run has no evaluation. Each environment gets a panel
    of its own, unless `ax` is given.
    """
    if not isinstance(runs, Mapping):
        runs = {str(folder): folder for folder in _as_list(runs)}
    curves = [(str(name), folder) for name, group in runs.items() for folder in _as_list(group)]
    if not curves:
        raise ValueError("name at least one run to plot")
    rows = {folder: read_metrics(folder) for _, folder in curves}
    if metric is None:
        evaluated = all(any("eval_return" in row for row in each) for each in rows.values())
        metric = "eval_return" if evaluated else "mean_return"
    points = {folder: _points(folder, each, metric) for folder, each in rows.items()}
    titles = {folder: _title(folder) for folder in rows}

    panels = list(dict.fromkeys(titles.values()))
    axes: dict[str, Any] = dict.fromkeys(panels, ax) if ax is not None else _make_panels(panels)
    labels: dict[Any, list[str]] = {}
    for label, folder in curves:
        panel = axes[titles[folder]]
        drawn = labels.setdefault(panel, [])
        is_first = label not in drawn
        drawn += [label] * is_first
        colour = f"C{drawn.index(label)}"
        frames, values, low, high = points[folder]
        marker = "." if len(frames) < 50 else ""
        panel.plot(frames, values, color=colour, marker=marker, label=label if is_first else None)
        if metric == "eval_return":
            panel.fill_between(frames, low, high, color=colour, alpha=0.15, linewidth=0)
    for panel in labels:
        _decorate(panel, ", ".join(title for title in panels if axes[title] is panel), metric)
    return panel.figure


def _as_list(runs: Any) -> list[Path]:
    return [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))


def _points(folder: Path, rows: list[Row], metric: str) -> np.ndarray:
    """`[frames, value, low, high]` of the updates that have a value."""
    known = dict.fromkeys(name for row in rows for name in row)
    if rows and metric not in known:
        raise ValueError(f"the run in {folder} has no metric {metric!r}. {suggest(metric, known)}")
    columns = ("frames", metric, "eval_low", "eval_high")
    table = [[row.get(name) for name in columns] for row in rows if row.get(metric) is not None]
    if not table:
        raise ValueError(f"the run in {folder} has no value of {metric} yet")
    return np.array(table, float).T


def _title(folder: Path) -> str:
    """Metrics that were copied without their checkpoints can still be drawn."""
    if not checkpoints(folder):
        return ""
    return env_label(read_config(folder)[1]["learner"])


def _make_panels(titles: list[str]) -> dict[str, Any]:
    from matplotlib.figure import Figure  # slow to import; without pyplot, it needs no display

    columns = min(len(titles), 3)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    return {title: figure.add_subplot(rows, columns, i) for i, title in enumerate(titles, 1)}


def _decorate(panel: "Axes", title: str, metric: str) -> None:
    from matplotlib.ticker import EngFormatter

    panel.set(title=title, xlabel="frames", ylabel=_LABELS.get(metric, metric))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.grid(alpha=0.3)
    panel.legend(fontsize="small")
