"""Classic control, equal to Gymnasium's `classic_control`."""

from jvec.envs._ids import Ids
from jvec.envs.classic.acrobot import Acrobot
from jvec.envs.classic.cartpole import CartPole
from jvec.envs.classic.mountain_car import MountainCar
from jvec.envs.classic.mountain_car_continuous import MountainCarContinuous
from jvec.envs.classic.pendulum import Pendulum

IDS: Ids = {
    "Acrobot-v1": (Acrobot, {}),
    "CartPole-v1": (CartPole, {}),
    "MountainCar-v0": (MountainCar, {}),
    "MountainCarContinuous-v0": (MountainCarContinuous, {}),
    "Pendulum-v1": (Pendulum, {}),
}
