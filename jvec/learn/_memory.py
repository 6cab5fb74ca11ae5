"""Refusing a learner that cannot fit in memory, before anything is compiled for it."""

import math
from typing import TYPE_CHECKING, Any

import jax

import jvec
from jvec._core import limits

if TYPE_CHECKING:
    from jvec.learn._learner import Learner, TrainState

_SAMPLE_BYTES = (
    24  # of one agent's step, beside its observation: reward, value, advantage and so on
)


def check_update(learner: "Learner", state: "TrainState", devices: Any) -> None:
    """A lower bound: two states, a rollout and its shuffled copy, and a minibatch's activations."""
    obs = jax.eval_shape(jvec.observe, learner._training_env(), state.worlds)
    agents = sum(math.prod(x.shape) for x in jax.tree.leaves(state.worlds.episode_return))
    step = limits.count_bytes(obs) + agents * _SAMPLE_BYTES
    widths = sum(learner.hidden) if isinstance(learner.network, str) else 0
    activations = 4 * widths * agents * learner.rollout_length // learner.minibatches
    limits.check_bytes(
        2 * (limits.count_bytes(state) + step * learner.rollout_length + activations),
        f"An update of {learner.frames_per_update:,} frames",
        "Lower hidden, num_envs or rollout_length.",
        devices=limits.devices_in_use(devices, state.updates),
    )
