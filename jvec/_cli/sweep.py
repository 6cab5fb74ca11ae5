"""`jvec sweep`."""

import dataclasses
import functools
import itertools
import math
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import tyro

import jvec
from jvec import learn
from jvec._cli.imports import Imports, in_working_folder
from jvec._cli.options import Count, FileName, Name, Pairs, gather, parse_list, whole
from jvec._cli.train import new_learner
from jvec.extend import as_count
from jvec.learn._own_code import NeedsCode, load_stored
from jvec.learn._runs.options_file import write_toml
from jvec.learn._runs.results import show
from jvec.learn._runs.sweeps import MAX_RUNS, plan

_SETTINGS = ("eval_seeds", "eval_every", "checkpoint_every", "keep", "tensorboard")
_FILE = "sweep.toml"

_Grid = Annotated[
    tuple[tuple[str, ...], ...], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="NAME=A,B ...")
]


def sweep(
    env: Name = None,
    /,
    out: FileName = None,
    seeds: Annotated[Name, tyro.conf.arg(metavar="COUNT|A,B")] = None,
    grid: _Grid = (),
    algorithm: Name = None,
    config: FileName = None,
    env_options: Pairs = (),
    resume: bool = False,
    group_size: Count = None,
    eval_seeds: Count = None,
    eval_every: Count = None,
    checkpoint_every: Count = None,
    keep: Count = None,
    tensorboard: bool = False,
    quiet: bool = False,
    host: bool = False,
    workers: Count = None,
    imports: Imports = (),
    learner: Any = None,  # see with_learner_flags
) -> None:
    """Train every combination of some options on several seeds, with a run folder for each.

    Args:
        env: An environment id, such as CartPole-v1, or module:name.
        out: The folder for the runs.
        seeds: How many training seeds, counting from 0, or a list. By default 5.
        grid: Values to try, such as learning_rate=3e-4,1e-3, algorithm=ppo,dqn or env.gravity=5,9.
        algorithm: As in jvec train.
        config: A TOML file of options, with a table [grid]. Flags override it.
        env_options: The environment's parameters, such as max_steps=200.
        resume: Go on with the sweep in --out.
        group_size: The most runs to vmap together. By default 32, or fewer if memory is short.
        eval_seeds: Seeds in each evaluation. By default 32; 0 turns evaluation off.
        eval_every: Frames between evaluations. By default, a twentieth of the budget.
        checkpoint_every: Frames between checkpoints. By default, there is one a minute.
        keep: Checkpoints to keep. By default 2.
        tensorboard: Write TensorBoard's files too.
        quiet: Show no progress.
        host: Take the id from Gymnasium. Such runs go one at a time.
        workers: Processes that share those simulators.
    """
    flags = {"env": env, "out": out, "algorithm": algorithm, **dataclasses.asdict(learner)}
    flags |= {"host": host or None, "workers": workers, "group_size": group_size, "seeds": None}
    given = eval_seeds, eval_every, checkpoint_every, keep, tensorboard or None
    flags |= zip(_SETTINGS, given, strict=True)
    is_stored = resume and out and not (env or config)
    file = Path(str(out), _FILE) if is_stored else config and Path(config)
    options = gather(file or None, flags, env_options, tables=("env_options", "grid"))
    options["grid"] = _read_grid(options.get("grid", {}), [*itertools.chain(*grid)])
    if seeds is not None:
        options["seeds"] = parse_list(seeds.strip("[]")) if not seeds.isdigit() else int(seeds)
    if "out" not in options or "env" not in options | options["grid"]:
        raise ValueError(
            "name an environment and a folder, as in: jvec sweep CartPole-v1 --out DIR"
        )
    folder, definition = Path(options.pop("out")), dict(options)
    if is_stored:
        _refuse_unallowed_code(options, folder)

    settings = {name: options.pop(name) for name in _SETTINGS if name in options}
    how = {"seeds": options.pop("seeds", 5), "resume": resume}
    size = as_count("group_size", options.pop("group_size", 32))
    learners = _make_learners(options.pop("grid"), options)
    plan(learners, folder, how["seeds"], resume, settings)
    folder.mkdir(parents=True, exist_ok=True)
    write_toml(folder / _FILE, definition)
    try:
        ends = learn.sweep(learners, folder, group_size=size, progress=not quiet, **how, **settings)
    except KeyboardInterrupt:
        again = shlex.join(["--out", str(folder), *(x for m in imports for x in ("--import", m))])
        raise KeyboardInterrupt(f"interrupted; go on with: jvec sweep --resume {again}") from None
    failed = sum(why is not None for why in ends.values())
    if failed == len(ends):
        raise FloatingPointError(f"every run in {folder} diverged")
    print(f"{folder}: {len(ends) - failed} runs finished" + f", {failed} diverged" * bool(failed))


def _read_grid(table: dict[str, Any], pairs: list[str]) -> dict[str, tuple[Any, ...]]:
    """The environment's parameters are named "env.NAME"."""
    grid: dict[str, Any] = {}
    for name, values in table.items():
        if name in ("env", "env_options") and isinstance(values, dict):
            grid |= {f"env.{key}": each for key, each in values.items()}
        else:
            grid[name.replace("-", "_")] = values
    grid = {name: whole(values) for name, values in grid.items()}
    typed = []
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--grid takes NAME=A,B, such as gamma=0.9,0.99; got {pair!r}")
        if (name := name.replace("-", "_")) in typed:
            raise ValueError(f"--grid gives {name} twice")
        typed.append(name)
        grid[name] = parse_list(text)
    for name, values in grid.items():
        if name in ("seed", "seeds"):
            raise ValueError("seeds are not part of the grid; give them as in --seeds 3,4")
        if not isinstance(values, tuple) or not values:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r:.80}")
        if len(set(map(show, values))) < len(values):
            raise ValueError(f"the grid repeats a value of {name}: {values!r:.200}")
    as_count("the size of the grid", math.prod(map(len, grid.values())), maximum=MAX_RUNS)
    return grid


def _make_learners(grid: dict[str, tuple[Any, ...]], shared: dict[str, Any]) -> dict[str, Any]:
    @functools.cache  # two calls of a factory may give functions that differ, and so two programs
    def first_env(*_: str) -> list[jvec.Env]:
        return []

    learners = {}
    for values in itertools.product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        parameters = {k.removeprefix("env."): v for k, v in chosen.items() if k.startswith("env.")}
        options = shared | {k: v for k, v in chosen.items() if not k.startswith("env.")}
        options["env_options"] = shared["env_options"] | parameters
        id = in_working_folder(str(options.pop("env")))
        learner: Any = new_learner(id, **options)
        envs = first_env(id, repr(options["env_options"]), repr(options.get("host")))
        envs.append(learner.env)
        name = ",".join(f"{k}={show(v)}" for k, v in chosen.items() if len(grid[k]) > 1)
        if (name := re.sub(r"[^\w=,.+-]", "-", name)) in learners:
            raise ValueError(f"two points of the grid would share the folder {name}")
        learners[name] = dataclasses.replace(learner, env=envs[0])
    return learners


def _refuse_unallowed_code(options: dict[str, Any], folder: Path) -> None:
    """The stored file was not typed by the user, so it may import nothing by itself."""
    for key in ("env", "algorithm"):
        for name in map(str, options["grid"].get(key, [options.get(key, "")])):
            try:
                if ":" in name and name not in jvec.list_envs():
                    load_stored(name)
            except NeedsCode as code:
                advice = f"add --import {code.module}" if code.module else "name it yourself"
                raise ValueError(f"the sweep in {folder} uses {name}; {advice}") from None
