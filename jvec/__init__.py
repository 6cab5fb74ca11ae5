"""Reinforcement-learning environments as pure JAX functions."""

from jvec import _safe_path  # noqa: F401  # before any import that it guards

# isort: split
import importlib
from typing import TYPE_CHECKING, Any

from jvec import _checkout, random
from jvec import typing as typing  # not in __all__, where it would hide the standard module
from jvec._core.engine.backends import set_backend
from jvec._core.engine.batch import (
    acting,
    action_mask,
    fork,
    global_state,
    observe,
    reset,
    reset_where,
    step,
)
from jvec._core.engine.collect import collect
from jvec._core.engine.devices import use_cpu_cores
from jvec._core.engine.explain import explain
from jvec._core.engine.rollout import rollout
from jvec._core.evaluation.evaluate import compare, evaluate
from jvec._core.evaluation.match import Match, MatchSummary
from jvec._core.evaluation.results import Comparison, Evaluation, Summary
from jvec._core.world.env import Env
from jvec._core.world.parameters import parameter
from jvec._core.world.policy import Policy, random_policy
from jvec._core.world.registry import list_envs, make, register
from jvec._core.world.spaces import Box, Discrete
from jvec._core.world.state import State, Step
from jvec._rendering import render, save_gif, save_video

if TYPE_CHECKING:
    from jvec import (
        dense,
        envs,
        extend,
        interop,
        learn,
        physics,
        search,
        testing,
        trajectories,
        wrappers,
    )
    from jvec.wrappers import Randomize, Wrapper

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Comparison",
    "Discrete",
    "Env",
    "Evaluation",
    "Match",
    "MatchSummary",
    "Policy",
    "Randomize",
    "State",
    "Step",
    "Summary",
    "Wrapper",
    "acting",
    "action_mask",
    "collect",
    "compare",
    "dense",
    "envs",
    "evaluate",
    "explain",
    "extend",
    "fork",
    "global_state",
    "interop",
    "learn",
    "list_envs",
    "make",
    "observe",
    "parameter",
    "physics",
    "random",
    "random_policy",
    "register",
    "render",
    "reset",
    "reset_where",
    "rollout",
    "save_gif",
    "save_video",
    "search",
    "set_backend",
    "step",
    "testing",
    "trajectories",
    "use_cpu_cores",
    "wrappers",
]

_checkout.find_envs_beside_package()


def __getattr__(name: str) -> Any:
    """What is built on the core imports it from here, and so is imported on first use."""
    if name in ("Randomize", "Wrapper"):
        return getattr(importlib.import_module("jvec.wrappers"), name)
    if name in __all__:
        return importlib.import_module(f"jvec.{name}")
    raise AttributeError(f"module 'jvec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
