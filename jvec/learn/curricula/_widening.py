"""Domain randomisation that grows with the policy's skill."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import name_of, select
from jvec.learn.curricula._curriculum import Curriculum, has_ended, mean_returns
from jvec.typing import Metrics, PyTree
from jvec.wrappers import Randomize


class Width(struct.PyTreeNode):
    """The state of `Widening`."""

    share: Array
    """Of each range that is in use, from 0 to 1."""
    total: Array
    episodes: Array
    """The sum and the number of the returns since the last decision."""


@dataclasses.dataclass(frozen=True)
class Widening(Curriculum):
    """Open the `ranges` of a `Randomize` out from the environment's own values, as it is solved.

    Whenever `episodes` more have ended with a mean return of at least `threshold`, every range
    grows by `step` of its full width. Evaluations use the full ranges.
    """

    threshold: float = parameter(static=True)
    step: float = parameter(0.1, above=0, at_most=1, static=True)
    episodes: int = parameter(100, at_least=1, static=True)

    def init(self, key: Any, env: jvec.Env, num_envs: int) -> Width:
        return Width(*jnp.zeros(3, jnp.float32))

    def apply(self, env: jvec.Env, state: Width) -> jvec.Env:
        layer: Any = env
        while not (isinstance(layer, Randomize) and layer.ranges):
            if not isinstance(layer, jvec.Wrapper):
                raise ValueError(f"Widening needs a Randomize with ranges, got {name_of(env)}")
            layer = layer.env

        def narrowed(name: str, low: Any, high: Any) -> tuple[Array, ...]:
            owner: Any = layer.env
            while name not in owner.__dataclass_fields__:
                owner = owner.env
            centre = jnp.clip(getattr(owner, name), low, high)
            return tuple(centre + state.share * (bound - centre) for bound in (low, high))

        return env.replace(ranges={name: narrowed(name, *x) for name, x in layer.ranges.items()})

    def update(self, state: Width, traj: jvec.Step, errors: PyTree = None) -> tuple[Width, Metrics]:
        ended = has_ended(traj)
        returns = jnp.where(ended, mean_returns(traj), 0)
        total, episodes = state.total + returns.sum(), state.episodes + ended.sum(dtype=jnp.float32)
        is_due = episodes >= self.episodes
        grows = is_due & (total >= self.threshold * episodes)
        share = jnp.where(grows, jnp.minimum(state.share + self.step, 1), state.share)
        return Width(share, *select(is_due, (0.0, 0.0), (total, episodes))), {"share": share}
