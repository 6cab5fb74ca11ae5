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
from jvec.extend import with_entries
from jvec.learn._storage.files import PathLike
from jvec.trajectories import EpisodeStats
from jvec.typing import Metrics, PyTree

NAME = "metrics.jsonl"
TIMINGS = "timings.jsonl"  # apart, so that equal runs have equal metrics
FAILURE = "failure.jsonl"  # one row, with the cause, while the run stands diverged
_MAX_AGENTS = 64  # in a group whose returns are logged one by one
_START = b'{"update": '  # of every line

Row = dict[str, Any]


def read_metrics(folder: PathLike) -> list[Row]:
    """A run's metrics, one dict for each update. A line still being written is left out."""
    path = Path(folder) / NAME
    if not path.is_file():
        why = f"it has no {NAME}" if path.parent.is_dir() else "there is no such folder"
        raise FileNotFoundError(f"there are no metrics in {folder}: {why}")
    return [row for row, _ in _scan(path)]


def read_timings(folder: Path) -> list[Row]:
    return [row for row, _ in _scan(folder / TIMINGS)]


def read_failure(folder: Path) -> str | None:
    """Why the run diverged, if it did."""
    try:
        return last_row(folder, FAILURE).get("cause")
    except (FileNotFoundError, ValueError):  # there is none, or it is another's file
        return None


def last_row(folder: Path, name: str = NAME) -> Row:
    """The last row of a run's metrics. It is empty if there is none."""
    rows = collections.deque(_scan(folder / name), maxlen=1)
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


def rewind(path: Path, updates: int, *, warns: bool = True) -> Row:
    """Drop what was logged after the checkpoint at `updates`. Return the last row that stays."""
    last, size = {"update": 0}, 0
    check_own(path)
    path.touch()
    for row, end in _scan(path) if updates else ():
        if row["update"] <= updates:
            last, size = row, end
        if row["update"] >= updates:
            break
    if warns and last["update"] < updates:
        warnings.warn(f"{path} lacks updates {last['update'] + 1:,} to {updates:,}", stacklevel=2)
    os.truncate(path, size)
    return last


def training_row(metrics: Metrics) -> Row:
    """Turn one update's metrics, already on the host, into a row of the run's log.

    Nested names are joined, as in "a/b".
    """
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
        **{name: None for name in row if name.startswith("info/") and not episodes.count},
        "episodes": episodes.count,
        **_returns("mean_return", episodes.mean_return),
        "mean_length": number(episodes.mean_length),
    }


def evaluation_row(results: dict[str, jvec.Evaluation]) -> Row:
    """Of the way to choose actions that scored more. A tie goes to the greedy one."""
    means = {name: number(result.scores().mean()) for name, result in sorted(results.items())}
    scored = {name: mean for name, mean in means.items() if mean is not None}
    name = max(scored, key=scored.__getitem__, default=next(iter(means)))
    result = results[name]
    (low, high), info = result.summary().interval, with_entries(result.info, result.lengths.ndim)
    return {
        **_returns("eval_return", jax.tree.map(_mean_over_seeds, result.returns)),
        "eval_policy": name,
        **{f"eval_{each}_return": mean for each, mean in means.items()},
        "eval_low": number(low),
        "eval_high": number(high),
        "eval_length": number(np.mean(np.asarray(result.lengths))),
        "eval_unfinished": int(np.sum(np.asarray(result.unfinished))),
        **{f"eval_info/{name}": number(_mean_over_seeds(x).mean()) for name, x in info.items()},
    }


def number(value: Any) -> float | None:
    """Return `value` as a float, or None if it is NaN or infinite, which JSON cannot hold."""
    return float(value) if math.isfinite(value) else None


def _returns(name: str, returns: Any) -> Row:
    """From `[agent]`: the mean over all agents, that of each group, and each agent's own."""

    def mean(tree: PyTree) -> float | None:
        leaves = [np.asarray(x, np.float64).ravel() for x in jax.tree.leaves(tree)]
        return number(np.concatenate(leaves).mean())

    groups = returns if isinstance(returns, dict) else {}
    row = {name: mean(returns)} | {f"{name}/{key}": mean(part) for key, part in groups.items()}
    for path, each in jax.tree.leaves_with_path({name: returns}):
        group = jax.tree_util.keystr(path, simple=True, separator="/")
        if np.ndim(each) and np.size(each) <= _MAX_AGENTS:
            row |= {f"{group}/{index}": number(x) for index, x in enumerate(np.ravel(each))}
    return row


def _mean_over_seeds(values: Any) -> Any:
    return np.asarray(values, np.float64).mean(0)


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
