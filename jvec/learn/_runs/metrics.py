"""`metrics.jsonl`: one JSON object for each update."""

import collections
import json
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jvec
from jvec.learn._storage.files import PathLike
from jvec.trajectories import EpisodeStats
from jvec.typing import Metrics, PyTree

NAME = "metrics.jsonl"
_START = b'{"update": '  # of every line

Row = dict[str, Any]


def read_metrics(folder: PathLike) -> list[Row]:
    """A run's metrics, one dict for each update. A line still being written is left out."""
    path = Path(folder) / NAME
    if not path.is_file():
        why = f"it has no {NAME}" if path.parent.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"there are no metrics in {folder}: {why}")
    return [row for row, _ in _scan(path)]


def last_row(path: Path) -> Row:
    """Empty if there is none."""
    rows = collections.deque(_scan(path), maxlen=1)
    return rows[0][0] if rows else {}


def check_own(path: Path) -> None:
    """Refuse to shorten or replace a file that holds anything but a run's metrics."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for index, line in enumerate(file, 1):
            text = line.strip().strip(b"\0")  # a crash can leave zeros, or a line cut short
            is_cut_short = not line.endswith(b"\n") and _START.startswith(text[: len(_START)])
            if text and not is_cut_short and _row(text) is None:
                raise FileExistsError(
                    f"{path}, line {index}: this is not a line of jvec's metrics, and it would be "
                    "lost; move it away, or choose another folder"
                )


def rewind(path: Path, updates: int) -> None:
    """Drop what was logged after the checkpoint at `updates`, as it is about to be logged again."""
    last, size = 0, 0
    check_own(path)
    path.touch()
    for row, end in _scan(path) if updates else ():
        if row["update"] <= updates:
            last, size = row["update"], end
        if row["update"] >= updates:
            break
    if last < updates:
        warnings.warn(f"{path} lacks updates {last + 1:,} to {updates:,}", stacklevel=2)
    os.truncate(path, size)


def training_row(metrics: Metrics) -> Row:
    """From one update's metrics, already on the host. Nested names are joined, as in "a/b"."""
    episodes, row = metrics.get("episodes"), {}
    scalars = {name: x for name, x in metrics.items() if not isinstance(x, EpisodeStats)}
    for path, value in jax.tree.leaves_with_path(scalars):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if np.shape(value):
            raise ValueError(f"the metric {name!r} must be a scalar, got shape {np.shape(value)}")
        if name in ("update", "frames"):
            raise ValueError(f"a run counts {name!r} itself; give that metric another name")
        row[name] = number(value)
    if not isinstance(episodes, EpisodeStats):
        return row
    return {
        **row,
        "episodes": episodes.count,
        **_returns("mean_return", episodes.mean_return),
        "mean_length": number(episodes.mean_length),
    }


def evaluation_row(result: jvec.Evaluation) -> Row:
    low, high = result.summary().interval
    return {
        **_returns("eval_return", result.returns),
        "eval_low": number(low),
        "eval_high": number(high),
        "eval_length": number(np.mean(np.asarray(result.lengths))),
        "eval_unfinished": int(np.sum(np.asarray(result.unfinished))),
    }


def number(value: Any) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None


def _returns(name: str, returns: Any) -> Row:
    """The mean over all agents, and that of each group."""

    def mean(tree: PyTree) -> float | None:
        leaves = [np.asarray(x, np.float64).ravel() for x in jax.tree.leaves(tree)]
        return number(np.concatenate(leaves).mean())

    groups = returns if isinstance(returns, dict) else {}
    return {name: mean(returns)} | {f"{name}/{key}": mean(part) for key, part in groups.items()}


def _scan(path: Path) -> Iterator[tuple[Row, int]]:
    """Each whole line's row, and the offset of its end."""
    with path.open("rb") as file:
        for index, line in enumerate(file, 1):
            if not line.strip() or not line.endswith(b"\n"):
                continue
            if (row := _row(line)) is None:
                raise ValueError(f"{path}, line {index}: this is not a line of jvec's metrics")
            yield row, file.tell()


def _row(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    has_counts = isinstance(row, dict) and all(
        type(row.get(n)) is int for n in ("update", "frames")
    )
    return row if has_counts else None
