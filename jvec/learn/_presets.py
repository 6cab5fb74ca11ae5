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

_ROBOT: dict[str, Any] = {
    "total_frames": 2**22,
    "num_envs": 256,
    "rollout_length": 32,
    "minibatches": 8,
    "max_gradient_norm": 1.0,
    "entropy_weight": 0.0,
    "initial_log_std": -0.7,  # with more noise, HalfCheetah learns to run on its back
}
# A fall costs little within a short horizon, so these would lunge and drop.
_BIPED = {"gamma": 0.995, "num_envs": 128, "rollout_length": 64}

# Departures from each class's defaults, by id. Every pattern that matches applies, in order.
_PRESETS: dict[type[Learner], dict[str, dict[str, Any]]] = {
    PPO: {
        "Acrobot-v1": {"total_frames": 2**19},
        "Battle-v0": {"total_frames": 2**18, "rollout_length": 64},
        "CartPole-v1": {"total_frames": 2**19},
        "MPE/*": {"total_frames": 2**19, "rollout_length": 50, "gamma": 0.95},
        "MemoryChain-v0": {"total_frames": 2**16, "rollout_length": 32, "recurrent": "gru"},
        "MinAtar/*": {
            "total_frames": 2**22,
            "num_envs": 128,
            "rollout_length": 32,
            "epochs": 2,
            "minibatches": 8,
            "learning_rate": 3e-3,
            "lam": 0.7,
            "entropy_weight": 0.1,
            "network": "mlp",  # on a CPU, a frame costs far less than through convolutions
            "hidden": (128, 64),
            "activation": "relu",
            "layer_norm": True,
        },
        "Pendulum-v1": {
            "total_frames": 2**19,
            "rollout_length": 64,
            "minibatches": 8,
            "gamma": 0.98,
            "lam": 0.9,
        },
        "*-v5": _ROBOT,
        "Ant-v5": {"total_frames": 2**21, "gamma": 0.98, "lam": 0.9, "initial_log_std": -1.4},
        "Hopper-v5": _BIPED,
        "Humanoid-v5": {"total_frames": 2**21, "learning_rate": 5e-4},
        "InvertedDoublePendulum-v5": {"total_frames": 2**21, "initial_log_std": -1.5},
        "InvertedPendulum-v5": {"total_frames": 2**19, "initial_log_std": -1.5},
        "Pusher-v5": {"gamma": 0.97, "initial_log_std": -1.2},
        "Reacher-v5": {"total_frames": 2**20, "gamma": 0.9, "lam": 0.9, "initial_log_std": -1.5},
        "Swimmer-v5": {"num_envs": 32, "rollout_length": 256, "gamma": 0.9995, "lam": 0.98},
        "Walker2d-v5": _BIPED,
    },
    PQN: {
        # Without a high epsilon it stops falling over, and then forgets why not to.
        "CartPole-v1": {"total_frames": 2**18, "minibatches": 16, "lam": 0.8, "epsilon_end": 0.4},
    },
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
