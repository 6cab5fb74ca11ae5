"""Reinforcement-learning environments as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING, Any

from jvec import _checkout, random, trajectories, wrappers
from jvec._core.backends import set_backend
from jvec._core.batch import action_mask, global_state, observe, reset, reset_where, step
from jvec._core.collect import collect
from jvec._core.devices import use_cpu_cores
from jvec._core.env import Env
from jvec._core.evaluate import compare, evaluate
from jvec._core.evaluation import Comparison, Evaluation, Summary
from jvec._core.explain import explain
from jvec._core.parameters import parameter
from jvec._core.policy import Policy, random_policy
from jvec._core.registry import list_envs, make, register
from jvec._core.rollout import rollout
from jvec._core.spaces import Box, Discrete
from jvec._core.state import State, Step
from jvec._rendering import render, save_gif
from jvec.wrappers import Randomize, Wrapper

if TYPE_CHECKING:
    from jvec import envs, interop, learn, physics, testing

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Comparison",
    "Discrete",
    "Env",
    "Evaluation",
    "Policy",
    "Randomize",
    "State",
    "Step",
    "Summary",
    "Wrapper",
    "action_mask",
    "collect",
    "compare",
    "envs",
    "evaluate",
    "explain",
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
    "set_backend",
    "step",
    "testing",
    "trajectories",
    "use_cpu_cores",
    "wrappers",
]

_checkout.find_envs_beside_package()


def __getattr__(name: str) -> Any:
    if name in ("envs", "interop", "learn", "physics", "testing"):  # imported on first use
        return importlib.import_module(f"jvec.{name}")
    raise AttributeError(f"module 'jvec' has no attribute {name!r}")
