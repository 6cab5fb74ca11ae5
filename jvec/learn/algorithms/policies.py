"""A learner's weights as `jvec.Policy`s."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import numeric_info, select, worth_running
from jvec.learn.networks.distributions import Joint
from jvec.learn.networks.groups import Group, Seen, Statistics, per_group
from jvec.learn.sources import Ending, Explorer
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

    greedy: Any
    """It is traced, so that one compiled evaluation plays both ways."""

    def perceive(self, env: jvec.Env, world: World, obs: Obs) -> Obs:
        """Add the action masks as `AugmentObservation` does, unless `env` has added them."""
        own = self.learner.env
        if self.learner.acting_env is own or env.action_mask(world) is None:
            return obs
        structure: Any = jax.tree.structure(obs)
        is_plain = structure == jax.tree.structure(own.observation_space)
        return AugmentObservation(env).observe(world) if is_plain else obs

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, None]:
        def choose(group: Group, policy: Joint) -> Action:
            if self.greedy is True:
                return group.action(policy.mode())
            drawn = self.learner.explore(policy, self.progress).sample(group.own_key(key))
            return group.action(select(jnp.asarray(self.greedy), policy.mode(), drawn))

        groups = self.learner.groups()
        policies, memory = self.run_actors(groups, obs, memory)
        return jax.tree.map(choose, groups, policies), memory, None

    def log_prob(self, obs: Obs, action: Action, memory: Memory = None) -> PyTree:
        """For one world: each agent's log-probability of its action, when it is not `greedy`.

        For a `Box` it is the density before clipping, in units where the box reaches from -1 to 1.
        """

        def of_group(group: Group, policy: Joint, action: Action) -> Array:
            return self.learner.explore(policy, self.progress).log_prob(group.choices(action))

        groups = self.learner.groups()
        return jax.tree.map(of_group, groups, self.run_actors(groups, obs, memory)[0], action)

    def run_actors(self, groups: PyTree, obs: Obs, memory: Memory) -> tuple[PyTree, Memory]:
        """Each group's `Joint`, and the next memory."""
        is_recurrent = any(group.is_recurrent for group in jax.tree.leaves(groups))
        if is_recurrent and memory is None:
            raise ValueError("this policy is recurrent, so pass memory=learner.initial_memory")

        def run(group: Group, params: Params, stats: Statistics, obs: Obs, memory: Memory) -> Any:
            if "action_mask" not in group.seen:
                obs = {"obs": obs}
            elif not (isinstance(obs, dict) and "action_mask" in obs):
                raise ValueError("this policy needs action masks, so play it on learner.acting_env")
            output, memory = group.apply(params, stats, obs, {"actor": memory})
            return output.policy, memory["actor"]

        before = memory if is_recurrent else jax.tree.map(lambda _: None, groups)
        policies, after = per_group(run, 2, groups, self.params, self.statistics, obs, before)
        return policies, after if is_recurrent else memory


class Extras(NamedTuple):
    """What the learner knew of one group's step. It is `traj.extras` after `collect`."""

    action: list[Array]
    """As in `Sample`: what the network chose, before any clipping or scaling."""
    log_prob: Array
    value: Any
    """Of `obs`, in the units of the rewards. Only PPO and PQN have values here."""
    next_value: Any
    """Of `next_obs`. It means nothing after a termination."""
    memory: Memory
    next_memory: Memory = None  # during the rollout only
    context: Any = None
    next_context: Any = None
    acts_next: Any = None
    """Whether the agent is to move after this step. None in an environment with no turns."""


class Exploring(Weights, Explorer):
    """Plays for training, and notes an `Extras` for each group."""

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        def act(group: Group, params: Params, stats: Statistics, seen: Seen, memory: Memory) -> Any:
            output, after = group.apply(params, stats, seen, memory)
            exploring = self.learner.explore(output.policy, self.progress)
            choices, value = exploring.sample(group.own_key(key)), self._value(stats, output)
            extras = Extras(choices, exploring.log_prob(choices), value, value, memory, after)
            return group.action(choices), after, extras

        return per_group(act, 3, self.learner.groups(), self.params, self.statistics, obs, memory)

    def next_memory(self, extras: PyTree) -> Memory:
        return jax.tree.map(lambda x: x.next_memory, extras, is_leaf=lambda x: type(x) is Extras)

    def record(self, step: jvec.Step) -> jvec.Step:
        """The next step has the value of `next_obs`, unless this one is truncated."""

        def note(group: Group, params: Params, stats: Statistics, *parts: Any) -> Any:
            (seen, next_seen, extras), value = parts, parts[2].value
            if value is not None:
                value = jax.lax.cond(
                    worth_running(step.truncated),
                    lambda: self._judge(group, params, stats, next_seen, extras.next_memory),
                    lambda: extras.value,
                )
            context, next_context = ({k: x[k] for k in x if k != "obs"} for x in parts[:2])
            extras = extras._replace(next_value=value, next_memory=None)
            extras = extras._replace(context=context, next_context=next_context)
            return seen["obs"], next_seen["obs"], extras

        own = self.learner.groups(), self.params, self.statistics
        obs, next_obs, extras = per_group(note, 3, *own, step.obs, step.next_obs, step.extras)
        return step.replace(obs=obs, next_obs=next_obs, info=numeric_info(step.info), extras=extras)

    def finish(self, traj: jvec.Step, ending: Ending) -> jvec.Step:
        def shift(series: Array, last: Array) -> Array:
            return jnp.concatenate([series[1:], last[None]])

        def note(
            group: Group, params: Params, stats: Statistics, extras: Extras, *last: Any
        ) -> Any:
            if extras.value is None:
                return extras
            later = shift(extras.value, self._judge(group, params, stats, *last))
            return extras._replace(next_value=select(traj.truncated, extras.next_value, later))

        own = self.learner.groups(), self.params, self.statistics
        extras = jax.tree.map(note, *own, traj.extras, ending.seen, ending.memory)
        if traj.acting is not None:
            acts_next = jax.tree.map(shift, traj.acting, ending.acting)
            extras = jax.tree.map(lambda acts, x: x._replace(acts_next=acts), acts_next, extras)
        return traj.replace(extras=extras)

    def _judge(self, group: Group, params: Params, stats: Statistics, *inputs: Any) -> Any:
        return self._value(stats, group.apply(params, stats, *inputs)[0])

    def _value(self, statistics: Statistics, output: Any) -> Array | None:
        value = self.learner.value(output)
        return value if statistics.returns is None else statistics.returns.restore(value)
