"""Tabular tasks, equal to Gymnasium's `toy_text`."""

from jvec.envs._ids import Ids
from jvec.envs.toy_text.blackjack import Blackjack
from jvec.envs.toy_text.cliff_walking import CliffWalking
from jvec.envs.toy_text.frozen_lake import FrozenLake
from jvec.envs.toy_text.taxi import Taxi

IDS: Ids = {
    "Blackjack-v1": (Blackjack, {}),
    "CliffWalking-v1": (CliffWalking, {}),
    "FrozenLake-v1": (FrozenLake, {}),
    "FrozenLake8x8-v1": (FrozenLake, {"map_name": "8x8", "max_steps": 200}),
    "Taxi-v4": (Taxi, {}),
}
