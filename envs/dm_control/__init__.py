"""The 28 benchmark tasks of the DeepMind Control Suite, on `jvec.physics`."""

from jvec.envs._ids import Ids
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

_TASKS: Ids = {
    "acrobot-swingup": (DMCAcrobot, {}),
    "acrobot-swingup_sparse": (DMCAcrobot, {"sparse": True}),
    "ball_in_cup-catch": (DMCBallInCup, {}),
    "cartpole-balance": (DMCCartpole, {"swing_up": False}),
    "cartpole-balance_sparse": (DMCCartpole, {"swing_up": False, "sparse": True}),
    "cartpole-swingup": (DMCCartpole, {}),
    "cartpole-swingup_sparse": (DMCCartpole, {"sparse": True}),
    "cheetah-run": (DMCCheetah, {}),
    "finger-spin": (DMCFingerSpin, {}),
    "finger-turn_easy": (DMCFingerTurn, {}),
    "finger-turn_hard": (DMCFingerTurn, {"target_radius": 0.03}),
    "fish-swim": (DMCFishSwim, {}),
    "fish-upright": (DMCFishUpright, {}),
    "hopper-hop": (DMCHopper, {}),
    "hopper-stand": (DMCHopper, {"move_speed": 0.0}),
    "humanoid-run": (DMCHumanoid, {"move_speed": 10.0}),
    "humanoid-stand": (DMCHumanoid, {"move_speed": 0.0}),
    "humanoid-walk": (DMCHumanoid, {}),
    "manipulator-bring_ball": (DMCManipulator, {}),
    "pendulum-swingup": (DMCPendulum, {}),
    "point_mass-easy": (DMCPointMass, {}),
    "reacher-easy": (DMCReacher, {}),
    "reacher-hard": (DMCReacher, {"target_radius": 0.015}),
    "swimmer-swimmer6": (DMCSwimmer, {}),
    "swimmer-swimmer15": (DMCSwimmer, {"n_links": 15}),
    "walker-run": (DMCWalker, {"move_speed": 8.0}),
    "walker-stand": (DMCWalker, {"move_speed": 0.0}),
    "walker-walk": (DMCWalker, {}),
}
IDS = {f"dm_control/{name}-v0": entry for name, entry in _TASKS.items()}
