"""Wrappers: environments that hold another environment and change how it behaves.

Wrappers sit inside the auto-reset, so they compose in any order and also transform `next_obs`.
"""

from jvec.wrappers._actions import ClipAction, FlattenAction, RescaleAction, TransformAction
from jvec.wrappers._base import Wrapper
from jvec.wrappers._levels import Levels
from jvec.wrappers._observations import (
    AugmentObservation,
    ClipObservation,
    FlattenObservation,
    TransformObservation,
)
from jvec.wrappers._randomize import Randomize
from jvec.wrappers._rewards import ClipReward, TransformReward
from jvec.wrappers._time import ActionRepeat, FrameStack, StickyActions
from jvec.wrappers._versus import Versus

__all__ = [
    "ActionRepeat",
    "AugmentObservation",
    "ClipAction",
    "ClipObservation",
    "ClipReward",
    "FlattenAction",
    "FlattenObservation",
    "FrameStack",
    "Levels",
    "Randomize",
    "RescaleAction",
    "StickyActions",
    "TransformAction",
    "TransformObservation",
    "TransformReward",
    "Versus",
    "Wrapper",
]
