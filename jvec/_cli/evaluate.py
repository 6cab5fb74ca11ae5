"""`jvec eval`."""

import dataclasses
import json as jsonlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import tyro

import jvec
from jvec import learn
from jvec._cli.env_options import change_env
from jvec._cli.files import read_seeds
from jvec._cli.imports import Imports
from jvec._cli.machine import choose_devices
from jvec._cli.options import Pairs, parse_pairs
from jvec._core.arguments import MAX_COUNT, as_count
from jvec._core.backends import Backend
from jvec._core.evaluation import MAX_SEEDS
from jvec.interop.host import HostEnv
from jvec.learn._protocol import initial_memory, play_seeds
from jvec.learn._runs.config import describe, differences, env_label, innermost_env
from jvec.learn._runs.metrics import number
from jvec.typing import PyTree


def evaluate(
    runs: list[Path],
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
    best: bool = False,
    env_options: Pairs = (),
    imports: Imports = (),
    versus: Annotated[str | None, tyro.conf.arg(metavar="PATH|random")] = None,
    random_moves: int = 0,
) -> None:
    """Play exactly one episode of a run's policy for each seed.

    Args:
        runs: The folders of runs, or checkpoints in them.
        seeds: How many seeds, counting from 0, or a file that lists them.
        against: A second run, or random legal play, to compare with on the same seeds.
        explore: Draw actions as in training, instead of taking the best.
        group: Score one group of agents, instead of all.
        step_cap: Steps after which an episode is given up; 10,000 if there is no time limit.
        num_envs: Worlds that play at a time.
        devices: Number of devices that share the seeds.
        cpu_cores: Make each CPU core, or --devices of them, a device.
        json: Print JSON, with each seed's return and length. Several runs give a list.
        backend: What steps the environment.
        best: Take the weights that had the best evaluation, instead of the latest.
        env_options: Play with other parameters of the environment, such as gravity=5.
        versus: A second run, or random legal play, to play each seed against from both seats.
        random_moves: With --versus, random steps that open each game, so that the games differ.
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
    if not runs:
        raise ValueError("Missing a run's folder, as in: jvec eval runs/first")
    if versus is not None and (against, group) != (None, None):
        raise ValueError("--versus plays head to head, so it takes neither --against nor --group")
    if random_moves and versus is None:
        raise ValueError("--random-moves is for a match; add --versus")
    other = against or versus
    changes, reports = parse_pairs(env_options), []
    opened = [_open(run, best, changes) for run in runs]
    rival = None if other in (None, "random") else _open(Path(other or ""), best, changes)
    for learner, _ in opened if rival else ():
        _check_pairing(learner, rival, other)

    for run, (learner, state) in zip(runs, opened, strict=True):
        frames = int(state.updates) * learner.frames_per_update
        report = {"run": str(run), "env": env_label(describe(learner)), "frames": frames}
        report["seeds"], label = list(chosen), f"{run}: " * (len(runs) > 1)
        if versus is not None:
            opening = {"random_moves": random_moves}
            match = _play_match((learner, state), rival, chosen, not explore, options | opening)
            reports.append(report | {"versus": versus} | _describe_match(match))
            if not json:
                print(f"{label}{match.summary()}")
            continue
        result = learn.evaluate(learner, state, chosen, greedy=not explore, **options)
        baseline = None
        if rival is not None:
            baseline = learn.evaluate(*rival, chosen, greedy=not explore, **options)
        elif against is not None:
            baseline = _play_at_random(learner.env, chosen, options)
        if not json:
            print(label + _as_text(result, baseline, group))
            continue
        report |= _describe(result, group)
        if baseline is not None:
            report["baseline"] = _describe(baseline, group)
            report["difference"] = _statistics(result.compare(baseline, group=group).difference)
        reports.append(report)
    if json:
        print(jsonlib.dumps(reports if len(runs) > 1 else reports[0], allow_nan=False))


def _open(folder: Path, best: bool, changes: dict[str, Any]) -> tuple[Any, PyTree]:
    learner, state = learn.open_run(folder, weights_only=True, best=best)
    if not changes:
        return learner, state
    changed = dataclasses.replace(learner, env=change_env(learner.env, changes))
    with warnings.catch_warnings(action="ignore"):  # they were given a moment ago
        return learn.open_run(folder, changed, weights_only=True, best=best)


def _play_at_random(env: jvec.Env, seeds: Sequence[int], options: Any) -> jvec.Evaluation:
    if isinstance(env, HostEnv):
        return env.evaluate(jvec.random_policy(env), seeds, **options)
    policy = jvec.random_policy(env, legal=True)  # the learner obeys the mask too
    return jvec.evaluate(env, policy, seeds, **options)


def _play_match(own: Any, rival: Any, seeds: Sequence[int], greedy: bool, options: Any) -> Any:
    """`own` and `rival` are each a learner and its state. Without a rival, it is random play."""
    (learner, state), memory = own, None
    if isinstance(learner.env, HostEnv):
        raise ValueError("--versus needs a game for two, and a host simulator has one agent")
    versus: jvec.Policy = jvec.random_policy(learner.env, legal=True)
    if rival is not None:
        versus, memory = rival[0].policy(rival[1], greedy=greedy), initial_memory(rival[0])
    policy = learner.policy(state, greedy=greedy)
    return play_seeds(learner, policy, seeds, versus=versus, versus_memory=memory, **options)


def _describe_match(match: jvec.Match) -> dict[str, Any]:
    summary = match.summary()
    rates = {name: getattr(summary, name) for name in ("wins", "draws", "losses", "score")}
    return {
        "returns": _numbers(match.returns),
        "opponent_returns": _numbers(match.opponent_returns),
        **{k: {"rate": number(x.rate), "interval": _numbers(x.interval)} for k, x in rates.items()},
        "caveats": summary.caveats,
    }


def _as_text(result: jvec.Evaluation, baseline: jvec.Evaluation | None, group: str | None) -> str:
    if baseline is not None:
        return str(result.compare(baseline, group=group))
    means = ", ".join(
        f"{name} {np.asarray(x, float).mean():.4g}" for name, x in result.info.items()
    )
    return str(result.summary(group=group)) + f"\nmean info at the end: {means}" * bool(means)


def _choose_seeds(text: str) -> Sequence[int]:
    if re.fullmatch("[-+]?[0-9]+", text):
        return range(as_count("--seeds", int(text), maximum=MAX_SEEDS))
    if not Path(text).exists():
        raise FileNotFoundError(f"--seeds takes a count or a file, and there is no file {text!r}")
    return read_seeds(Path(text))


def _check_pairing(learner: Any, rival: Any, folder: str | None) -> None:
    """Wrappers may differ, but seeds pair only within one environment."""
    theirs, ours = (innermost_env(describe(each)) for each in (rival[0], learner))
    for name, there, here in differences(theirs, ours, "env"):
        raise ValueError(
            f"a paired comparison needs one environment, but in {folder} {name} is {there!r}, "
            f"not {here!r}"
        )


def _describe(result: jvec.Evaluation, group: str | None) -> dict[str, Any]:
    return {
        "returns": _numbers(result.scores(group)),
        "lengths": np.asarray(result.lengths).tolist(),
        "agent_returns": jax.tree.map(_numbers, result.returns),
        "unfinished": np.asarray(result.unfinished).tolist(),
        "info": jax.tree.map(_numbers, result.info),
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
