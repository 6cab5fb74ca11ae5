"""Training with the environment, the policy and the optimiser in one compiled program."""

from jvec.learn._checkpoints import load, save
from jvec.learn._folder import load_config, open_run
from jvec.learn._learner import Learner
from jvec.learn._manifest import CheckpointError
from jvec.learn._metrics import read_metrics
from jvec.learn._plot import plot_runs
from jvec.learn._ppo import PPO
from jvec.learn._pqn import PQN
from jvec.learn._presets import make
from jvec.learn._run import run
from jvec.learn._update import TrainState

__all__ = [
    "PPO",
    "PQN",
    "CheckpointError",
    "Learner",
    "TrainState",
    "load",
    "load_config",
    "make",
    "open_run",
    "plot_runs",
    "read_metrics",
    "run",
    "save",
]
