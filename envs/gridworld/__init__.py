"""Partly seen mazes, equal to MiniGrid."""

from jvec.envs._ids import Ids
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

IDS: Ids = {
    "MiniGrid/DoorKey-v0": (DoorKey, {}),
    "MiniGrid/Empty-v0": (Empty, {}),
    "MiniGrid/FourRooms-v0": (FourRooms, {}),
    "MiniGrid/BlockedUnlockPickup-v0": (BlockedUnlockPickup, {}),
    "MiniGrid/DistShift-v0": (DistShift, {}),
    "MiniGrid/DynamicObstacles-v0": (DynamicObstacles, {}),
    "MiniGrid/KeyCorridor-v0": (KeyCorridor, {}),
    "MiniGrid/LavaCrossing-v0": (Crossing, {"obstacle_type": "lava"}),
    "MiniGrid/LavaGap-v0": (LavaGap, {}),
    "MiniGrid/Maze-v0": (Maze, {}),
    "MiniGrid/Memory-v0": (Memory, {}),
    "MiniGrid/MultiRoom-v0": (MultiRoom, {}),
    "MiniGrid/ObstructedMaze-v0": (ObstructedMaze, {}),
    "MiniGrid/RedBlueDoors-v0": (RedBlueDoors, {}),
    "MiniGrid/SimpleCrossing-v0": (Crossing, {"obstacle_type": "wall"}),
    "MiniGrid/Unlock-v0": (Unlock, {}),
    "MiniGrid/UnlockPickup-v0": (UnlockPickup, {}),
}
