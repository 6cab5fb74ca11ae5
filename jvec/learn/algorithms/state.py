"""A learner's state and samples, and one group of agents' share of a state or a rollout."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

import jvec
from jvec.learn import replay
from jvec.learn.networks.groups import Group, Seen
from jvec.typing import Memory, Obs, Params, PyTree

T = TypeVar("T")

_OF_STATE = "params", "optimiser", "moments", "targets", "deaths"
_OF_STEP = "obs", "action", "reward", "next_obs", "terminated", "alive", "acting", "extras"


class TrainState(struct.PyTreeNode):
    """The full state of training.

    `params`, `optimiser` and `moments` have an entry for each group of agents.
    """

    params: Params
    optimiser: PyTree
    moments: PyTree
    """Running statistics of observations and returns."""
    worlds: Any
    """A `jvec.State`. For a `HostEnv`, the key that stands for its simulators' state."""
    key: Array
    updates: Array
    """Updates made. Count frames in Python, as `int(updates) * learner.frames_per_update`."""
    curriculum: PyTree = struct.field(default=None, kw_only=True)
    """The state of the learner's curriculum, if it has one."""
    custom: PyTree = struct.field(default=None, kw_only=True)
    """A subclass's own state, from its `init_custom`. It is saved and resumed with the rest."""
    deaths: PyTree = struct.field(default=None, kw_only=True)
    """For each group, the last steps of dead agents whose episodes have not ended yet."""


class OffPolicyState(TrainState):
    """A `TrainState` with a replay buffer."""

    targets: Params
    """The weights of the target networks, for each group."""
    buffer: replay.Buffer


class Sample(struct.PyTreeNode):
    """One agent's step, as a loss sees it. A field that an algorithm has no use for is None."""

    obs: Obs
    action: Any
    """A list with a vector for each part of the action. A `Box` is scaled to -1 to 1."""
    reward: Any
    next_obs: Obs
    counts: Array
    """False for a dead or waiting agent, whose sample the learner leaves out of every mean."""
    context: dict[str, Any]
    """The `"action_mask"` and the `"global_state"`, where there are any."""
    target: Any = None
    """The value target, in the units of the network's output."""
    advantage: Any = None
    log_prob: Any = None
    """The log-probability of the action when it was chosen."""
    memory: Memory = None
    is_first: Any = None
    """Whether the step is its episode's first."""
    next_context: Any = None
    discount: Any = None
    """The discount on the value of `next_obs`. It is 0 after a termination."""
    span: Any = None
    """For a replayed sequence, the steps from `obs` to `next_obs`."""
    weight: Any = None
    """The importance weight, which corrects the bias of prioritised replay."""
    noise: Any = None
    """Standard normal, and shaped like the action."""
    search_weights: Any = None
    """AlphaZero's target for the policy."""

    @property
    def next_seen(self) -> Seen:
        """`next_obs` with its context, for `Group.apply`."""
        return self.next_context | {"obs": self.next_obs}

    def mean(self, x: Array) -> Array:
        """For a batch: the mean of `x` over the samples that count, or 0 if none does."""
        x = x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)
        return jnp.where(self.counts, x, 0).sum() / jnp.maximum(self.counts.sum(dtype=x.dtype), 1)


def blank_step(group: Group, *axes: int) -> jvec.Step:
    """Zeros in the form in which a replay buffer stores one group's steps."""

    def zeros(shape: Any, dtype: Any) -> Array:
        return jnp.zeros((*axes, *shape), dtype)

    seen = jax.tree.map(lambda x: zeros(x.shape, x.dtype), group.seen)
    flags = zeros(group.agents, bool)
    action = [zeros((*group.agents, size), "i" if n else "f") for size, n in group.action_parts]
    stored = {"obs": seen, "action": action, "reward": zeros(group.agents, "f"), "next_obs": seen}
    stored |= {"terminated": flags, "alive": flags, "done": zeros((), bool)}
    stored |= {"t": zeros((), "i"), "episode": zeros((), "i")}
    return jvec.Step(**dict.fromkeys(("truncated", "episode_return", "info", "extras")), **stored)  # type: ignore[arg-type]


def share_of(tree: T, groups: PyTree, group: Group) -> T:
    """A state or a rollout as it would be if `group` were the only one."""
    structure: Any = jax.tree.structure(groups)
    return _map_shares(lambda x: structure.flatten_up_to(x)[group.place[0]], tree)


def join(states: list[TrainState], groups: PyTree) -> TrainState:
    """The inverse of `share_of`. What the groups have in common is the last one's."""
    state = _map_shares(lambda *xs: jax.tree.unflatten(jax.tree.structure(groups), xs), *states)
    if len(states) > 1 and isinstance(state, OffPolicyState):
        # A frame has one priority. The mean of sum trees is the sum tree of the means.
        rankings = [ranking(each.buffer) for each in states]  # type: ignore[attr-defined]
        mean = jax.tree.map(lambda *xs: sum(xs) / len(xs), *rankings)
        state = state.replace(buffer=state.buffer.replace(**mean))
    return state


def ranking(buffer: replay.Buffer) -> dict[str, Any]:
    """What gradient steps change of a buffer."""
    return {"priorities": buffer.priorities, "largest_priority": buffer.largest_priority}


def _map_shares(function: Any, *trees: Any) -> Any:
    last, changes = trees[-1], {}
    for name in _OF_STEP if isinstance(last, jvec.Step) else _OF_STATE:
        if getattr(last, name, None) is not None:
            changes[name] = function(*(getattr(tree, name) for tree in trees))
    if isinstance(last, OffPolicyState):
        steps = _map_shares(function, *(tree.buffer.steps for tree in trees))
        changes["buffer"] = last.buffer.replace(steps=steps)
    return last.replace(**changes)
