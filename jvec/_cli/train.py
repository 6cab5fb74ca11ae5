"""`jvec train`."""

import dataclasses
import itertools
import re
import shlex
from pathlib import Path
from typing import Any

import jvec
from jvec import learn
from jvec._cli.imports import Imports, check_named_code, in_working_folder
from jvec._cli.machine import choose_devices
from jvec._cli.options import TABLES, Count, FileName, Name, Pairs, read_options, with_flags
from jvec.extend import check_field_names
from jvec.interop.host import HostEnv, SimulatorError
from jvec.learn.extend import (
    Entry,
    algorithm_name,
    build_learner,
    change_env,
    checkpoints,
    count_updates,
    env_label,
    find_algorithm,
    last_row,
    load_named,
    make_env,
    read_config,
    source_of,
)

_SETTINGS = (
    "seed",
    "eval_seeds",
    "eval_every",
    "checkpoint_every",
    "keep",
    "stop_at",
    "tensorboard",
    "init_from",
    "data",
    "eval_env_options",
)


def train(
    env: Name = None,
    /,
    out: FileName = None,
    seed: Count = None,
    algorithm: Name = None,
    config: FileName = None,
    env_options: Pairs = (),
    curriculum_options: Pairs = (),
    init_from: FileName = None,
    data: FileName = None,
    eval_env_options: Pairs = (),
    resume: bool = False,
    overwrite: bool = False,
    eval_seeds: Count = None,
    eval_every: Count = None,
    checkpoint_every: Count = None,
    keep: Count = None,
    stop_at: Count = None,
    devices: int | None = None,
    cpu_cores: bool = False,
    quiet: bool = False,
    host: bool = False,
    workers: Count = None,
    tensorboard: bool = False,
    imports: Imports = (),
    learner: Any = None,  # see with_learner_flags
) -> None:
    """Train a policy, and keep its metrics and checkpoints in a folder.

    Args:
        env: An environment id, such as CartPole-v1, or module:name of a class or a factory.
        out: The run's folder. By default, a new one in runs/.
        seed: Sets the weights, the worlds and all noise. By default 0.
        algorithm: ppo, which is the default, mappo, pqn, pqn-vdn, dqn, sac, td3, alphazero, or
            module:name.
        config: A TOML file of options. Flags override it.
        env_options: The environment's parameters, such as max_steps=200.
        curriculum_options: Those of --curriculum, such as capacity=512.
        init_from: A run or checkpoint, from whose weights and statistics this one starts.
        data: An .npz file, or minari:ID, with which the replay buffer starts.
        eval_env_options: Parameters that only the evaluations have, such as g=11.
        resume: Go on from the latest checkpoint, with the options that are stored in it.
        overwrite: Replace the run in --out.
        eval_seeds: Seeds in each evaluation. By default 32; 0 turns evaluation off.
        eval_every: Frames between evaluations. By default, a twentieth of the budget.
        checkpoint_every: Frames between checkpoints. By default, there is one a minute.
        keep: Checkpoints to keep. By default 2.
        stop_at: Stop at this many frames, to be resumed later.
        devices: Number of devices that share the worlds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        quiet: Show no progress.
        host: Take the id from Gymnasium, and step its simulators on the host.
        workers: Processes that share those simulators. By default none: they run in this one.
        tensorboard: Write the metrics for TensorBoard too.
    """
    chosen = choose_devices(devices, cpu_cores)
    counts = (seed, eval_seeds, eval_every, checkpoint_every, keep, stop_at, tensorboard or None)
    flags = {"env": env, "out": out, "algorithm": algorithm, **dataclasses.asdict(learner)}
    flags |= {"host": host or None, "workers": workers}
    flags |= zip(_SETTINGS, (*counts, init_from, data, None), strict=True)
    written = {} if config is None else read_options(Path(config), flags)
    if config is not None:
        names = [written.get(name) for name in ("env", "algorithm") if flags[name] is None]
        check_named_code(Path(config), names)
    tables = env_options, eval_env_options, curriculum_options
    options = with_flags(written, flags, dict(zip(TABLES, tables, strict=True)))
    settings = {name: options.pop(name, None) for name in _SETTINGS}
    id, out = options.pop("env", None), options.pop("out", None)
    if id is None and not (resume and out):
        raise ValueError(
            "name the run to resume, as in: jvec train --resume --out FOLDER"
            if resume
            else "name an environment, as in: jvec train CartPole-v1"
        )
    if overwrite and not out:
        raise ValueError("--overwrite needs --out, to name the run that it replaces")

    for name in (id, options.get("algorithm")):
        if name and ":" in name and not options.get("host") and name not in jvec.list_envs():
            load_named(in_working_folder(name))  # which also lets the stored run use it
            imports = tuple(dict.fromkeys([*imports, name.partition(":")[0]]))

    stem = f"{id}-{options.get('algorithm', 'ppo')}-seed{settings['seed'] or 0}"
    folder = Path(out) if out else _default_folder(re.sub("[/:]", "-", stem), resume)
    made = _stored_learner(folder, id, **options) if resume else new_learner(id, **options)
    try:
        state = learn.run(
            made,
            folder,
            resume=resume,
            overwrite=overwrite,
            devices=chosen,
            progress=not quiet,
            **settings,
        )
    except KeyboardInterrupt:
        hint = f"; {_how_to_resume(folder, imports)}" if checkpoints(folder) else ""
        raise KeyboardInterrupt(f"interrupted{hint}") from None
    except SimulatorError as error:
        hint = f"; {_how_to_resume(folder, imports)}" if checkpoints(folder) else ""
        raise SimulatorError(f"{str(error).splitlines()[0]}{hint}") from None
    print(_outcome(made, folder, int(state.updates), imports))


