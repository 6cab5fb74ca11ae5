"""A sweep's grid: its axes, the learner at each point, and the folder that the point gets."""

import dataclasses
import itertools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import jvec
from jvec._cli.imports import in_working_folder
from jvec._cli.options import Pairs, by_name, parse_list, split_pairs, whole
from jvec._cli.train import new_learner
from jvec.extend import as_count
from jvec.learn.extend import MAX_RUNS, Settings, check_learner, checkpoints, read_config, show

Grid = dict[str, tuple[Any, ...]]
"""The values of each axis. The environment's parameters are named "env.NAME"."""

_OWNERS = "env", "curriculum"  # of options with a dot in their names
_OF_THE_SWEEP = {"grid", "seeds", "group_size", *(x.name for x in dataclasses.fields(Settings))}


class Point(NamedTuple):
    learner: Any
    chosen: dict[str, Any]
    """Its value on each axis."""
    shared: dict[str, Any]


def read_grid(table: dict[str, Any], file: Path) -> Grid:
    items: list[tuple[str, Any]] = []
    for name, values in table.items():
        is_nested = (owner := name.removesuffix("_options")) in _OWNERS and isinstance(values, dict)
        items += [(f"{owner}.{k}", v) for k, v in values.items()] if is_nested else [(name, values)]
    return _checked(by_name(f"[grid] in {file}", ((k, whole(v)) for k, v in items)))


def parse_grid(pairs: Pairs) -> Grid:
    texts = split_pairs(pairs, "--grid", "NAME=A,B, such as gamma=0.9,0.99")
    return _checked({name: parse_list(text, f"--grid {name}") for name, text in texts.items()})


def _checked(grid: dict[str, Any]) -> Grid:
    for name, values in grid.items():
        if name in ("seed", "seeds"):
            raise ValueError("seeds are not part of the grid; give them as in --seeds 3,4")
        if not isinstance(values, tuple) or not values:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r:.80}")
        if len(set(map(show, values))) < len(values):
            raise ValueError(f"the grid repeats a value of {name}: {values!r:.200}")
    return grid


def shared_values(definition: dict[str, Any]) -> dict[str, Any]:
    """The learner's and the environment's options outside the grid, named as its axes are."""
    shared = {name: value for name, value in definition.items() if name not in _OF_THE_SWEEP}
    for owner in _OWNERS:
        shared |= {f"{owner}.{name}": x for name, x in shared.pop(f"{owner}_options", {}).items()}
    return shared


def make_points(definition: dict[str, Any]) -> list[Point]:
    grid, shared, points = definition["grid"], shared_values(definition), []
    as_count("the size of the grid", math.prod(map(len, grid.values())), maximum=MAX_RUNS)
    # Two calls of a factory may give functions that differ, and so two programs.
    envs: dict[str, jvec.Env] = {}
    for values in itertools.product(*grid.values()):
        options = shared | (chosen := dict(zip(grid, values, strict=True)))
        for owner in _OWNERS:
            names = [name for name in options if name.startswith(f"{owner}.")]
            options[f"{owner}_options"] = {x.partition(".")[2]: options.pop(x) for x in names}
        id = in_working_folder(str(options.pop("env")))
        learner: Any = new_learner(id, **options)
        env = envs.setdefault(repr((id, options["env_options"], options.get("host"))), learner.env)
        points.append(Point(dataclasses.replace(learner, env=env), chosen, shared))
    return points


def name_points(points: list[Point], varied: set[str], folder: Path) -> dict[str, Any]:
    """Each learner, by the start of its folders' names, which has the axes that are `varied`.

    A point that began under another grid keeps the name that it got there.
    """
    runs = filter(checkpoints, sorted(folder.glob("*seed=*")))
    begun = {run.name.rpartition("seed=")[0].removesuffix(","): run for run in runs}
    schemes = dict.fromkeys(tuple(re.findall("(?:^|,)([^,=]+)=", name)) for name in begun)
    learners = {}
    for point in points:
        name = _name(point, tuple(axis for axis in point.chosen if axis in varied))
        if name not in begun:
            known = (_name(point, axes) for axes in schemes)
            others = (x for x in known if x in begun and x not in learners)
            name = next((x for x in others if _is_run_of(begun[x], point)), name)
        if name in learners:
            raise ValueError(f"two points of the grid would share the folder {name}")
        learners[name] = point.learner
    return learners


def _name(point: Point, axes: tuple[str, ...]) -> str:
    def value(axis: str) -> Any:
        owner = point.learner.env if axis.startswith("env.") else point.learner
        return given[axis] if axis in given else getattr(owner, axis.removeprefix("env."), None)

    given = point.shared | point.chosen
    return re.sub(r"[^\w=,.+-]", "-", ",".join(f"{axis}={show(value(axis))}" for axis in axes))


def _is_run_of(run: Path, point: Point) -> bool:
    config = read_config(run)[1]
    try:
        check_learner(run, config, point.learner)
    except ValueError:
        return False
    stored = {"backend": "auto"} | config["learner"]["options"]
    free = point.chosen.keys() & {"backend", "total_frames"}  # a resumed run may change these
    return all(stored[name] == point.chosen[name] for name in free)
