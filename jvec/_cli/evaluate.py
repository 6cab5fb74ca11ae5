"""`jvec eval`."""

import dataclasses
import json as jsonlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import tyro

import jvec
from jvec import learn
from jvec._cli.files import read_seeds
from jvec._cli.imports import Imports
from jvec._cli.machine import choose_devices
from jvec._cli.options import Pairs, parse_pairs
from jvec.extend import MAX_COUNT, MAX_SEEDS, Backend, as_count, with_entries
from jvec.learn.extend import (
    POLICY_NAMES,
    against_random,
    change_env,
    count_choosing_seeds,
    describe,
    differences,
    env_label,
    initial_memory,
    innermost_env,
    is_game_for_two,
    number,
    play_seeds,
    reward_wrappers,
    score_one_way,
    without_shaping,
)
from jvec.learn.sources import as_source
from jvec.typing import PyTree


class _Player(NamedTuple):
    folder: Path
    learner: Any
    state: PyTree
    greedy: bool

    def policy(self) -> jvec.Policy:
        return self.learner.policy(self.state, greedy=self.greedy)

    def score(self, seeds: Sequence[int], options: Any) -> jvec.Evaluation:
        return score_one_way(self.learner, self.state, seeds, greedy=self.greedy, **options)

    def __str__(self) -> str:
        against = " against random play, from both seats" * is_game_for_two(self.learner.env)
        return f"{self.folder} played with {POLICY_NAMES[self.greedy]} actions{against}"


