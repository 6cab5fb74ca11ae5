"""The built-in algorithms, with a file for each."""

from jvec.learn._registry import register
from jvec.learn.algorithms import presets
from jvec.learn.algorithms.alphazero import AlphaZero
from jvec.learn.algorithms.dqn import DQN
from jvec.learn.algorithms.learner import Learner
from jvec.learn.algorithms.ppo import PPO
from jvec.learn.algorithms.pqn import PQN
from jvec.learn.algorithms.sac import SAC
from jvec.learn.algorithms.state import OffPolicyState, Sample, TrainState
from jvec.learn.algorithms.td3 import TD3
from jvec.learn.algorithms.team_pqn import TeamPQN

__all__ = [
    "DQN",
    "PPO",
    "PQN",
    "SAC",
    "TD3",
    "AlphaZero",
    "Learner",
    "OffPolicyState",
    "Sample",
    "TeamPQN",
    "TrainState",
]

register("ppo", PPO, presets=presets.PPO)
register("mappo", PPO, presets=presets.PPO, central_critic=True)
register("pqn", PQN, presets=presets.PQN)
register("pqn-vdn", TeamPQN, presets=presets.TEAM_PQN)
register("dqn", DQN, presets=presets.DQN)
register("sac", SAC, presets=presets.SAC)
register("td3", TD3, presets=presets.TD3)
register("alphazero", AlphaZero, presets=presets.ALPHAZERO)
