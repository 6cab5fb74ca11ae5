"""Options that are known to learn: departures from each class's defaults, by id."""

from typing import Any

Presets = dict[str, dict[str, Any]]

_ROBOT_NAMES = (
    "Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum InvertedPendulum "
    "Pusher Reacher Swimmer Walker2d"
)


def _for_robots(shared: dict[str, Any], own: Presets) -> Presets:
    ids = (f"{name}-v5" for name in _ROBOT_NAMES.split())
    return {id: shared | own.get(id, {}) for id in ids}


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
# Frames are cheap and gradients are dear, and Muon needs fewer of both than Adam.
_MUON = {"optimizer": "muon", "learning_rate": 1e-2, "epochs": 1, "total_frames": 2**21}

PPO: Presets = {
    "Acrobot-v1": {"total_frames": 2**19},
    "Battle-v0": {"total_frames": 2**18, "rollout_length": 64},
    "CartPole-v1": {"total_frames": 2**19},
    "LBF/*": {
        "total_frames": 2**22,
        "num_envs": 256,
        "rollout_length": 32,
        "epochs": 2,
        "minibatches": 8,
        "learning_rate": 2e-3,
        "gamma": 0.95,
        "lam": 0.8,
        "activation": "relu",
    },
    "RWARE/*": {
        "total_frames": 2**23,
        "num_envs": 128,
        "rollout_length": 128,
        "epochs": 1,
        "minibatches": 8,
        "learning_rate": 2e-3,
        "activation": "relu",
    },
    "MiniGrid/Maze-v0": {
        "total_frames": 2**22,
        "num_envs": 256,
        "rollout_length": 64,
        "epochs": 1,
        "minibatches": 8,
        "learning_rate": 2e-3,
        "network": "mlp",
        "activation": "relu",
    },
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
    "TicTacToe-v0": {
        "total_frames": 2**21,
        "num_envs": 256,
        "rollout_length": 32,
        "entropy_weight": 0.5,  # so that self-play keeps visiting poor openings
        "network": "mlp",
        "hidden": (128, 128),
        "activation": "relu",
        "learning_rate": 3e-3,
        "epochs": 2,
        "minibatches": 8,
    },
    "LunarLander-v3": {"total_frames": 2**21, "gamma": 0.999, "lam": 0.98, "minibatches": 16},
    **_for_robots(
        _ROBOT,
        {
            "Ant-v5": {"total_frames": 2**21, "gamma": 0.98, "lam": 0.9, "initial_log_std": -1.4},
            "HalfCheetah-v5": _MUON | {"total_frames": 3 * 2**19},
            "Hopper-v5": _BIPED
            | _MUON
            | {"total_frames": 2**22, "learning_rate": 5e-3, "entropy_weight": 0.003},
            "Humanoid-v5": {"total_frames": 2**21, "learning_rate": 5e-4},
            "InvertedDoublePendulum-v5": {"total_frames": 2**21, "initial_log_std": -1.5},
            "InvertedPendulum-v5": {"total_frames": 2**19, "initial_log_std": -1.5},
            "Pusher-v5": {"gamma": 0.97, "initial_log_std": -1.2},
            "Reacher-v5": {
                "total_frames": 2**20,
                "gamma": 0.9,
                "lam": 0.9,
                "initial_log_std": -1.5,
            },
            "Swimmer-v5": {"num_envs": 32, "rollout_length": 256, "gamma": 0.9995, "lam": 0.98},
            "Walker2d-v5": _BIPED | _MUON,
        },
    ),
}

PQN: Presets = {
    # Without a high epsilon it stops falling over, and then forgets why not to.
    "CartPole-v1": {"total_frames": 2**18, "minibatches": 16, "lam": 0.8, "epsilon_end": 0.4},
}

DQN: Presets = {
    "CartPole-v1": {
        "total_frames": 2**18,
        "buffer_size": 2**18,  # it must remember falling over, long after it has stopped
        "n_steps": 10,
        "learning_rate": 1e-3,
        "anneal": True,
        "layer_norm": True,
    },
    "MinAtar/*": {"total_frames": 2**20, "n_steps": 3, "network": "mlp", "anneal": True},
}

_PENDULUM = {"total_frames": 2**16, "hidden": (64, 64), "learning_rate": 2e-3, "gamma": 0.98}
_REPLAYED_ROBOT = {
    "total_frames": 2**20,
    "buffer_size": 2**19,
    "warmup_frames": 2**14,
    "gradient_steps": 32,
    "hidden": (128, 128),
    "learning_rate": 1e-3,
    "normalize_observations": True,
}

SAC: Presets = {"Pendulum-v1": _PENDULUM, **_for_robots(_REPLAYED_ROBOT, {})}
_STEADIER = {"anneal": True, "exploration_noise": 0.3, "layer_norm": True, "n_steps": 3}
TD3: Presets = {"Pendulum-v1": _PENDULUM | _STEADIER, **_for_robots(_REPLAYED_ROBOT, {})}

ALPHAZERO: Presets = {
    "TicTacToe-v0": {"total_frames": 2**18, "hidden": (128, 128), "buffer_size": 2**16},
    "ConnectFour-v0": {"total_frames": 3 * 2**20, "gradient_steps": 48, "play_simulations": 200},
}
