"""`sweep.toml`: the latest sweep in a folder, and under `[[earlier]]` the others that it holds."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from jvec._cli.files import read_toml
from jvec._cli.options import TABLES, check_options
from jvec._cli.sweep_grid import read_grid, shared_values
from jvec.learn.extend import (
    clear_scratch,
    is_written_by_jvec,
    list_seeds,
    locked,
    show,
    write_toml,
)

NAME = "sweep.toml"
_OF_THE_LOG = ("eval_seeds", "eval_every", "checkpoint_every", "keep", "tensorboard")
SETTINGS = (*_OF_THE_LOG, "init_from", "data", "eval_env_options")
_MAY_CHANGE = {*_OF_THE_LOG, "grid", "seeds", "group_size", "total_frames", "backend"}

Definition = dict[str, Any]
"""One sweep's options. Its `"grid"` has a tuple of values for each axis."""


def read(file: Path, known: Collection[str] | None) -> list[Definition]:
    """Oldest first."""
    document = read_toml(file)
    earlier = document.pop("earlier", [])
    if not isinstance(earlier, list) or not all(isinstance(table, dict) for table in earlier):
        raise ValueError(f"{file}: earlier must be tables, each headed [[earlier]]")
    found = (check_options(file, x, known, (*TABLES, "grid")) for x in (*earlier, document))
    return [each | {"grid": read_grid(each.get("grid", {}), file)} for each in found]


def read_own(folder: Path) -> list[Definition]:
    """The sweeps that jvec has recorded in a folder."""
    file = folder / NAME
    is_own = file.is_file() and file.stat().st_size and is_written_by_jvec(file)
    return read(file, None) if is_own else []


def add(folder: Path, definitions: list[Definition]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, seconds=60):  # other processes may add sweeps of their own
        clear_scratch(folder)
        *earlier, latest = prune([*read_own(folder), *definitions])
        write_toml(folder / NAME, latest | ({"earlier": earlier} if earlier else {}))


def seeds_of(definition: Definition) -> list[int]:
    return list_seeds(definition.get("seeds", 5))


def widen(definition: Definition, axes: dict[str, tuple[Any, ...]], seeds: Any = ()) -> Definition:
    """With more values and seeds."""

    def join(old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
        known = set(map(show, old))
        return *old, *(value for value in new if show(value) not in known)

    grid = definition["grid"]
    grid = grid | {name: join(grid.get(name, ()), values) for name, values in axes.items()}
    seeds = join(seeds_of(definition), list_seeds(seeds))
    is_count = seeds == tuple(range(len(seeds)))
    return definition | {"grid": grid, "seeds": len(seeds) if is_count else seeds}


def prune(definitions: list[Definition]) -> list[Definition]:
    """Without those whose every run belongs to a later one."""
    return [
        each
        for index, each in enumerate(definitions, 1)
        if not any(_includes(later, each) for later in definitions[index:])
    ]


def varied_axes(definitions: list[Definition]) -> set[str]:
    """Those that have several values, in one sweep or between them."""

    def values(definition: Definition, name: str) -> tuple[Any, ...]:
        return definition["grid"].get(name, (shared_values(definition).get(name),))

    names = {name for each in definitions for name in each["grid"]}
    return {x for x in names if len({show(v) for each in definitions for v in values(each, x)}) > 1}


def _includes(outer: Definition, inner: Definition) -> bool:
    shared = [{k: v for k, v in x.items() if k not in _MAY_CHANGE} for x in (outer, inner)]
    wide, narrow = ({k: set(map(show, v)) for k, v in x["grid"].items()} for x in (outer, inner))
    return (
        shared[0] == shared[1]
        and wide.keys() == narrow.keys()
        and all(values <= wide[name] for name, values in narrow.items())
        and set(map(show, seeds_of(inner))) <= set(map(show, seeds_of(outer)))
    )
