"""The base class, and what the curricula read from a rollout."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import any_agent, prepare_fields
from jvec.typing import Metrics, PyTree

_FIRST_SEED = 2**31  # of the levels, so that an evaluation's seeds are held out


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """What a learner's `curriculum=` takes. Its options are static, and its state is a pytree."""

    names: ClassVar[tuple[str, ...]] = ()
    """The entries that it adds to `info`, which are not logged."""

    def __post_init__(self) -> None:
        prepare_fields(self)

    def init(self, key: Any, env: jvec.Env, num_envs: int) -> PyTree:
        """The state for `num_envs` worlds."""
        raise NotImplementedError

    def apply(self, env: jvec.Env, state: Any) -> jvec.Env:
        """The environment to reset and roll out in. Another state never recompiles."""
        raise NotImplementedError

    def select(self, state: Any, traj: jvec.Step) -> jvec.Step:
        """The rollout, with `alive` false on the steps that must not be learned from."""
        return traj

    def update(self, state: Any, traj: jvec.Step, errors: PyTree) -> tuple[PyTree, Metrics]:
        """Take in a `[time, world]` rollout. `errors`, such as advantages, are like its rewards."""
        raise NotImplementedError


def new_seeds(key: Array, count: int, num_levels: int | None = None) -> Array:
    offsets = jvec.random.randint(key, count, 0, num_levels or 2**31 - 1)
    return offsets.astype(jnp.uint32) + jnp.uint32(_FIRST_SEED)


def has_ended(traj: jvec.Step) -> Array:
    """The last steps of the episodes that did not blow up."""
    return traj.done & any_agent(traj.alive, traj.done.ndim)


def mean_returns(traj: jvec.Step) -> Array:
    """Averaged over the agents."""
    agents = sum(x.size for x in jax.tree.leaves(traj.episode_return)) // traj.done.size
    return per_world(traj.episode_return, traj) / agents


def per_world(tree: PyTree, traj: jvec.Step) -> Any:
    """Summed over the agents."""
    groups = (x.reshape(*traj.done.shape, -1) for x in jax.tree.leaves(tree))
    return sum(x.astype(jnp.float32).sum(-1) for x in groups)
