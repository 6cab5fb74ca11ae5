"""`jvec eval`."""

import json as jsonlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import tyro

import jvec
from jvec import learn
from jvec._cli.files import read_seeds
from jvec._cli.imports import Imports
from jvec._cli.machine import choose_devices
from jvec._core.arguments import MAX_COUNT, as_count
from jvec._core.backends import Backend
from jvec._core.evaluation import MAX_SEEDS
from jvec.interop.host import HostEnv
from jvec.learn._runs.config import describe, differences, env_label, innermost_env
from jvec.learn._runs.metrics import number
from jvec.typing import PyTree


def evaluate(
    run: Path,
    /,
    seeds: Annotated[str, tyro.conf.arg(metavar="COUNT|FILE")] = "100",
    against: Annotated[str | None, tyro.conf.arg(metavar="PATH|random")] = None,
    explore: bool = False,
    group: str | None = None,
    step_cap: int | None = None,
    num_envs: int | None = None,
    devices: int | None = None,
    cpu_cores: bool = False,
    json: bool = False,
    backend: Backend = "auto",
    imports: Imports = (),
) -> None:
    """Play exactly one episode of a run's policy for each seed.

    Args:
        run: A run's folder, or one of its checkpoints.
        seeds: How many seeds, counting from 0, or a file that lists them.
        against: A second run, or random legal play, to compare with on the same seeds.
        explore: Draw actions as in training, instead of taking the best.
        group: Score one group of agents, instead of all.
        step_cap: Steps after which an episode is given up; 10,000 if there is no time limit.
        num_envs: Worlds that play at a time.
        devices: Number of devices that share the seeds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        json: Print JSON, with each seed's return and length.
        backend: What steps the environment.
    """
    options: Any = {
        "devices": choose_devices(devices, cpu_cores),
        "step_cap": step_cap,
        "num_envs": num_envs,
        "backend": backend,
    }
    chosen = _choose_seeds(seeds)
    if step_cap is not None:
        as_count("--step-cap", step_cap, maximum=MAX_COUNT)
    learner, state = learn.open_run(run, weights_only=True)
    rival = None if against in (None, "random") else _open_rival(Path(against or ""), learner)

    result, baseline = learn.evaluate(learner, state, chosen, greedy=not explore, **options), None
    if rival is not None:
        baseline = learn.evaluate(*rival, chosen, greedy=not explore, **options)
    elif against is not None and isinstance(learner.env, HostEnv):
        baseline = learner.env.evaluate(jvec.random_policy(learner.env), chosen, **options)
    elif against is not None:
        policy = jvec.random_policy(learner.env, legal=True)  # the learner obeys the mask too
        baseline = jvec.evaluate(learner.env, policy, chosen, **options)

    if not json:
        print(
            result.summary(group=group)
            if baseline is None
            else result.compare(baseline, group=group)
        )
        return
    report = {
        "env": env_label(describe(learner)),
        "frames": int(state.updates) * learner.frames_per_update,
        "seeds": list(chosen),
        **_describe(result, group),
    }
    if baseline is not None:
        report["baseline"] = _describe(baseline, group)
        report["difference"] = _statistics(result.compare(baseline, group=group).difference)
    print(jsonlib.dumps(report, allow_nan=False))


def _choose_seeds(text: str) -> Sequence[int]:
    if re.fullmatch("[-+]?[0-9]+", text):
        return range(as_count("--seeds", int(text), maximum=MAX_SEEDS))
    if not Path(text).exists():
        raise FileNotFoundError(f"--seeds takes a count or a file, and there is no file {text!r}")
    return read_seeds(Path(text))


def _open_rival(folder: Path, learner: learn.Algorithm[Any]) -> tuple[learn.Algorithm[Any], PyTree]:
    """Wrappers may differ, but seeds pair only within one environment."""
    rival, state = learn.open_run(folder, weights_only=True)
    theirs, ours = (innermost_env(describe(each)) for each in (rival, learner))
    for name, there, here in differences(theirs, ours, "env"):
        raise ValueError(
            f"a paired comparison needs one environment, but in {folder} {name} is {there!r}, "
            f"not {here!r}"
        )
    return rival, state


def _describe(result: jvec.Evaluation, group: str | None) -> dict[str, Any]:
    return {
        "returns": _numbers(result.scores(group)),
        "lengths": np.asarray(result.lengths).tolist(),
        "agent_returns": jax.tree.map(_numbers, result.returns),
        "unfinished": np.asarray(result.unfinished).tolist(),
        **_statistics(result.summary(group=group)),
    }


def _statistics(summary: jvec.Summary) -> dict[str, Any]:
    return {
        "mean": number(summary.mean),
        "interquartile_mean": number(summary.interquartile_mean),
        "interval": _numbers(summary.interval),
    }


def _numbers(array: Any) -> Any:
    """Nested lists, with null for NaN and infinity."""
    array = np.asarray(array, np.float64)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
