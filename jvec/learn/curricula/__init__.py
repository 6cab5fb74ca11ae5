"""Curricula: pure components that choose what a learner trains on. They need no built-in learner.

Roll out in `apply(env, state)`, learn from `select(state, traj)`, and then `update` the state.
"""

import dataclasses
from typing import Any

from jvec.extend import check_field_names, suggest
from jvec.learn.curricula._curriculum import Curriculum
from jvec.learn.curricula._learnability import Learnability, Trials
from jvec.learn.curricula._level_replay import LevelBuffer, LevelReplay
from jvec.learn.curricula._widening import Widening, Width

__all__ = [
    "Curriculum",
    "Learnability",
    "LevelBuffer",
    "LevelReplay",
    "Trials",
    "Widening",
    "Width",
    "make",
]

NAMED: dict[str, tuple[Any, dict[str, Any]]] = {
    "plr": (LevelReplay, {}),
    "robust-plr": (
        LevelReplay,
        {"robust": True, "score": "positive_value_loss", "replay_probability": 0.8}
        | {"capacity": 8192, "temperature": 3.0, "staleness": 0.7},  # or it sees too few levels
    ),
    "sfl": (Learnability, {}),
    "widening": (Widening, {}),
}


def make(curriculum: str | Curriculum | None, /, **options: Any) -> Curriculum:
    """The curriculum of that name, or a copy of the one given, with these options."""
    if isinstance(curriculum, Curriculum):
        check_field_names(type(curriculum), options)
        return dataclasses.replace(curriculum, **options)
    if not isinstance(curriculum, str) or curriculum not in NAMED:
        raise ValueError(
            f"curriculum cannot be {curriculum!r:.200}. {suggest(str(curriculum), NAMED)}"
        )
    cls, defaults = NAMED[curriculum]
    check_field_names(cls, options)
    if cls is Widening and "threshold" not in options:
        raise ValueError("widening needs a threshold, as in --curriculum-options threshold=400")
    return cls(**defaults | options)
