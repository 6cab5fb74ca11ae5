"""Options that are known to learn: departures from each class's defaults, by id.

Where several patterns match an id, the later one has the last word.
"""

from typing import Any

Presets = dict[str, dict[str, Any]]

_M = 2**20  # frames


def _each(ids: str, options: dict[str, Any]) -> Presets:
    return dict.fromkeys(ids.split(), options)


def _for_robots(shared: dict[str, Any], own: Presets) -> Presets:
    names = "Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum "
    names += "InvertedPendulum Pusher Reacher Swimmer Walker2d"
    return {f"{name}-v5": shared | own.get(name, {}) for name in names.split()}


# Frames are cheap and gradients are dear, and Muon needs fewer of both than Adam.
_MUON: dict[str, Any] = {"optimizer": "muon", "learning_rate": 1e-2, "epochs": 1}
_WIDE: dict[str, Any] = {"num_envs": 256, "rollout_length": 32, "minibatches": 8}
# On a CPU, a frame costs far less through dense layers than through convolutions.
_DENSE: dict[str, Any] = {"network": "mlp", "activation": "relu"}
_QUICK = _MUON | _WIDE | _DENSE | {"total_frames": _M}
_BOARD = _QUICK | {"hidden": (128, 128), "entropy_weight": 0.05}

_ROBOT = _WIDE | {
    "total_frames": 4 * _M,
    "max_gradient_norm": 1.0,
    "entropy_weight": 0.0,
    "initial_log_std": -0.7,  # with more noise, HalfCheetah learns to run on its back
}
# A fall costs little within a short horizon, so these would lunge and drop.
_BIPED = _MUON | {"gamma": 0.995, "num_envs": 128, "rollout_length": 64}
# Their frames cost more, so each is used more than once.
_HEAVY = _MUON | {"epochs": 2, "minibatches": 4}
_HUMANOID = _HEAVY | {
    "total_frames": 3 * _M // 2,
    "num_envs": 128,
    "learning_rate": 4e-3,
    "lam": 0.9,
    "initial_log_std": -1.1,
    "hidden": (128, 128),
}

# dm_control's episodes all end together, so a short rollout would see only one part of them.
_SUITE = _ROBOT | _MUON | {"num_envs": 32, "rollout_length": 256, "learning_rate": 5e-3}
_GAIT = {"num_envs": 64, "rollout_length": 250, "learning_rate": 1e-2, "initial_log_std": -0.7}
_PLAYGROUND = _ROBOT | _MUON | {"gamma": 0.97, "hidden": (128, 128), "activation": "swish"}

