"""The built-in environments."""

from jvec.envs.classic.acrobot import Acrobot
from jvec.envs.classic.cartpole import CartPole
from jvec.envs.classic.mountain_car import MountainCar
from jvec.envs.classic.mountain_car_continuous import MountainCarContinuous
from jvec.envs.classic.pendulum import Pendulum

__all__ = [
    "Acrobot",
    "CartPole",
    "MountainCar",
    "MountainCarContinuous",
    "Pendulum",
    "SimpleSpread",
]
