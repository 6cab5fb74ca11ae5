"""Training with the environment, the policy and the optimiser in one compiled program."""

from jvec.learn import curricula, datasets, networks, replay
from jvec.learn._export import export
from jvec.learn._protocol import Algorithm, evaluate
from jvec.learn._registry import list_algorithms, make, register
from jvec.learn._runs.folder import load_config
from jvec.learn._runs.loop import run
from jvec.learn._runs.metrics import read_metrics
from jvec.learn._runs.opening import open_run
from jvec.learn._runs.plots import plot_runs
from jvec.learn._runs.reports import report
from jvec.learn._runs.results import read_runs
from jvec.learn._runs.scoring import is_greedy_better
from jvec.learn._runs.starting import init_from
from jvec.learn._runs.sweeps import sweep
from jvec.learn._storage.checkpoints import load, save
from jvec.learn._storage.manifest import CheckpointError
from jvec.learn.algorithms import (
    DQN,
    PPO,
    PQN,
    SAC,
    TD3,
    AlphaZero,
    Learner,
    OffPolicyState,
    Sample,
    TeamPQN,
    TrainState,
)

__all__ = [
    "DQN",
    "PPO",
    "PQN",
    "SAC",
    "TD3",
    "Algorithm",
    "AlphaZero",
    "CheckpointError",
    "Learner",
    "OffPolicyState",
    "Sample",
    "TeamPQN",
    "TrainState",
    "curricula",
    "datasets",
    "evaluate",
    "export",
    "init_from",
    "is_greedy_better",
    "list_algorithms",
    "load",
    "load_config",
    "make",
    "networks",
    "open_run",
    "plot_runs",
    "read_metrics",
    "read_runs",
    "register",
    "replay",
    "report",
    "run",
    "save",
    "sweep",
]
