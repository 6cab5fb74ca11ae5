"""What a run's scores were measured with: which actions, which seeds and which rewards."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jvec
from jvec import wrappers
from jvec.learn._protocol import POLICY_NAMES
from jvec.learn._runs.folder import best_checkpoint, read_config
from jvec.learn._storage.files import PathLike

SHAPING = wrappers.ClipReward, wrappers.TransformReward
"""The wrappers that change the rewards and nothing else."""
_CHANGE_REWARDS = *SHAPING, wrappers.Versus


def is_greedy_better(folder: PathLike, *, best: bool = False) -> bool:
    """Whether a run reports the score of greedy actions rather than of sampled ones.

    Pass the result as `greedy=`. It comes from the latest evaluation, or with `best`, from the best
    one. If the run has no evaluation, it is True.
    """
    path = (best and best_checkpoint(Path(folder))) or folder
    return read_config(path)[1].get("eval_policy") != POLICY_NAMES[False]


def count_choosing_seeds(folder: Path, best: bool) -> int:
    """Return how many seeds, counting from 0, were used to select these weights as the best.

    It is 0 if the weights were not selected that way.
    """
    latest, chosen = (
        read_config(x)[1] for x in (folder, (best and best_checkpoint(folder)) or folder)
    )
    if "eval_return" not in chosen:
        return 0
    return max(config["settings"]["eval_seeds"] for config in (latest, chosen))


def reward_wrappers(env: jvec.Env) -> Iterator[jvec.Wrapper]:
    """Yield the wrappers of `env` that may change its rewards, outermost first.

    A user's wrapper counts if it defines `step`.
    """
    while isinstance(env, jvec.Wrapper):
        stepping = next(cls for cls in type(env).__mro__ if "step" in vars(cls))
        if isinstance(env, _CHANGE_REWARDS) or not stepping.__module__.startswith("jvec."):
            yield env
        env = env.env


def stored_reward_wrappers(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`reward_wrappers` in a run's configuration: the description of each, without its `env`."""
    names, entry = config.get("reward_wrappers", ()), config["learner"]["options"]["env"]
    while "env" in (options := entry.get("options", {})):
        if (name := entry.get("class", entry.get("code"))) in names:
            yield {"code": name, "options": {k: x for k, x in options.items() if k != "env"}}
        entry = options["env"]


def without_shaping(env: jvec.Env) -> jvec.Env:
    """Return `env` without its `ClipReward` and `TransformReward` wrappers."""
    if not isinstance(env, jvec.Wrapper):
        return env
    inner = without_shaping(env.env)
    return inner if type(env) in SHAPING else env.replace(env=inner)
