"""`jvec collect`."""

from pathlib import Path

import jax
import numpy as np

from jvec import learn
from jvec._cli.evaluate import choose_greedy, open_policy
from jvec._cli.imports import Imports
from jvec._cli.options import Name, Pairs, parse_pairs
from jvec.extend import MAX_SEEDS, Backend, as_count
from jvec.learn import datasets
from jvec.learn.extend import (
    POLICY_NAMES,
    acting_env,
    check_dataset_path,
    check_minari_id,
    count_choosing_seeds,
    initial_memory,
)


def collect(
    run: Path,
    /,
    episodes: int = 100,
    out: Path | None = None,
    minari: Name = None,
    first_seed: int | None = None,
    explore: bool = False,
    greedy: bool = False,
    best: bool = False,
    step_cap: int | None = None,
    env_options: Pairs = (),
    overwrite: bool = False,
    backend: Backend = "auto",
    imports: Imports = (),
) -> None:
    """Write whole episodes of a run's policy as a dataset.

    Args:
        run: A run's folder, or one of its checkpoints.
        episodes: One is played for each seed, as in jvec eval.
        out: The .npz file to write. Without --minari it is by default data.npz in the run's folder.
        minari: The id of a Minari dataset to create, such as cartpole/expert-v0.
        first_seed: By default 0, or with --best the first after those that chose the weights.
        explore: Sample actions as in training, whichever way the run reports.
        greedy: Take the most likely actions, whichever way the run reports.
        best: Take the weights that had the best evaluation, instead of the latest.
        step_cap: Steps after which an episode is cut off; 10,000 if there is no time limit.
        env_options: Play with other parameters of the environment, such as gravity=5.
        overwrite: Replace the file in --out.
        backend: What steps the environment.
    """
    as_count("--episodes", episodes, maximum=MAX_SEEDS)
    if out := out or (run / "data.npz" if minari is None else None):
        check_dataset_path(out, overwrite)
    is_greedy = choose_greedy(run, best, greedy, explore)
    learner, state = open_policy(run, best, parse_pairs(env_options))
    env = learner.env if isinstance(learner, learn.Learner) else acting_env(learner)
    if minari is not None:
        check_minari_id(minari, env)

    first = count_choosing_seeds(run, best) if first_seed is None else first_seed
    policy, seeds = learner.policy(state, greedy=is_greedy), range(first, first + episodes)
    data = datasets.collect(
        env, policy, seeds, memory=initial_memory(learner), step_cap=step_cap, backend=backend
    )
    if out:
        datasets.save(data, out, overwrite=overwrite)
    if minari is not None:
        datasets.to_minari(data, minari, env, algorithm_name=type(learner).__name__)
    mean = np.concatenate([x.ravel() for x in jax.tree.leaves(data.returns)]).mean()
    print(
        f"wrote {' and '.join(str(x) for x in (out, minari) if x)}: {episodes:,} episodes, "
        f"{len(data):,} frames, mean return {mean:.4g} with {POLICY_NAMES[is_greedy]} actions"
    )
