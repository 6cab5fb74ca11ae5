"""A learner's weights as `jvec.Policy`s."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from flax import struct
from jax import Array

import jvec
from jvec._core.branching import worth_running
from jvec.learn._groups import Group, keys_for, per_group

if TYPE_CHECKING:
    from jvec.learn._learner import Learner


class Notes(NamedTuple):
    """What learning needs to know of one group's step."""

    choices: list[Array]
    log_prob: Array | None
    value: Array
    memory: Any
    next_memory: Any = None
    final_value: Array | None = None
    """Of `next_obs`. It means nothing unless the step was truncated."""


class _Weights(jvec.Policy):
    learner: "Learner"
    params: Any
    statistics: Any
    progress: Array
    """The share of the frame budget that has been spent."""


class Trained(_Weights):
    """Runs the actors alone, on `learner.acting_env`."""

    greedy: bool = struct.field(pytree_node=False)

    def act(self, key: Array, obs: Any, memory: Any) -> tuple[Any, Any, Any]:
        learner, groups = self.learner, self.learner._groups()
        if learner.recurrent is None:
            remembered = jax.tree.map(lambda _: None, groups)
        elif (remembered := memory) is None:
            raise ValueError("this policy is recurrent, so pass memory=learner.initial_memory")
        has_mask = learner._has_mask()

        def act(group: Group, key: Array, params: Any, statistics: Any, *seen: Any) -> Any:
            obs, memory = seen
            if has_mask and not (isinstance(obs, dict) and "action_mask" in obs):
                raise ValueError("this policy needs action masks, so play it on learner.acting_env")
            obs = obs if has_mask else {"obs": obs}
            outputs, memory = group.step(params, statistics, obs, {"actor": memory})
            if self.greedy:
                choices = [part.mode() for part in outputs["actor"]]
            else:
                choices, _ = learner._explore(key, outputs["actor"], self.progress)
            return group.action(choices), memory["actor"]

        weights = self.params, self.statistics
        action, remembered = per_group(
            act, 2, groups, keys_for(groups, key), *weights, obs, remembered
        )
        return action, memory if learner.recurrent is None else remembered, None


class Exploring(_Weights):
    """Runs every tower, and keeps `Notes` as its extras."""

    def act(self, key: Array, obs: Any, memory: Any) -> tuple[Any, Any, Any]:
        def act(group: Group, key: Array, params: Any, statistics: Any, *seen: Any) -> Any:
            outputs, memory = group.step(params, statistics, *seen)
            choices, log_prob = self.learner._explore(key, outputs["actor"], self.progress)
            notes = Notes(choices, log_prob, self._value(statistics, outputs), seen[1], memory)
            return group.action(choices), memory, notes

        groups = self.learner._groups()
        weights = self.params, self.statistics
        action, memory, notes = per_group(
            act, 3, groups, keys_for(groups, key), *weights, obs, memory
        )
        return action, memory, notes

    def record(self, step: jvec.Step) -> jvec.Step:
        """Drop `next_obs`, which halves the trajectory, but note its value at a truncation."""
        groups = self.learner._groups()
        memory, values = per_group(lambda _, n: (n.next_memory, n.value), 2, groups, step.extras)
        values = jax.lax.cond(
            worth_running(step.truncated),
            lambda: self.values(step.next_obs, memory),
            lambda: values,
        )

        def note(_: Group, notes: Notes, value: Array) -> Notes:
            return notes._replace(next_memory=None, final_value=value)

        notes = jax.tree.map(note, groups, step.extras, values)
        return step.replace(action=None, next_obs=None, info=None, extras=notes)

    def values(self, obs: Any, memory: Any) -> Any:
        """For one world."""

        def value(group: Group, params: Any, statistics: Any, *seen: Any) -> Array:
            return self._value(statistics, group.step(params, statistics, *seen)[0])

        groups = self.learner._groups()
        return jax.tree.map(value, groups, self.params, self.statistics, obs, memory)

    def _value(self, statistics: Any, outputs: dict[str, Any]) -> Array:
        value = self.learner._value(outputs)
        return value if statistics.returns is None else statistics.returns.restore(value)