PPO: Presets = {
    **_each("Acrobot-v1 CartPole-v1", {"total_frames": _M // 2}),
    "LunarLander-v3": {"total_frames": 2 * _M, "gamma": 0.999, "lam": 0.98, "minibatches": 16},
    "MountainCar-v0": {
        "total_frames": 2 * _M,
        "learning_rate": 5e-3,
        "lam": 0.98,
        "entropy_weight": 0.05,
    },
    "MountainCarContinuous-v0": _QUICK
    | {"num_envs": 64, "rollout_length": 128, "gamma": 0.999, "lam": 0.98, "initial_log_std": 0.5},
    "Pendulum-v1": {
        "total_frames": _M // 2,
        "rollout_length": 64,
        "minibatches": 8,
        "gamma": 0.98,
        "lam": 0.9,
    },
    **_each("Blackjack-v1 Catch-v0", _QUICK | {"total_frames": _M // 2}),
    # Where reward is rare, or a risk lies on the way to it, a large entropy weight keeps trying.
    "CliffWalking-v1": _QUICK | {"total_frames": _M // 2, "entropy_weight": 0.3},
    "DeepSea-v0": _QUICK | {"entropy_weight": 0.05},
    **_each("FrozenLake-v1 FrozenLake8x8-v1", _QUICK | {"entropy_weight": 0.1}),
    "MemoryChain-v0": {"total_frames": _M // 16, "rollout_length": 32, "recurrent": "gru"},
    "Taxi-v4": _QUICK,
    "MinAtar/*": _QUICK
    | {
        "total_frames": 8 * _M,
        "num_envs": 512,
        "minibatches": 4,
        "lam": 0.8,
        "entropy_weight": 0.03,
        "layer_norm": True,
    },
    "MinAtar/Asterix-*": {"total_frames": 32 * _M},
    "MinAtar/Breakout-*": {  # with fewer gradient steps it stalls near 25. PQN does better still
        "total_frames": 4 * _M,
        "num_envs": 128,
        "epochs": 2,
        "minibatches": 8,
        "optimizer": "adam",
        "learning_rate": 3e-3,
        "lam": 0.7,
        "entropy_weight": 0.1,
        "hidden": (128, 64),
    },
    "MinAtar/Freeway-*": {"total_frames": 24 * _M},
    "MinAtar/Seaquest-*": {"total_frames": 12 * _M, "hidden": (128, 64)},
    "MiniGrid/*": _QUICK,
    "MiniGrid/DoorKey-v0": {"total_frames": 2 * _M, "entropy_weight": 0.1},
    **_each(
        "MiniGrid/KeyCorridor-v0 MiniGrid/UnlockPickup-v0",
        {"total_frames": 4 * _M, "entropy_weight": 0.1},
    ),
    "MiniGrid/DynamicObstacles-v0": {
        "total_frames": 2 * _M,
        "optimizer": "adam",
        "learning_rate": 3e-3,
        "entropy_weight": 0.6,  # or it learns to stand still, where nothing can hit it
    },
    "MiniGrid/LavaGap-v0": {"total_frames": 2 * _M, "entropy_weight": 0.3},
    "MiniGrid/Maze-v0": {
        "total_frames": 2 * _M,
        "num_envs": 128,
        "minibatches": 4,
        "recurrent": "gru",
        "memory_size": 32,
    },
    "Battle-v0": {"total_frames": _M // 4, "rollout_length": 64},
    "Flocking-v0": _QUICK | {"total_frames": _M // 8, "num_envs": 32, "gamma": 0.95},
    # On their own rewards, agents compete for food, and the team eats less.
    "LBF/*": _QUICK
    | {
        "total_frames": 4 * _M,
        "learning_rate": 5e-3,
        "gamma": 0.95,
        "lam": 0.8,
        "hidden": (128, 128),
        "team_reward": True,
    },
    "MPE/*": {"total_frames": _M // 2, "rollout_length": 50, "gamma": 0.95},
    "RWARE/*": {
        "total_frames": 8 * _M,
        "num_envs": 128,
        "rollout_length": 128,
        "epochs": 1,
        "minibatches": 8,
        "learning_rate": 2e-3,
        "activation": "relu",
    },
    **_each("ConnectFour-v0 Hex-v0 Othello-v0", _BOARD),
    "Go9x9-v0": _BOARD | {"entropy_weight": 0.01},
    **_each("KuhnPoker-v0 LeducPoker-v0", _QUICK | {"entropy_weight": 0.1}),
    "TicTacToe-v0": _WIDE
    | _DENSE
    | {
        "total_frames": 2 * _M,
        "entropy_weight": 0.5,  # so that self-play keeps visiting poor openings
        "hidden": (128, 128),
        "learning_rate": 3e-3,
        "epochs": 2,
    },
    **_for_robots(
        _ROBOT,
        {
            "Ant": _HEAVY
            | {"total_frames": 3 * _M // 2, "num_envs": 128, "epochs": 3, "learning_rate": 3e-3}
            | {"gamma": 0.98, "lam": 0.8, "initial_log_std": -1.4},
            "HalfCheetah": _MUON | {"total_frames": 2 * _M},
            "Hopper": _BIPED | {"learning_rate": 5e-3, "entropy_weight": 0.003},
            "Humanoid": _HUMANOID,
            "HumanoidStandup": _HUMANOID | {"total_frames": _M // 2},
            "InvertedDoublePendulum": {"total_frames": 2 * _M, "initial_log_std": -1.5},
            "InvertedPendulum": {"total_frames": _M // 2, "initial_log_std": -1.5},
            "Pusher": {"gamma": 0.97, "initial_log_std": -1.2},
            "Reacher": {"total_frames": _M, "gamma": 0.9, "lam": 0.9, "initial_log_std": -1.5},
            "Swimmer": {"num_envs": 32, "rollout_length": 256, "gamma": 0.9995, "lam": 0.98},
            "Walker2d": _BIPED | {"total_frames": 2 * _M},
        },
    ),
    "craftax/*": _QUICK | {"total_frames": 4 * _M, "lam": 0.8, "hidden": (128, 128)},
    "dm_control/*": _SUITE | {"initial_log_std": 0.0, "entropy_weight": 0.005},
    "dm_control/cartpole-*": {
        "total_frames": 3 * _M,
        "num_envs": 16,
        "rollout_length": 1000,
        "minibatches": 16,
        "gamma": 0.995,
        "initial_log_std": -0.3,
        "entropy_weight": 0.003,
    },
    "dm_control/cheetah-*": _ROBOT | _MUON | {"total_frames": 8 * _M},
    "dm_control/humanoid-*": _GAIT | {"total_frames": 8 * _M, "hidden": (128, 128)},
    "dm_control/walker-*": _GAIT,
    "dm_control/walker-run-v0": {"total_frames": 20 * _M},
    "Playground/*": _PLAYGROUND,
    "Playground/*Joystick*": {"minibatches": 4, "central_critic": True},
    # The true reward is clipped at 0, and its costs of moving the feet teach it to stand still.
    "Playground/Go1*": {
        "rollout_length": 24,
        "entropy_weight": 0.009,  # noise makes the gait robust, but with more it may run away
        "shaped_reward": "reward_*=0.02, reward_feet_*=0, reward_feet_air_time=0.02, "
        "reward_orientation=0.06, reward_termination=4, tracking_error=-0.02, alive=0.02",
        "shaping_end": 1.0,  # the true reward makes too little of a fall
    },
    "Playground/G1*": {
        "total_frames": 18 * _M,
        "epochs": 2,
        "learning_rate": 6e-3,
        "lam": 0.8,
        "initial_log_std": -0.5,
        "entropy_weight": 0.005,
        "shaped_reward": "reward_*=0.005, reward_tracking_lin_vel=0.04, reward_feet_*=0, "
        "reward_feet_phase=0.04, reward_tracking_ang_vel=0.02, reward_orientation=0.02, "
        "reward_stand_still=0, reward_termination=0, tracking_error=-0.02, alive=0.06",
    },
    # Without a reward for closing the fingers, it hovers around the cube.
    "Playground/Panda*": {
        "total_frames": 8 * _M,
        "num_envs": 128,
        "rollout_length": 75,
        "learning_rate": 5e-3,
        "initial_log_std": -0.5,
        "shaped_reward": "reward=1, grip=1.5, target_error=-10",
    },
}

PQN: Presets = {
    # Without a high epsilon it stops falling over, and then forgets why not to.
    "CartPole-v1": {"total_frames": _M // 4, "minibatches": 16, "lam": 0.95, "epsilon_end": 0.4},
    "MinAtar/*": _WIDE
    | {
        "total_frames": 12 * _M,
        "epochs": 1,
        "learning_rate": 2e-3,
        "epsilon_end": 0.02,
        "network": "mlp",
        "hidden": (128, 64),
    },
}

TEAM_PQN: Presets = {
    "MPE/*": {"total_frames": _M, "rollout_length": 25, "gamma": 0.9, "learning_rate": 3e-3},
    "jaxmarl/*SMAX": _MUON
    | {
        "total_frames": 2 * _M,
        "num_envs": 128,
        "epochs": 2,
        "learning_rate": 5e-3,
        "lam": 0.85,
        "epsilon_end": 0.02,
        "exploration_fraction": 0.1,
        "hidden": (128, 128),
    },
}

DQN: Presets = {
    "CartPole-v1": {
        "total_frames": _M // 4,
        "buffer_size": _M // 4,  # it must remember falling over, long after it has stopped
        "n_steps": 10,
        "learning_rate": 1e-3,
        "anneal": True,
        "layer_norm": True,
    },
    "MemoryChain-v0": {
        "total_frames": _M // 32,
        "recurrent": "gru",
        "sequence_length": 8,
        "gradient_steps": 16,
        "batch_size": 32,
        "target_period": 50,
        "learning_rate": 1e-3,
        "hidden": (64,),
    },
    "MinAtar/*": {"total_frames": _M, "n_steps": 3, "network": "mlp", "anneal": True},
}

_PENDULUM = {"total_frames": _M // 16, "hidden": (64, 64), "learning_rate": 2e-3, "gamma": 0.98}
_STEADIER = {"anneal": True, "layer_norm": True}
# Few gradient steps, each on a large batch, through normalised networks.
_REPLAYED_ROBOT = _STEADIER | {
    "total_frames": _M,
    "buffer_size": _M // 2,
    "warmup_frames": 2**14,
    "gradient_steps": 12,
    "batch_size": 512,
    "hidden": (128, 128),
    "optimizer": "muon",
    "learning_rate": 5e-3,
    "tau": 0.03,
    "n_steps": 3,
    "normalize_observations": True,
}
_REPLAYED_GAITS: Presets = {
    "Ant": {"gamma": 0.98},
    "HalfCheetah": {"learning_rate": 7e-3, "n_steps": 1},
    "Hopper": {"gamma": 0.993},
    "Walker2d": {"gamma": 0.993},
}

SAC: Presets = {
    "Pendulum-v1": _PENDULUM,
    **_for_robots(
        _REPLAYED_ROBOT | {"initial_temperature": 0.2, "target_entropy": -0.5}, _REPLAYED_GAITS
    ),
    "Ant-*": {"initial_temperature": 0.02},
}
TD3: Presets = {
    "Pendulum-v1": _PENDULUM | _STEADIER | {"exploration_noise": 0.3, "n_steps": 3},
    **_for_robots(_REPLAYED_ROBOT, _REPLAYED_GAITS),
}

ALPHAZERO: Presets = {
    "TicTacToe-v0": {"total_frames": _M // 4, "hidden": (128, 128), "buffer_size": _M // 16},
    "ConnectFour-v0": {"total_frames": 3 * _M, "gradient_steps": 48, "play_simulations": 200},
}
