"""Play the weights of runs on MuJoCo tasks in jvec, and in Gymnasium or dm_control itself."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
import tyro
from scipy import stats

import jvec
from jvec.extend import ids_of

from harness import TEST_SEEDS, print_heading, print_row
from reference_models import dm_control_task


def main(runs: tuple[Path, ...], /, episodes: int = 30) -> None:
    """It needs the extra `test`. A return is a mean, with half of its 95% interval.

    Args:
        runs: Their folders, such as those that `learning.py` leaves in `build/learning`.
        episodes: In the reference. jvec plays 100.
    """
    print_heading("Run", "Return in jvec", "In the reference", "Difference")
    for folder in runs:
        learner, state = jvec.learn.open_run(folder, weights_only=True)
        ours = learner.evaluate(state, TEST_SEEDS).scores()
        id = next(x for x in ids_of(type(learner.env)) if jvec.make(x) == learner.env)
        play = in_dm_control if id.startswith("dm_control/") else in_gymnasium
        theirs = play(id, for_a_batch(learner.policy(state)), episodes)
        print_row(folder.name, show(ours), show(theirs), f"{theirs.mean() / ours.mean() - 1:+.1%}")


def for_a_batch(policy: jvec.Policy) -> Callable[[Any], np.ndarray]:
    act = jax.jit(jax.vmap(lambda obs: policy.act(jax.random.key(0), obs, None)[0]))
    return lambda obs: np.asarray(act(obs))


def in_dm_control(id: str, act: Callable[[Any], np.ndarray], episodes: int) -> np.ndarray:
    tasks = [dm_control_task(id, seed) for seed in range(episodes)]
    steps, returns = [task.reset() for task in tasks], np.zeros(episodes)
    while not steps[0].last():
        obs = jax.tree.map(lambda *x: np.stack(x), *(dict(step.observation) for step in steps))
        steps = [task.step(action) for task, action in zip(tasks, act(obs), strict=True)]
        returns += [step.reward for step in steps]
    return returns


def in_gymnasium(id: str, act: Callable[[Any], np.ndarray], episodes: int) -> np.ndarray:
    """The first episode of each of as many environments."""
    envs = gymnasium.make_vec(id, episodes, vectorization_mode="sync")
    obs, returns, is_playing = envs.reset(seed=0)[0], np.zeros(episodes), np.ones(episodes, bool)
    while is_playing.any():
        obs, reward, terminated, truncated, _ = envs.step(act(obs))
        returns += reward * is_playing
        is_playing &= ~(terminated | truncated)
    return returns


def show(returns: np.ndarray) -> str:
    reach = stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)
    return f"{returns.mean():,.0f} ± {reach:,.0f}"


if __name__ == "__main__":
    tyro.cli(main)
