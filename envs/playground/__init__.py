"""Tasks of MuJoCo Playground, on `jvec.physics`."""

from jvec.envs._ids import Ids
from jvec.envs.playground.g1 import G1Joystick
from jvec.envs.playground.panda import PandaPickCube
from jvec.envs.playground.quadruped import QuadrupedJoystick

IDS: Ids = {
    "Playground/G1JoystickFlatTerrain-v0": (G1Joystick, {}),
    "Playground/Go1JoystickFlatTerrain-v0": (QuadrupedJoystick, {}),
    "Playground/Go1JoystickRoughTerrain-v0": (QuadrupedJoystick, {"rough_terrain": True}),
    "Playground/PandaPickCube-v0": (PandaPickCube, {}),
}
