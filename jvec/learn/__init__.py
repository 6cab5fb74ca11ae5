"""Training with the environment, the policy and the optimiser in one compiled program."""

from jvec.learn._learner import Learner
from jvec.learn._ppo import PPO
from jvec.learn._pqn import PQN
from jvec.learn._presets import make
from jvec.learn._update import TrainState

__all__ = [
    "PPO",
    "PQN",
    "Learner",
    "TrainState",
    "make",
]
