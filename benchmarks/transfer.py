"""Play the weights of runs on MuJoCo tasks in jvec, and in Gymnasium itself."""

from pathlib import Path

import gymnasium
import jax
import numpy as np
import tyro
from scipy import stats

import jvec
from jvec.extend import ids_of

from harness import TEST_SEEDS, print_heading, print_row


def main(runs: tuple[Path, ...], /, episodes: int = 30) -> None:
    """It needs the extra `test`. A return is a mean, with half of its 95% interval.

    Args:
        runs: Their folders, such as those that `learning.py` leaves in `build/learning`.
        episodes: In Gymnasium. jvec plays 100.
    """
    print_heading("Run", "Return in jvec", "In Gymnasium", "Difference")
    for folder in runs:
        learner, state = jvec.learn.open_run(folder, weights_only=True)
        ours = learner.evaluate(state, TEST_SEEDS).scores()
        id = next(iter(ids_of(type(learner.env))))
        theirs = in_gymnasium(id, learner.policy(state), episodes)
        print_row(folder.name, show(ours), show(theirs), f"{theirs.mean() / ours.mean() - 1:+.1%}")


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