def evaluate(
    runs: list[Path],
    /,
    seeds: Annotated[str, tyro.conf.arg(metavar="COUNT|FILE")] = "100",
    against: Annotated[str | None, tyro.conf.arg(metavar="PATH|random")] = None,
    explore: bool = False,
    greedy: bool = False,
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
        seeds: How many seeds, or a file that lists them. A count starts from 0, or with --best
            after the seeds that chose the weights.
        against: A second run, or random legal play, to compare with on the same seeds.
        explore: Sample actions as in training, whichever way the run reports.
        greedy: Take the most likely actions, whichever way the run reports.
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
    if step_cap is not None:
        as_count("--step-cap", step_cap, maximum=MAX_COUNT)
    if not runs:
        raise ValueError("Missing a run's folder, as in: jvec eval runs/first")
    if versus is not None and (against, group) != (None, None):
        raise ValueError("--versus plays head to head, so it takes neither --against nor --group")
    if random_moves and versus is None:
        raise ValueError("--random-moves is for a match; add --versus")
    changes, other = parse_pairs(env_options), against or versus
    folders = [*runs, *([] if other in (None, "random") else [Path(other or "")])]
    chosen = _choose_seeds(seeds, folders, best)
    players = [
        _Player(x, *open_policy(x, best, changes), choose_greedy(x, best, greedy, explore))
        for x in folders
    ]
    rival = players.pop() if len(folders) > len(runs) else None
    for player in players if rival else ():
        _check_pairing(player, rival)
    notes = []
    if against and rival and any(_differ_in_rewards(x, rival) for x in players):
        *players, rival = _on_own_rewards([*players, rival])
        notes = ["their reward wrappers differ, so the rewards are the environment's own"]

    reports = []
    for player in players:
        frames = int(player.state.updates) * player.learner.frames_per_update
        report: dict[str, Any] = {"run": str(player.folder)}
        report["env"] = env_label(describe(player.learner))
        report |= {"frames": frames, "seeds": list(chosen), "policy": POLICY_NAMES[player.greedy]}
        if versus is not None:
            match = _play_match(player, rival, chosen, options | {"random_moves": random_moves})
            report |= {"versus": versus} | _describe_match(match)
            lines = [match.summary(), f"{player.folder} played with {report['policy']} actions"]
        else:
            result, baseline = player.score(chosen, options), None
            report |= _describe(result, group)
            if against is not None:
                baseline = _play_baseline(player, rival, chosen, options)
                report["baseline"] = _describe(baseline, group)
                report["difference"] = _statistics(result.compare(baseline, group=group).difference)
            lines = [_as_text(result, baseline, group), *filter(None, (player, rival)), *notes]
        if json:
            reports.append(report)
        else:
            print(f"{player.folder}: " * (len(runs) > 1) + "\n".join(map(str, lines)))
    if json:
        print(jsonlib.dumps(reports if len(runs) > 1 else reports[0], allow_nan=False))


def choose_greedy(folder: Path, best: bool, greedy: bool, explore: bool) -> bool:
    """By the flags, or else as the run reports."""
    if greedy and explore:
        raise ValueError("choose one of --greedy and --explore")
    return greedy or (not explore and learn.is_greedy_better(folder, best=best))


def open_policy(folder: Path, best: bool, changes: dict[str, Any]) -> tuple[Any, PyTree]:
    learner, state = learn.open_run(folder, weights_only=True, best=best)
    if not changes:
        return learner, state
    changed = dataclasses.replace(learner, env=change_env(learner.env, changes))
    with warnings.catch_warnings(action="ignore"):  # they were given a moment ago
        return learn.open_run(folder, changed, weights_only=True, best=best)


def _play_baseline(
    own: _Player, rival: _Player | None, seeds: Sequence[int], options: Any
) -> jvec.Evaluation:
    """Without a rival, it is random play."""
    env = own.learner.env
    if rival is not None:
        return rival.score(seeds, options)
    source = as_source(env)
    policy = jvec.random_policy(env, legal=source.is_pure)  # the learner obeys any mask too
    if is_game_for_two(env):
        return against_random(own.learner, policy, seeds, **options)
    return source.evaluate(policy, seeds, **options)


def _play_match(own: _Player, rival: _Player | None, seeds: Sequence[int], options: Any) -> Any:
    """Without a rival, it is against random play."""
    if not as_source(own.learner.env).is_pure:
        raise ValueError("--versus needs a game for two, and a host simulator has one agent")
    versus = rival.policy() if rival else jvec.random_policy(own.learner.env, legal=True)
    memory = initial_memory(rival.learner) if rival else None
    return play_seeds(
        own.learner, own.policy(), seeds, versus=versus, versus_memory=memory, **options
    )


def _describe_match(match: jvec.Match) -> dict[str, Any]:
    summary = match.summary()
    rates = {name: getattr(summary, name) for name in ("wins", "draws", "losses", "score")}
    return {
        "samples": summary.samples,
        "returns": _numbers(match.returns),
        "opponent_returns": _numbers(match.opponent_returns),
        **{k: {"rate": number(x.rate), "interval": _numbers(x.interval)} for k, x in rates.items()},
        "caveats": summary.caveats,
    }


def _as_text(result: jvec.Evaluation, baseline: jvec.Evaluation | None, group: str | None) -> str:
    if baseline is not None:
        return str(result.compare(baseline, group=group))
    info = with_entries(result.info, result.lengths.ndim)
    means = ", ".join(f"{name} {np.asarray(x, float).mean():.4g}" for name, x in info.items())
    return str(result.summary(group=group)) + f"\nmean info at the end: {means}" * bool(means)


def _choose_seeds(text: str, folders: list[Path], best: bool) -> Sequence[int]:
    """The best weights would score too well on the seeds that chose them."""
    is_count = re.fullmatch("[-+]?[0-9]+", text)
    count = as_count("--seeds", int(text), maximum=MAX_SEEDS) if is_count else None
    used = max(count_choosing_seeds(folder, best) for folder in folders)
    if count is not None:
        return range(used, used + count)
    if not Path(text).exists():
        raise FileNotFoundError(f"--seeds takes a count or a file, and there is no file {text!r}")
    seeds = read_seeds(Path(text))
    if any(0 <= seed < used for seed in seeds):
        warnings.warn(f"{text} has seeds below {used}, which chose the best weights", stacklevel=2)
    return seeds


def _check_pairing(own: _Player, rival: Any) -> None:
    """Wrappers may differ, but seeds pair only within one environment."""
    theirs, ours = (innermost_env(describe(each.learner)) for each in (rival, own))
    for name, there, here in differences(theirs, ours, "env"):
        raise ValueError(
            f"a paired comparison needs one environment, but in {rival.folder} {name} is "
            f"{there!r}, not {here!r}"
        )


def _differ_in_rewards(*players: _Player) -> bool:
    def rewards(player: _Player) -> list[Any]:
        layers = map(describe, reward_wrappers(player.learner.env))
        return [layer | {"options": layer["options"] | {"env": None}} for layer in layers]

    return any(rewards(player) != rewards(players[0]) for player in players)


def _on_own_rewards(players: list[_Player]) -> list[_Player]:
    """Without the wrappers that only shape rewards. Any other that may change them is refused."""
    players = [
        x._replace(learner=dataclasses.replace(x.learner, env=without_shaping(x.learner.env)))
        for x in players
    ]
    if _differ_in_rewards(*players):
        names = {type(layer).__name__ for x in players for layer in reward_wrappers(x.learner.env)}
        raise ValueError(
            f"a paired comparison needs the same rewards, but the runs differ in "
            f"{' and '.join(sorted(names))}, which can change them; evaluate each run alone"
        )
    return players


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
