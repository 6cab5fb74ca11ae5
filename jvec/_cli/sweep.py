"""`jvec sweep`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated, Any

import tyro

from jvec._cli import sweep_file
from jvec._cli.imports import Imports, check_allowed, check_named_code
from jvec._cli.options import (
    TABLES,
    Count,
    FileName,
    Name,
    Pairs,
    parse_list,
    parse_value,
    with_flags,
)
from jvec._cli.sweep_file import SETTINGS, Definition
from jvec._cli.sweep_grid import Point, make_points, name_points, parse_grid
from jvec.extend import as_count
from jvec.learn.extend import Member, plan_sweep, train_sweep

_Grid = Annotated[Pairs, tyro.conf.arg(metavar="NAME=A,B ...")]


def sweep(
    env: Name = None,
    /,
    out: FileName = None,
    seeds: Annotated[Name, tyro.conf.arg(metavar="COUNT|A,B")] = None,
    grid: _Grid = (),
    algorithm: Name = None,
    config: FileName = None,
    env_options: Pairs = (),
    curriculum_options: Pairs = (),
    init_from: FileName = None,
    data: FileName = None,
    eval_env_options: Pairs = (),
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
        curriculum_options: Those of --curriculum. In the grid they are like curriculum.capacity.
        init_from: As in jvec train. With this or the next two, runs go one at a time.
        data: As in jvec train.
        eval_env_options: As in jvec train.
        resume: Go on with the sweeps in --out. More seeds or values add their runs.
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
    given: tuple[Any, ...] = eval_seeds, eval_every, checkpoint_every, keep, tensorboard or None
    given += init_from, data, None
    flags |= zip(SETTINGS, given, strict=True)
    is_stored = bool(resume and out and not (env or config))
    file = Path(str(out), sweep_file.NAME) if is_stored else Path(config) if config else None
    written = sweep_file.read(file, flags) if file else [{"grid": {}}]
    names = [x for each in written for key in ("env", "algorithm") for x in _used(each, key, flags)]
    if is_stored:
        check_allowed(f"the sweep in {out}", names)
    elif file:
        check_named_code(file, names)

    tables = dict(zip(TABLES, (env_options, eval_env_options, curriculum_options), strict=True))
    definitions = [with_flags(each, flags, tables) for each in written]
    axes, chosen = parse_grid(grid), {} if seeds is None else {"seeds": _parse_seeds(seeds)}
    if is_stored:
        definitions += [sweep_file.widen(each, axes, **chosen) for each in definitions]
    else:
        definitions = [each | chosen | {"grid": each["grid"] | axes} for each in definitions]
    out = [each.pop("out", None) for each in definitions][-1]
    if out is None or any("env" not in each | each["grid"] for each in definitions):
        raise ValueError(
            "name an environment and a folder, as in: jvec sweep CartPole-v1 --out DIR"
        )
    try:
        ends = _run(sweep_file.prune(definitions), folder := Path(out), resume, not quiet)
    except KeyboardInterrupt:
        again = shlex.join(["--out", out, *(x for m in imports for x in ("--import", m))])
        raise KeyboardInterrupt(f"interrupted; go on with: jvec sweep --resume {again}") from None
    failed = sum(why is not None for why in ends.values())
    if failed == len(ends):
        raise FloatingPointError(f"every run in {folder} diverged")
    print(f"{folder}: {len(ends) - failed} runs finished" + f", {failed} diverged" * bool(failed))


def _used(written: Definition, key: str, flags: dict[str, Any]) -> tuple[Any, ...]:
    """A file's values of an option, unless a flag replaces them."""
    return written["grid"].get(key, (written.get(key),) if flags[key] is None else ())


def _parse_seeds(text: str) -> Any:
    """A count, or else a list."""
    return parse_list(text.strip("[]"), "--seeds") if {*",["} & {*text} else parse_value(text)


def _run(
    definitions: list[Definition], folder: Path, resume: bool, progress: bool
) -> dict[Path, str | None]:
    """The latest sweep goes first, and has the say on a run that several of them include."""

    def plan(definition: Definition, points: list[Point], taken: Any) -> list[Member]:
        learners, seeds = name_points(points, varied, folder), sweep_file.seeds_of(definition)
        settings = {name: definition[name] for name in SETTINGS if name in definition}
        return plan_sweep(learners, folder, seeds, resume, settings, taken)

    varied = sweep_file.varied_axes([*sweep_file.read_own(folder), *definitions])
    work = [(each, make_points(each)) for each in reversed(definitions)]
    sizes = [as_count("group_size", each.get("group_size", 32)) for each, _ in work]
    checked: set[Path] = set()
    for definition, points in work:
        checked |= {member.folder for member in plan(definition, points, checked)}
    sweep_file.add(folder, definitions)
    ends: dict[Path, str | None] = {}
    for (definition, points), size in zip(work, sizes, strict=True):
        ends |= train_sweep(plan(definition, points, ends), size, progress)
    return ends
