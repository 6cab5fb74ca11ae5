"""Finding runs, and grouping those that differ only in their seeds."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jvec.extend import suggest
from jvec.learn._runs import metrics
from jvec.learn._runs.config import algorithm_name, class_of, env_label
from jvec.learn._runs.folder import checkpoints, read_config
from jvec.learn._runs.metrics import Row, read_metrics
from jvec.learn._runs.options_file import readable
from jvec.learn._runs.scoring import stored_reward_wrappers
from jvec.learn._runs.settings import OF_THE_EXPERIMENT
from jvec.learn._storage.files import PathLike

Folders = PathLike | Iterable[PathLike]
"""A run's folder or a sweep's, or several."""

_DEPTH = 3  # of folders searched for runs


@dataclasses.dataclass
class Run:
    folder: Path
    rows: list[Row]
    config: dict[str, Any] | None
    """None for metrics that were copied without their checkpoints."""

    @property
    def env(self) -> str:
        return env_label(self.config["learner"]) if self.config else ""

    @property
    def seed(self) -> int | None:
        return self.config["settings"]["seed"] if self.config else None

    @property
    def is_finished(self) -> bool:
        budget = self.config["learner"]["options"].get("total_frames", 0) if self.config else 0
        return bool(self.rows) and self.rows[-1]["frames"] >= budget

    @functools.cached_property
    def failure(self) -> str | None:
        """Why it has no score, if it diverged or its last evaluation was not finite."""
        returns = [row["eval_return"] for row in self.rows if "eval_return" in row]
        if returns and returns[-1] is None:
            return metrics.read_failure(self.folder) or "its last evaluation is not finite"
        return metrics.read_failure(self.folder)

    @functools.cached_property
    def rewards(self) -> str:
        """The wrappers that change its rewards, with their options. Empty if there are none."""
        layers = map(readable, stored_reward_wrappers(self.config) if self.config else ())
        return " and ".join(
            f"{layer.pop('class')}({', '.join(f'{k}={show(x)}' for k, x in _flatten(layer))})"
            for layer in layers
        )

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        """All that sets its results, but for the seed and the environment's name."""
        if self.config is None:
            return {"run": str(self.folder)}
        learner = self.config["learner"]
        options = {name: x for name, x in learner["options"].items() if name != "backend"}
        given = {name: x for name in OF_THE_EXPERIMENT if (x := self.config["settings"].get(name))}
        flat = dict(_flatten(readable(options | given)))
        if source := options["env"].get("source"):
            flat |= dict(_flatten(readable(source["options"]), "env.")) | {"source": source["id"]}
        return {"algorithm": algorithm_name(learner) or class_of(learner)} | flat

    def curve(self, metric: str) -> np.ndarray:
        """`[frames, value]` of the updates that have a value."""
        points = [(x["frames"], x[metric]) for x in self.rows if x.get(metric) is not None]
        return np.array(points, float).reshape(-1, 2).T


@dataclasses.dataclass
class RunGroup:
    """Runs of one method on one environment, with the same rewards."""

    env: str
    """It names the rewards too, if other runs on that environment have others."""
    name: str
    runs: list[Run]


def read_runs(folders: Folders) -> list[Row]:
    """Return a row for each update of each run in `folders`, ready for `pandas.DataFrame(rows)`.

    Beside the metrics it has `run`, `env`, `group`, `seed`, `seconds`, and the options that differ.
    """
    groups = find_groups(folders)
    differing, rows = _differing([group.runs[0].options for group in groups]), []
    for group in groups:
        for run in group.runs:
            about = {
                "run": str(run.folder),
                "env": group.env,
                "group": group.name,
                "seed": run.seed,
            }
            about |= {name: run.options.get(name) for name in differing if name not in about}
            seconds = {}
            with contextlib.suppress(FileNotFoundError, ValueError):  # an older run has none
                seconds = {x["update"]: x.get("seconds") for x in metrics.read_timings(run.folder)}
            rows += [about | {"seconds": seconds.get(row["update"])} | row for row in run.rows]
    return rows


