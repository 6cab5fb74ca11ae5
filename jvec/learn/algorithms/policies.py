"""A learner's weights as `jvec.Policy`s."""

from typing import Any

import jax
from flax import struct
from jax import Array

import jvec
from jvec.learn.networks.groups import Group, Statistics, keys_for, per_group
from jvec.typing import Action, Memory, Obs, Params, PyTree, World
from jvec.wrappers import AugmentObservation


class Weights(jvec.Policy):
    learner: Any
    params: Params
    statistics: PyTree
    progress: Array
    """The share of the frame budget that has been spent."""


class Trained(Weights):
    """Runs the actors alone, on `learner.env` or `learner.acting_env`."""

    greedy: bool = struct.field(pytree_node=False)

    def perceive(self, env: jvec.Env, world: World, obs: Obs) -> Obs:
        return with_masks(env, world, obs, self.learner.env) if self.learner._has_mask() else obs

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, None]:
        def choose(group: Group, key: Array, parts: list[Any]) -> Action:
            if self.greedy:
                return group.action([part.mode() for part in parts])
            return group.action(self.learner._explore(key, parts, self.progress)[0])

        groups = self.learner._groups()
        parts, memory = self.parts(groups, obs, memory)
        return jax.tree.map(choose, groups, keys_for(groups, key), parts), memory, None

    def parts(self, groups: PyTree, obs: Obs, memory: Memory) -> tuple[PyTree, Memory]:
        """For each group, what its actor says of each part of the action; and the next memory."""
        has_mask = self.learner._has_mask()
        is_recurrent = any(group.is_recurrent for group in jax.tree.leaves(groups))
        if is_recurrent and memory is None:
            raise ValueError("this policy is recurrent, so pass memory=learner.initial_memory")

        def run(group: Group, params: Params, stats: Statistics, obs: Obs, memory: Memory) -> Any:
            if has_mask and not (isinstance(obs, dict) and "action_mask" in obs):
                raise ValueError("this policy needs action masks, so play it on learner.acting_env")
            obs = obs if has_mask else {"obs": obs}
            outputs, memory = group.step(params, stats, obs, {"actor": memory})
            return outputs["actor"], memory["actor"]

        remembered = memory if is_recurrent else jax.tree.map(lambda _: None, groups)
        parts, remembered = per_group(run, 2, groups, self.params, self.statistics, obs, remembered)
        return parts, remembered if is_recurrent else memory


def with_masks(env: jvec.Env, world: World, obs: Obs, trained_on: jvec.Env) -> Obs:
    """Add the action masks as `AugmentObservation` does, unless `env` has added them."""
    if env.action_mask(world) is None:
        return obs
    structure: Any = jax.tree.structure(obs)
    is_plain = structure == jax.tree.structure(trained_on.observation_space)
    return AugmentObservation(env).observe(world) if is_plain else obs


class Exploring(Weights):
    """Plays for training. Its extras are what the learner needs to know of each group's step."""

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        def act(group: Group, key: Array, params: Params, stats: Statistics, *seen: Any) -> Any:
            outputs, memory = group.step(params, stats, *seen)
            choices, log_prob = self.learner._explore(key, outputs["actor"], self.progress)
            extras = self.learner._extras(stats, outputs, choices, log_prob, seen[1], memory)
            return group.action(choices), memory, extras

        groups = self.learner._groups()
        weights = self.params, self.statistics
        action, memory, extras = per_group(
            act, 3, groups, keys_for(groups, key), *weights, obs, memory
        )
        return action, memory, extras


class OnHost(jvec.Policy):
    """Shows a simulator's observation in the form that `AugmentObservation` has."""

    policy: jvec.Policy

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self.policy.act(key, {"obs": obs}, memory)
