"""On-policy learning: estimate a fresh rollout's returns, then descend over its minibatches."""

import functools
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jvec
from jvec import parameter, trajectories
from jvec.extend import numeric_info, select, takes_turns, worth_running
from jvec.learn.algorithms.base import Learner, TrainState, check_choice, mean_over_groups
from jvec.learn.algorithms.optimizers import descend
from jvec.learn.algorithms.policies import Exploring
from jvec.learn.networks.groups import Group, Statistics, per_group
from jvec.learn.networks.layers import CELLS, MAX_WIDTH
from jvec.learn.networks.towers import Tower
from jvec.typing import Memory, Obs, Params, PyTree

_SAMPLE_BYTES = 24  # of one agent's step, beside its observation: reward, value and so on


class PolicyExtras(NamedTuple):
    """What learning needs to know of one group's step."""

    choices: list[Array]
    log_prob: Array | None
    value: Array
    memory: Memory
    next_memory: Memory = None
    final_value: Array | None = None
    """Of `next_obs`. It is set only at a truncation, and on a rollout's last step."""


class Samples(NamedTuple):
    """One group's steps, `[..., agent]`. Every field is zero where the agent was dead."""

    obs: Obs
    memory: Memory
    is_first: Array
    alive: Array
    """The step counts in the loss. With turns, it must be a move whose outcome is known."""
    choices: list[Array]
    log_prob: Array | None
    advantage: Array
    target: Array
    """For the value, in the network's own units."""

    def mean(self, x: Array) -> Array:
        """Over the living; zero if there are none."""
        return jnp.where(self.alive, x, 0).sum() / jnp.maximum(self.alive.sum(dtype=x.dtype), 1)


