"""Gymnasium's MuJoCo tasks, on `jvec.physics`."""

from jvec.envs._ids import Ids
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

IDS: Ids = {
    "Ant-v5": (Ant, {}),
    "HalfCheetah-v5": (HalfCheetah, {}),
    "Hopper-v5": (Hopper, {}),
    "Humanoid-v5": (Humanoid, {}),
    "HumanoidStandup-v5": (HumanoidStandup, {}),
    "InvertedDoublePendulum-v5": (InvertedDoublePendulum, {}),
    "InvertedPendulum-v5": (InvertedPendulum, {}),
    "Pusher-v5": (Pusher, {}),
    "Reacher-v5": (Reacher, {}),
    "Swimmer-v5": (Swimmer, {}),
    "Walker2d-v5": (Walker2d, {}),
}
