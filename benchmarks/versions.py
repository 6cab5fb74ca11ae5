"""Each learner's speed and compile time at equal settings, beside other checkouts of jvec."""

from pathlib import Path
from statistics import median
from typing import Any

import tyro

from harness import HERE, Contender, median_ratio, print_heading, print_row, race

_ROBOT = {"num_envs": 256, "rollout_length": 32, "minibatches": 8}
_REPLAY = {"hidden": (128, 128), "gradient_steps": 32, "warmup_frames": 0, "buffer_size": 2**14}
_PIXELS = {"network": "mlp", "hidden": (128, 64), "activation": "relu", "layer_norm": True}

# name: (class, id, options, updates in a turn)
CASES: dict[str, tuple[str, str, dict[str, Any], int]] = {
    "ppo": ("PPO", "CartPole-v1", {}, 4),
    "xla": ("PPO", "CartPole-v1", {"backend": "xla"}, 4),
    "robot": ("PPO", "HalfCheetah-v5", _ROBOT, 4),
    "pixels": ("PPO", "MinAtar/Breakout-v1", _ROBOT | _PIXELS, 1),
    "gru": ("PPO", "CartPole-v1", {"recurrent": "gru"}, 1),
    "mappo": ("PPO", "MPE/simple_spread_v4", {"central_critic": True}, 1),
    "pqn": ("PQN", "CartPole-v1", {}, 8),
    "dqn": ("DQN", "CartPole-v1", _REPLAY, 4),
    "sac": ("SAC", "HalfCheetah-v5", _REPLAY, 2),
    "td3": ("TD3", "Pendulum-v1", _REPLAY, 2),
    "alphazero": ("AlphaZero", "TicTacToe-v0", {"hidden": (128, 128), "buffer_size": 2**14}, 1),
}


def main(
    others: tuple[Path, ...], /, cases: tuple[str, ...] = tuple(CASES), rounds: int = 11
) -> None:
    """Race this checkout against others, such as one from `git worktree add build/old COMMIT`.

    Args:
        others: The folders of the other checkouts.
        cases: What to race.
        rounds: Timed turns for each checkout.
    """
    print_heading("Case", "Checkout", "ms an update", "This time / first row's", "Compile s")
    for case in cases:
        job = dict(zip(("algorithm", "id", "options", "updates"), CASES[case], strict=True))
        contenders = [
            Contender(x.name, "updating:with_options", job, environment={"PYTHONPATH": str(x)})
            for x in (HERE.parent, *map(Path.resolve, others))
        ]
        results = race(contenders, rounds)
        for name, result in results.items():
            print_row(
                case,
                name,
                f"{1e3 * median(result.seconds) / CASES[case][-1]:.3g}",
                f"{median_ratio(result.seconds, results[HERE.parent.name].seconds):.3g}",
                f"{result.compile_seconds:.1f}",
            )


if __name__ == "__main__":
    tyro.cli(main)