def _default_folder(stem: str, resume: bool) -> Path:
    """The first unused name, or for resuming the one before it."""
    names = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    latest = Path("runs", stem)
    while (name := next(names)).exists():
        latest = name
    return latest if resume else name


def _stored_learner(
    folder: Path,
    id: str | None,
    *,
    env_options: dict[str, Any],
    algorithm: str | None = None,
    host: bool | None = None,
    workers: int | None = None,
    curriculum_options: dict[str, Any] | None = None,
    **options: Any,
) -> learn.Algorithm[Any]:
    """The run's learner, with the options given now. `learn.run` refuses any that differ."""
    config = read_config(folder)[1]
    stored, name = build_learner(folder, config), algorithm_name(config["learner"])
    names = {"ppo", "mappo"} if options.get("central_critic") else {name}
    if algorithm is not None and algorithm not in names and ":" not in algorithm:
        raise ValueError(f"the run in {folder} uses {name}, not {algorithm}")
    env, id = stored.env, id or env_label(config["learner"])
    if isinstance(env, HostEnv):
        own = env.simulators
        workers = own.workers if workers is None else workers
        env = make_env(id, {**own.options, **env_options}, host is not False, workers)
    elif id == getattr(source_of(env), "id", None) and not env_options:
        pass
    elif id != env_label(config["learner"]) or host or workers:
        env = make_env(id, env_options, bool(host), workers or 0)
    else:
        env = change_env(env, env_options)
    if curriculum_options:
        chosen = options.get("curriculum", getattr(stored, "curriculum", None))
        options["curriculum"] = learn.curricula.make(chosen, **curriculum_options)
    check_field_names(type(stored), options)
    return dataclasses.replace(stored, env=env, **_unwrap(type(stored), options))


def new_learner(id: str, algorithm: str = "ppo", **options: Any) -> learn.Algorithm[Any]:
    if changes := options.pop("curriculum_options", None):
        options["curriculum"] = learn.curricula.make(options.get("curriculum"), **changes)
    if isinstance(found := find_algorithm(in_working_folder(str(algorithm))), Entry):
        options = _unwrap(found.cls, options)
    return learn.make(id, algorithm, **options)


def _unwrap(cls: type[Any], options: dict[str, Any]) -> dict[str, Any]:
    """A flag such as --hidden gives a tuple, even to an algorithm that wants one number."""
    scalars = {field.name for field in dataclasses.fields(cls) if field.type in (int, "int")}
    return {
        name: value[0]
        if name in scalars and isinstance(value, tuple) and len(value) == 1
        else value
        for name, value in options.items()
    }


def _outcome(learner: learn.Algorithm[Any], folder: Path, updates: int, imports: Imports) -> str:
    frames = f"{folder}: {updates * learner.frames_per_update:,} frames"
    if updates < count_updates(learner):
        return f"{frames} of {learner.total_frames:,}; {_how_to_resume(folder, imports)}"
    row = last_row(folder)
    if row.get("eval_return") is None:
        return frames
    unfinished = f" ({row['eval_unfinished']:,} episodes unfinished)" * bool(row["eval_unfinished"])
    way = f" with {row['eval_policy']} actions" if "eval_policy" in row else ""  # an older run
    return f"{frames}, evaluation return {row['eval_return']:.4g}{way}{unfinished}"


def _how_to_resume(folder: Path, imports: Imports) -> str:
    flags = [word for name in imports for word in ("--import", name)]
    return f"go on with: jvec train --resume {shlex.join(['--out', str(folder), *flags])}"