def find_groups(folders: Folders | Mapping[str, Folders]) -> list[RunGroup]:
    """A dict gives the groups their names. Otherwise each is named by what sets it apart."""
    named = folders.items() if isinstance(folders, Mapping) else [("", folders)]
    found = [(str(name), run) for name, own in named for run in _find_runs(own)]
    tasks = collections.Counter(env for env, _ in {(run.env, run.rewards) for _, run in found})
    keyed: dict[tuple[str, str], list[Run]] = {}
    for name, run in found:
        is_marked = run.rewards and tasks[run.env] > 1
        env = f"{run.env} under {run.rewards}" if is_marked else run.env
        keyed.setdefault((env, name), []).append(run)
    if isinstance(folders, Mapping):
        return [RunGroup(env, name, runs) for (env, name), runs in keyed.items()]
    return [group for (env, _), runs in keyed.items() for group in _split(env, runs)]


def choose_metric(groups: list[RunGroup], metric: str | None) -> str:
    """By default the evaluations' return, unless a run makes none."""
    runs = [run for group in groups for run in group.runs]
    if metric is None:
        is_off = (x.config and not x.config["settings"]["eval_seeds"] for x in runs)
        is_logged = any("eval_return" in row for run in runs for row in run.rows)
        metric = "eval_return" if is_logged and not any(is_off) else "mean_return"
    known = dict.fromkeys(name for run in runs for row in run.rows for name in row)
    if known and metric not in known:
        raise ValueError(f"the runs have no metric {metric!r}. {suggest(metric, known)}")
    if any(isinstance(row.get(metric), str) for run in runs for row in run.rows):
        raise ValueError(f"{metric} is a name, not a number")
    if not any(run.curve(metric).size or run.failure for run in runs):
        raise ValueError(f"the run in {runs[0].folder} has no value of {metric} yet")
    return metric


def _split(env: str, runs: list[Run]) -> Iterator[RunGroup]:
    kinds: dict[str | None, list[dict[str, Any]]] = {}
    for run in runs:
        kinds.setdefault(run.options.get("algorithm"), []).append(run.options)
    # Two algorithms differ in many options, which need not be spelt out.
    differing = {algorithm: _differing(options) for algorithm, options in kinds.items()}
    groups: dict[str, dict[int | None, Run]] = {}
    for run in runs:
        own = run.options
        words = [f"{x}={show(own.get(x))}" for x in differing[own.get("algorithm")] if x != "run"]
        if "run" in own or len(kinds) > 1 or not words:
            words.insert(0, own.get("algorithm") or own["run"])
        name = ",".join(words)
        if twin := groups.get(name, {}).get(run.seed):
            name = f"{name} ({run.folder}, a repeat of {twin.folder})"  # not a second sample
        groups.setdefault(name, {})[run.seed] = run
    return (RunGroup(env, name, [*members.values()]) for name, members in groups.items())


def show(value: Any) -> str:
    """Format an option's value compactly, for use in a name."""
    if isinstance(value, tuple | list):
        return "x".join(map(show, value))
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _differing(options: list[dict[str, Any]]) -> list[str]:
    """An option that an older run lacks is None in a newer one, or else differs."""
    names = dict.fromkeys(name for own in options for name in own)
    return [name for name in names if len({json.dumps(x.get(name)) for x in options}) > 1]


def _flatten(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _find_runs(folders: Folders) -> list[Run]:
    roots = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    if not roots:
        raise ValueError("name at least one run or sweep")
    found: dict[Path, Path] = {}
    for root in roots:
        patterns = ("*/" * depth + metrics.NAME for depth in range(_DEPTH + 1))
        logs = [log for pattern in patterns for log in root.glob(pattern)]
        for folder in sorted((log.parent for log in logs), key=_in_natural_order) or [root]:
            found.setdefault(folder.resolve(), folder)
    return [
        Run(x, read_metrics(x), read_config(x)[1] if checkpoints(x) else None)
        for x in found.values()
    ]


def _in_natural_order(folder: Path) -> list[Any]:
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", str(folder))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
