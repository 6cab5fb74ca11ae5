"""Train the MuJoCo presets with `jvec train`, and play the weights in jvec and in Gymnasium."""

from pathlib import Path

import gymnasium
import jax
import numpy as np
import tyro
from commands import time_training
from learning import TEST_SEEDS
from scipy import stats

import jvec

from harness import HERE, print_heading, print_row


def main(
    ids: tuple[str, ...] = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"),
    seeds: tuple[int, ...] = (0, 1, 2),
    episodes: int = 30,
    out: Path = HERE.parent / "build" / "transfer",
) -> None:
    """It needs the extra `test`. A return is a mean, with half of its 95% interval.

    Args:
        ids: The tasks.
        seeds: Of training.
        episodes: In Gymnasium. jvec plays 100.
        out: Where the runs go.
    """
    print_heading("Task", "Seed", "Command, s", "Return in jvec", "In Gymnasium", "Difference")
    for id in ids:
        for seed in seeds:
            folder = out / f"{id}-{seed}"
            seconds = time_training(id, seed, folder)
            learner, state = jvec.learn.open_run(folder)
            ours = learner.evaluate(state, TEST_SEEDS).scores()
            theirs = in_gymnasium(id, learner.policy(state), episodes)
            difference = f"{theirs.mean() / ours.mean() - 1:+.1%}"
            print_row(id, seed, f"{seconds:.0f}", show(ours), show(theirs), difference)


def in_gymnasium(id: str, policy: jvec.Policy, episodes: int) -> np.ndarray:
    """The first episode of each of as many environments."""
    envs = gymnasium.make_vec(id, episodes, vectorization_mode="sync")
    act = jax.jit(jax.vmap(lambda obs: policy.act(jax.random.key(0), obs, None)[0]))
    obs, returns, is_playing = envs.reset(seed=0)[0], np.zeros(episodes), np.ones(episodes, bool)
    while is_playing.any():
        obs, reward, terminated, truncated, _ = envs.step(np.asarray(act(obs)))
        returns += reward * is_playing
        is_playing &= ~(terminated | truncated)
    return returns


def show(returns: np.ndarray) -> str:
    reach = stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)
    return f"{returns.mean():,.0f} ± {reach:,.0f}"


if __name__ == "__main__":
    tyro.cli(main)
