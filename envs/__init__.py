"""The built-in environments."""

from jvec.envs.classic.acrobot import Acrobot
from jvec.envs.classic.cartpole import CartPole
from jvec.envs.classic.mountain_car import MountainCar
from jvec.envs.classic.mountain_car_continuous import MountainCarContinuous
from jvec.envs.classic.pendulum import Pendulum
from jvec.envs.combat.battle import Battle
from jvec.envs.cooperation.foraging import Foraging
from jvec.envs.cooperation.warehouse import Warehouse
from jvec.envs.diagnostics.catch import Catch
from jvec.envs.diagnostics.deep_sea import DeepSea
from jvec.envs.diagnostics.memory_chain import MemoryChain
from jvec.envs.dm_control.acrobot import DMCAcrobot
from jvec.envs.dm_control.ball_in_cup import DMCBallInCup
from jvec.envs.dm_control.cartpole import DMCCartpole
from jvec.envs.dm_control.cheetah import DMCCheetah
from jvec.envs.dm_control.finger import DMCFingerSpin, DMCFingerTurn
from jvec.envs.dm_control.fish import DMCFishSwim, DMCFishUpright
from jvec.envs.dm_control.hopper import DMCHopper
from jvec.envs.dm_control.humanoid import DMCHumanoid
from jvec.envs.dm_control.manipulator import DMCManipulator
from jvec.envs.dm_control.pendulum import DMCPendulum
from jvec.envs.dm_control.point_mass import DMCPointMass
from jvec.envs.dm_control.reacher import DMCReacher
from jvec.envs.dm_control.swimmer import DMCSwimmer
from jvec.envs.dm_control.walker import DMCWalker
from jvec.envs.games.go import Go
from jvec.envs.games.hex import Hex
from jvec.envs.games.in_a_row import ConnectFour, TicTacToe
from jvec.envs.games.kuhn_poker import KuhnPoker
from jvec.envs.games.leduc_poker import LeducPoker
from jvec.envs.games.othello import Othello
from jvec.envs.gridworld.door_key import DoorKey
from jvec.envs.gridworld.dynamic_obstacles import DynamicObstacles
from jvec.envs.gridworld.empty import Empty
from jvec.envs.gridworld.four_rooms import FourRooms
from jvec.envs.gridworld.key_corridor import KeyCorridor
from jvec.envs.gridworld.lava import Crossing, DistShift, LavaGap
from jvec.envs.gridworld.maze import Maze
from jvec.envs.gridworld.memory import Memory
from jvec.envs.gridworld.multi_room import MultiRoom
from jvec.envs.gridworld.obstructed_maze import ObstructedMaze
from jvec.envs.gridworld.red_blue_doors import RedBlueDoors
from jvec.envs.gridworld.unlock import BlockedUnlockPickup, Unlock, UnlockPickup
from jvec.envs.minatar.asterix import Asterix
from jvec.envs.minatar.breakout import Breakout
from jvec.envs.minatar.freeway import Freeway
from jvec.envs.minatar.seaquest import Seaquest
from jvec.envs.minatar.space_invaders import SpaceInvaders
from jvec.envs.mpe.collect_treasure import CollectTreasure
from jvec.envs.mpe.simple import Simple
from jvec.envs.mpe.simple_adversary import SimpleAdversary
from jvec.envs.mpe.simple_crypto import SimpleCrypto
from jvec.envs.mpe.simple_formation import SimpleFormation
from jvec.envs.mpe.simple_line import SimpleLine
from jvec.envs.mpe.simple_push import SimplePush
from jvec.envs.mpe.simple_reference import SimpleReference
from jvec.envs.mpe.simple_speaker_listener import SimpleSpeakerListener
from jvec.envs.mpe.simple_spread import SimpleSpread
from jvec.envs.mpe.simple_tag import SimpleTag
from jvec.envs.mpe.simple_world_comm import SimpleWorldComm
from jvec.envs.mujoco.ant import Ant
from jvec.envs.mujoco.half_cheetah import HalfCheetah
from jvec.envs.mujoco.hopper import Hopper
from jvec.envs.mujoco.humanoid import Humanoid
from jvec.envs.mujoco.humanoid_standup import HumanoidStandup
from jvec.envs.mujoco.inverted_double_pendulum import InvertedDoublePendulum
from jvec.envs.mujoco.inverted_pendulum import InvertedPendulum
from jvec.envs.mujoco.pusher import Pusher
from jvec.envs.mujoco.reacher import Reacher
from jvec.envs.mujoco.swimmer import Swimmer
from jvec.envs.mujoco.walker2d import Walker2d
from jvec.envs.playground.g1 import G1Joystick
from jvec.envs.playground.panda import PandaPickCube
from jvec.envs.playground.quadruped import QuadrupedJoystick
from jvec.envs.swarm.flocking import Flocking
from jvec.envs.toy_text.blackjack import Blackjack
from jvec.envs.toy_text.cliff_walking import CliffWalking
from jvec.envs.toy_text.frozen_lake import FrozenLake
from jvec.envs.toy_text.taxi import Taxi

__all__ = [
    "Acrobot",
    "Ant",
    "Asterix",
    "Battle",
    "Blackjack",
    "BlockedUnlockPickup",
    "Breakout",
    "CartPole",
    "Catch",
    "CliffWalking",
    "CollectTreasure",
    "ConnectFour",
    "Crossing",
    "DMCAcrobot",
    "DMCBallInCup",
    "DMCCartpole",
    "DMCCheetah",
    "DMCFingerSpin",
    "DMCFingerTurn",
    "DMCFishSwim",
    "DMCFishUpright",
    "DMCHopper",
    "DMCHumanoid",
    "DMCManipulator",
    "DMCPendulum",
    "DMCPointMass",
    "DMCReacher",
    "DMCSwimmer",
    "DMCWalker",
    "DeepSea",
    "DistShift",
    "DoorKey",
    "DynamicObstacles",
    "Empty",
    "Flocking",
    "Foraging",
    "FourRooms",
    "Freeway",
    "FrozenLake",
    "G1Joystick",
    "Go",
    "HalfCheetah",
    "Hex",
    "Hopper",
    "Humanoid",
    "HumanoidStandup",
    "InvertedDoublePendulum",
    "InvertedPendulum",
    "KeyCorridor",
    "KuhnPoker",
    "LavaGap",
    "LeducPoker",
    "Maze",
    "Memory",
    "MemoryChain",
    "MountainCar",
    "MountainCarContinuous",
    "MultiRoom",
    "ObstructedMaze",
    "Othello",
    "PandaPickCube",
    "Pendulum",
    "Pusher",
    "QuadrupedJoystick",
    "Reacher",
    "RedBlueDoors",
    "Seaquest",
    "Simple",
    "SimpleAdversary",
    "SimpleCrypto",
    "SimpleFormation",
    "SimpleLine",
    "SimplePush",
    "SimpleReference",
    "SimpleSpeakerListener",
    "SimpleSpread",
    "SimpleTag",
    "SimpleWorldComm",
    "SpaceInvaders",
    "Swimmer",
    "Taxi",
    "TicTacToe",
    "Unlock",
    "UnlockPickup",
    "Walker2d",
    "Warehouse",
]
