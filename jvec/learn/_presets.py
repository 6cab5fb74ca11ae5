"""Learners by name, with options that are known to learn."""

import fnmatch
from collections.abc import Mapping
from typing import Any

import jvec
from jvec._core.arguments import suggest
from jvec._core.env import check_field_names
from jvec.learn._learner import Learner
from jvec.learn._ppo import PPO
from jvec.learn._pqn import PQN

ALGORITHMS: dict[str, tuple[type[Learner], dict[str, Any]]] = {
    "ppo": (PPO, {}),
    "mappo": (PPO, {"central_critic": True}),
    "pqn": (PQN, {}),
}

# Departures from each class's defaults, by id. Every pattern that matches applies, in order.
_PRESETS: dict[type[Learner], dict[str, dict[str, Any]]] = {
    PPO: {
        "CartPole-v1": {"total_frames": 2**19},
    },
    PQN: {},
}


def make(
    id: str,
    /,
    algorithm: str = "ppo",
    *,
    env_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Learner:
    """A learner for a registered environment: `"ppo"`, `"mappo"` or `"pqn"`.

    `env_options` go to `jvec.make`. `options` override those that were tuned for the environment.
    """
    env = jvec.make(id, **(env_options or {}))
    if not isinstance(algorithm, str) or algorithm not in ALGORITHMS:
        hint = suggest(str(algorithm), ALGORITHMS)
        raise ValueError(f"there is no algorithm {algorithm!r}. {hint}")
    cls, chosen = ALGORITHMS[algorithm]
    check_field_names(cls, options)
    for pattern, preset in _PRESETS[cls].items():
        chosen = chosen | (preset if fnmatch.fnmatchcase(id, pattern) else {})
    return cls(env, **(chosen | options))._checked()