class OnPolicy(Learner, kw_only=True):
    """What `PPO` and `PQN` share."""

    epochs: int = parameter(4, at_least=1, at_most=100_000, static=True)
    """Passes over each rollout."""
    minibatches: int = parameter(4, at_least=1, static=True)
    """Gradient steps in each pass."""
    lam: float = parameter(0.95, at_least=0, at_most=1)
    """The lambda of the returns."""
    recurrent: str | nn.RNNCellBase | None = parameter(None, static=True)
    """"gru", "lstm" or a cell, which follows the network."""
    memory_size: int = parameter(64, at_least=1, at_most=MAX_WIDTH, static=True)
    """The width of a "gru" or "lstm"."""
    normalize_returns: bool = parameter(True, static=True)
    """Learn values in units of the returns' running mean and deviation."""

    donates: ClassVar[bool] = False  # the state is small, and a run can then go back one update

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.recurrent, nn.RNNCellBase | None):
            hint = "It can also be a flax.linen.RNNCellBase."
            check_choice("recurrent", self.recurrent, CELLS, hint)

    @property
    def initial_memory(self) -> Memory:
        if self.recurrent is None:
            return None
        return jax.tree.map(lambda group: group.initial_memory()["actor"], self._groups())

    def check(self) -> None:
        super().check()
        if self.rollout_length < 2 and takes_turns(self.env):
            raise ValueError("with turns, rollout_length must reach a player's next move")
        count, what = self.frames_per_update, "num_envs * rollout_length"
        if self.recurrent is not None:
            count, what = self.num_envs, "num_envs, as a recurrent network learns whole rollouts"
        if count % self.minibatches:
            raise ValueError(f"minibatches={self.minibatches} must divide {count:,}, {what}")

    # What an algorithm defines. `outputs` has an entry for each tower.

    def _value(self, outputs: dict[str, Any]) -> Array:
        raise NotImplementedError

    def _losses(self, outputs: dict[str, Any], samples: Samples) -> dict[str, Array]:
        """`"loss"`, and any other metrics."""
        raise NotImplementedError

    # Starting.

    def _tower(self, group: Group, head: nn.Module, central: bool = False) -> Tower:
        cell = self.recurrent
        cell = CELLS[cell](self.memory_size) if isinstance(cell, str) else cell
        return Tower(self._torso(group, self.hidden, central), cell, head, central)

    def _start(self, groups: PyTree, params: Params, worlds: Any, key: Array) -> TrainState:
        normalized = self.normalize_observations, self.normalize_returns
        return TrainState(
            params=params,
            optimiser=jax.tree.map(lambda _, own: self._optimiser().init(own), groups, params),
            moments=jax.tree.map(lambda group: group.initial_statistics(*normalized), groups),
            worlds=worlds,
            key=key,
            updates=jnp.zeros((), jnp.int32),
        )

    def _working_bytes(self, input_bytes: int, activation_bytes: int, agents: int) -> int:
        """A rollout and its shuffled copy, and a minibatch's activations and their gradients."""
        frame_bytes = input_bytes + agents * _SAMPLE_BYTES + activation_bytes // self.minibatches
        return 2 * frame_bytes * self.frames_per_update

    # Collecting.

    def _training_memory(self, group: Group) -> dict[str, Memory]:
        return group.initial_memory()

    def _extras(self, statistics: Statistics, *seen: Any) -> PolicyExtras:
        outputs, choices, log_prob, *memories = seen
        return PolicyExtras(choices, log_prob, self._raw_value(statistics, outputs), *memories)

    def _next_memory(self, extras: PyTree) -> Memory:
        return jax.tree.map(lambda x: x.next_memory, extras, is_leaf=_is_extras)

    def _record(self, explorer: Exploring, step: jvec.Step) -> jvec.Step:
        """Drop `next_obs`, which halves the trajectory, but note its value at a truncation."""
        values = jax.lax.cond(
            worth_running(step.truncated),
            lambda: _values(explorer, step.next_obs, self._next_memory(step.extras)),
            lambda: jax.tree.map(lambda x: x.value, step.extras, is_leaf=_is_extras),
        )

        def note(extras: PolicyExtras, value: Array) -> PolicyExtras:
            return extras._replace(next_memory=None, final_value=value)

        extras = jax.tree.map(note, step.extras, values, is_leaf=_is_extras)
        return step.replace(action=None, next_obs=None, info=numeric_info(step.info), extras=extras)

    def _finish(self, explorer: Exploring, traj: jvec.Step, obs: Obs, memory: Memory) -> jvec.Step:
        def note(extras: PyTree, value: Array) -> PolicyExtras:
            value = select(traj.truncated[-1], extras.final_value[-1], value)
            return extras._replace(final_value=extras.final_value.at[-1].set(value))

        values = jax.vmap(_values, (None, 0, 0))(explorer, obs, memory)
        return traj.replace(extras=jax.tree.map(note, traj.extras, values, is_leaf=_is_extras))

    def _raw_value(self, statistics: Statistics, outputs: dict[str, Any]) -> Array:
        value = self._value(outputs)
        return value if statistics.returns is None else statistics.returns.restore(value)

    # Learning.

    def _learn(
        self, state: TrainState, traj: jvec.Step, mesh: Mesh | None
    ) -> tuple[TrainState, dict[str, Array]]:
        groups = self._groups()
        moments, samples = self._make_samples(groups, state, traj)
        improve = functools.partial(self._improve, self._optimiser(self._progress(state)))

        def learn_from(weights: PyTree, minibatch: PyTree) -> tuple[PyTree, dict[str, Array]]:
            *weights, metrics = per_group(improve, 3, groups, *weights, moments, minibatch)
            return weights, mean_over_groups(groups, metrics)

        def epoch(weights: PyTree, key: Array) -> tuple[PyTree, dict[str, Array]]:
            return jax.lax.scan(learn_from, weights, self._shuffle(key, samples, mesh))

        keys, weights = (
            jax.random.split(state.key, 1 + self.epochs),
            [state.params, state.optimiser],
        )
        (params, optimiser), metrics = jax.lax.scan(epoch, weights, keys[1:])
        # Only now, so that the epochs saw observations exactly as the rollout did.
        moments = jax.tree.map(Group.count_inputs, groups, moments, traj.obs, traj.alive)
        state = state.replace(params=params, optimiser=optimiser, moments=moments, key=keys[0])
        return state, jax.tree.map(jnp.mean, metrics)

    def _errors(self, state: TrainState, traj: jvec.Step) -> PyTree:
        return self._estimate(traj, state)[0]

    def _estimate(self, traj: jvec.Step, state: TrainState) -> tuple[PyTree, PyTree, PyTree]:
        """Advantages, value targets, and which steps have them. `state` follows the rollout."""

        def now_and_next(_: Group, extras: PyTree) -> tuple[Array, Array]:
            later = jnp.concatenate([extras.value[1:], extras.final_value[-1:]])
            return extras.value, select(traj.truncated, extras.final_value, later)

        counted = traj.alive
        if traj.acting is not None:
            after = jvec.acting(self._training_env(state.curriculum), state.worlds)
            traj = traj.replace(alive=_settled(traj, after))
            counted = jax.tree.map(jnp.logical_and, traj.alive, traj.acting)
        values, next_values = per_group(now_and_next, 2, self._groups(), traj.extras)
        return *trajectories.gae(traj, values, next_values, gamma=self.gamma, lam=self.lam), counted

    def _make_samples(self, groups: PyTree, state: TrainState, traj: jvec.Step) -> tuple[Any, ...]:
        def gather(
            _: Group, stats: Statistics, obs: Obs, extras: PyTree, alive: Array, *estimates: Array
        ) -> tuple[Statistics, Samples]:
            advantage, target, counted = estimates
            advantage, target = advantage.astype(jnp.float32), target.astype(jnp.float32)
            if stats.returns is not None:
                returns = stats.returns.including(target, counted)
                stats, target = stats._replace(returns=returns), returns.normalize(target)
            is_first, chosen = select(traj.t == 0, alive, False), (extras.choices, extras.log_prob)
            samples = Samples(obs, extras.memory, is_first, counted, *chosen, advantage, target)
            # Masking the loss is not enough: a NaN among the inputs would reach the gradients.
            return stats, select(alive, samples, jax.tree.map(jnp.zeros_like, samples))

        steps = traj.obs, traj.extras, traj.alive, *self._estimate(traj, state)
        return per_group(gather, 2, groups, state.moments, *steps)

    def _shuffle(self, key: Array, samples: PyTree, mesh: Mesh | None) -> PyTree:
        """`[minibatch, frame, ...]` or `[minibatch, time, sequence, ...]`, shared by the last."""
        is_recurrent = self.recurrent is not None
        shuffle: Any = (
            trajectories.sequence_minibatches if is_recurrent else trajectories.minibatches
        )
        minibatches = shuffle(key, samples, self.minibatches, batch_shape=self.num_envs)
        if mesh is None:
            return minibatches
        spec = PartitionSpec(*[None] * (1 + is_recurrent), mesh.axis_names)
        return jax.lax.with_sharding_constraint(minibatches, NamedSharding(mesh, spec))

    def _improve(
        self,
        optimiser: Any,
        group: Group,
        params: Params,
        optimiser_state: PyTree,
        stats: Statistics,
        samples: Samples,
    ) -> tuple[Params, PyTree, dict[str, Array]]:
        def loss(params: Params) -> tuple[Array, dict[str, Array]]:
            outputs = group.unroll(params, stats, samples.obs, samples.memory, samples.is_first)
            metrics = self._losses(outputs, samples)
            return metrics["loss"], metrics

        params, optimiser_state, metrics, norm = descend(optimiser, loss, params, optimiser_state)
        return params, optimiser_state, metrics | {"gradient_norm": norm}


def _settled(traj: jvec.Step, acting_after: PyTree) -> PyTree:
    """`traj.alive`, less a player's last move and what follows if the rollout ends as it waits.

    Values are learned only on a player's own turns, so that move has nothing to bootstrap from.
    """

    def settle(alive: Array, acting: Array, terminated: Array, after: Array) -> Array:
        closes = jnp.concatenate([acting[1:], after[None]]) | select(traj.done, True, terminated)
        return alive & jax.lax.associative_scan(jnp.logical_or, closes, reverse=True)

    return jax.tree.map(settle, traj.alive, traj.acting, traj.terminated, acting_after)


def _is_extras(node: Any) -> bool:
    return isinstance(node, PolicyExtras)


def _values(explorer: Exploring, obs: Obs, memory: Memory) -> PyTree:
    """Each agent's value in one world, in the units of the rewards."""

    def value(group: Group, params: Params, statistics: Statistics, *seen: Any) -> Array:
        return explorer.learner._raw_value(statistics, group.step(params, statistics, *seen)[0])

    groups = explorer.learner._groups()
    return jax.tree.map(value, groups, explorer.params, explorer.statistics, obs, memory)
