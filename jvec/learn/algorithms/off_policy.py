"""Off-policy learning: add a rollout to a replay buffer, and learn from draws from it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import MAX_COUNT, draw_once, select
from jvec.learn import replay
from jvec.learn._protocol import checked
from jvec.learn.algorithms.deaths import credit_in_buffer
from jvec.learn.algorithms.learner import Learner
from jvec.learn.algorithms.state import (
    OffPolicyState,
    Sample,
    TrainState,
    blank_step,
    join,
    ranking,
    share_of,
)
from jvec.learn.datasets import Dataset
from jvec.learn.networks.groups import Group
from jvec.typing import Memory, Metrics, Params

_CARRIED = "params", "optimiser", "targets", "custom"  # a loop that carried more might copy it


class OffPolicy(Learner, kw_only=True):
    """What `DQN`, `SAC` and `TD3` share."""

    num_envs: int = 16
    rollout_length: int = 16
    learning_rate: float = 3e-4
    anneal: bool = False
    max_gradient_norm: float = 10.0
    hidden: tuple[int, ...] = (256, 256)
    activation: str = "relu"
    normalize_observations: bool = False
    buffer_size: int = parameter(100_000, at_least=1, static=True)
    """Frames that the replay buffer holds."""
    warmup_frames: int = parameter(4096, at_least=0, static=True)
    """Frames of uniformly random play before the first gradient step."""
    gradient_steps: int = parameter(64, at_least=1, at_most=MAX_COUNT, static=True)
    """Gradient steps after each rollout."""
    batch_size: int = parameter(256, at_least=1, at_most=MAX_COUNT, static=True)
    """Transitions in each gradient step."""
    n_steps: int = parameter(1, at_least=1, static=True)
    """Rewards summed before a target bootstraps."""
    tau: float = parameter(0.005, above=0, at_most=1)
    """The Polyak coefficient: how far target networks move towards the trained ones per update."""
    prioritized: bool = parameter(False, static=True)
    """Draw transitions by their last error, rather than uniformly."""
    priority_exponent: float = parameter(0.6, at_least=0, at_most=1)
    """A priority is the error to this power."""
    importance_exponent: float = parameter(0.4, at_least=0, at_most=1)
    """How much of the priorities' bias is corrected at first. It rises to 1 over the budget."""

    def check(self) -> None:
        super().check()
        if (least := self.num_envs * max(self.rollout_length, self.n_steps)) > self.buffer_size:
            raise ValueError(
                f"buffer_size={self.buffer_size:,} must hold a rollout, and n_steps of each "
                f"world: at least {least:,} frames"
            )

    def is_warming_up(self, progress: Array) -> Array:
        """Whether play is still uniformly random, at this fraction of the budget."""
        return progress < (self._warmup_updates - 0.5) / self.num_updates

    def gradient_step(
        self, state: OffPolicyState, batch: Sample, group: Group, key: Array, count: Array
    ) -> tuple[OffPolicyState, Metrics]:
        """Learn from `[sample, agent]` transitions, after `count` earlier steps.

        The metrics are each sample's. Their `"td_error"` sets the priorities.
        """
        raise NotImplementedError

    def draw_batch(self, buffer: replay.Buffer, key: Array, beta: Array) -> tuple[Sample, Array]:
        """The samples of one gradient step, and the frames whose priorities they set."""
        options: Any = {"n_steps": self.n_steps, "gamma": self.gamma, "beta": beta}
        drawn = replay.sample(buffer, key, self.batch_size, **options)
        return as_batch(drawn), drawn.index

    def add_data(self, state: OffPolicyState, data: Dataset) -> OffPolicyState:
        """Put a dataset into the replay buffer, and count it in the observations' statistics."""
        if len(data) > self.buffer_size:
            raise ValueError(
                f"the data has {len(data):,} frames, but buffer_size={self.buffer_size:,}; raise it"
            )
        return _add_data(checked(self), state, data.as_trajectory(self.env))

    def improve(
        self, state: OffPolicyState, traj: jvec.Step, group: Group
    ) -> tuple[OffPolicyState, Metrics]:
        if self._warmup_updates > self.num_updates:  # not in `check`: such a stored run must open
            raise ValueError(
                f"warmup_frames={self.warmup_frames:,} outlasts total_frames="
                f"{self.total_frames:,}, so no gradient step would be taken; lower the first, or "
                "raise the second"
            )
        buffer = replay.add(state.buffer, _as_stored(traj))
        if not group.is_alone:
            buffer = credit_in_buffer(buffer, self.rollout_length, self.gamma)
        key, next_key = jvec.random.split(state.key)
        moments = group.count_inputs(state.moments, traj)
        state = state.replace(moments=moments, buffer=buffer, key=next_key)
        beta = self.importance_exponent + (1 - self.importance_exponent) * self.progress(state)

        @jax.jit  # it is traced for its shapes first
        def step(index: Array, carry: Any, priorities: Any) -> tuple[Any, Any, Metrics]:
            draw_key, noise_key = draw_once(jvec.random.split, jvec.random.fold_in(key, index))
            ranked = buffer.replace(**priorities)
            batch, frames = self.draw_batch(ranked, draw_key, beta)
            before, count = state.replace(**carry), state.updates * self.gradient_steps + index
            noise_key = group.own_key(noise_key)
            after, metrics = self.gradient_step(before, batch, group, noise_key, count)
            if self.prioritized:
                ranked = self._rank(ranked, frames, batch, _error_sizes(batch, metrics), group)
            metrics = {name: batch.mean(x) for name, x in metrics.items() if name != "td_error"}
            return {name: getattr(after, name) for name in _CARRIED}, ranking(ranked), metrics

        def loop(index: Array, before: tuple[Any, ...]) -> tuple[Any, ...]:
            *after, metrics = step(index, *before[:2])
            return *after, jax.tree.map(jnp.add, before[2], metrics)

        start, zero = ({x: getattr(state, x) for x in _CARRIED}, ranking(buffer)), jnp.int32(0)
        totals = jax.tree.map(jnp.zeros_like, step.eval_shape(zero, *start)[2])
        is_ready = state.updates + 1 >= min(self._warmup_updates, MAX_COUNT)
        steps = jnp.where(is_ready, jnp.int32(self.gradient_steps), zero)
        carry, priorities, totals = jax.lax.fori_loop(zero, steps, loop, (*start, totals))
        state = state.replace(**carry, buffer=buffer.replace(**priorities))
        return state, jax.tree.map(lambda total: total / self.gradient_steps, totals)

    def _rank(
        self, buffer: replay.Buffer, frames: Array, batch: Sample, errors: Array, group: Group
    ) -> replay.Buffer:
        """A frame's priority is the largest error of its agents, or of its sequence."""
        axis = errors.ndim - len(group.agents) - 1
        others = [other for other in range(errors.ndim) if other != axis]
        errors = errors.max(others)
        if buffer.steps.acting is not None:  # a move that awaits its reply keeps its chance
            errors = jnp.where(batch.counts.any(others), errors, jnp.inf)
        return replay.set_priorities(buffer, frames, errors, alpha=self.priority_exponent)

    @property
    def _warmup_updates(self) -> int:
        return -(-self.warmup_frames // self.frames_per_update)

    def init_group(self, state: TrainState, group: Group) -> OffPolicyState:
        like = blank_step(group, 1, self.num_envs)
        acting = like.alive if self._source().takes_turns() else None
        like = like.replace(acting=acting, extras=_first_memory(group, 1, self.num_envs))
        buffer = replay.init(like, self.buffer_size, prioritized=self.prioritized)
        return OffPolicyState(**vars(state), targets=state.params, buffer=buffer)

    def _errors(self, state: OffPolicyState, traj: jvec.Step, group: Group) -> Array:
        """Those of a gradient step on the rollout itself. The compiler drops the rest of it."""
        steps, discount = _as_stored(traj), jnp.where(traj.terminated, 0, self.gamma)
        counts = traj.alive if traj.acting is None else traj.acting
        moves = steps.obs, steps.action, steps.reward, steps.next_obs, discount, counts
        ones = jnp.ones(counts.shape, jnp.int32)
        batch = as_batch(replay.Transitions._make((*moves, None, ones, None, ones)))
        batch = with_memory(batch, steps, ones) if group.is_recurrent else batch
        _, metrics = self.gradient_step(state, batch, group, state.key, state.updates)
        return _error_sizes(batch, metrics)

    def _working_bytes(self, state: TrainState, inputs: int, activations: int, agents: int) -> int:
        """A rollout and a batch, each with both observations, the batch's activations, and the
        index and rewards of each of its steps."""
        sample_bytes = 2 * activations + 4 * (1 + agents) * self.n_steps
        frames = self.frames_per_update + self.batch_size
        return 2 * inputs * frames + sample_bytes * self.batch_size


def _as_stored(traj: jvec.Step) -> jvec.Step:
    extras = traj.extras
    return traj.replace(
        obs=extras.context | {"obs": traj.obs},
        action=[x if x.dtype == jnp.int32 else x.astype(jnp.float32) for x in extras.action],
        reward=traj.reward.astype(jnp.float32),
        next_obs=extras.next_context | {"obs": traj.next_obs},
        extras=extras.memory if jax.tree.leaves(extras.memory) else None,
        **dict.fromkeys(("truncated", "episode_return", "info")),
    )


def as_batch(drawn: replay.Transitions) -> Sample:
    seen, discount, counts = dict(drawn.obs), drawn.discount, drawn.alive
    # Masking the loss is not enough: a NaN among the inputs would reach the gradients.
    later = select(discount > 0, drawn.next_obs, jax.tree.map(jnp.zeros_like, drawn.next_obs))
    batch = Sample(seen.pop("obs"), drawn.action, drawn.reward, later.pop("obs"), counts, seen)
    weight = drawn.weight.reshape(drawn.weight.shape + (1,) * (counts.ndim - drawn.weight.ndim))
    weight = weight * counts.astype(jnp.float32)
    batch = batch.replace(next_context=later, discount=discount, weight=weight)
    return select(counts, batch, jax.tree.map(jnp.zeros_like, batch))


def with_memory(batch: Sample, steps: jvec.Step, span: Array) -> Sample:
    """For `[time, sample]` stored steps. An agent also remembers the steps that do not count."""
    kept = steps.obs["obs"], steps.extras
    obs, memory = select(steps.alive, kept, jax.tree.map(jnp.zeros_like, kept))
    is_first = select(steps.t == 0, steps.alive, False)
    return batch.replace(obs=obs, memory=memory, is_first=is_first, span=span)


def _first_memory(group: Group, *axes: int) -> Memory:
    memory = group.initial_memory() if group.is_recurrent else None
    return jax.tree.map(lambda x: jnp.broadcast_to(x, axes + x.shape), memory)


@jax.jit
def _add_data(learner: OffPolicy, state: OffPolicyState, traj: jvec.Step) -> Any:
    def add(group: Group) -> TrainState:
        own, steps = share_of(state, groups, group), share_of(traj, groups, group)
        extras = steps.extras or {}
        steps = steps.replace(
            obs={"obs": steps.obs},
            action=jax.vmap(jax.vmap(group.choices))(steps.action),
            next_obs={"obs": steps.next_obs},
            extras=_first_memory(group, *steps.done.shape),
            truncated=None,
        )
        if "action_mask" in group.seen:
            steps.obs["action_mask"] = extras["action_mask"]
            steps.next_obs["action_mask"] = extras["next_action_mask"]
        steps = jax.tree.map(lambda x, like: x.astype(like.dtype), steps, own.buffer.steps)
        if not group.is_alone:
            whole = replay.add(replay.init(steps, len(steps.done)), steps)
            credited = credit_in_buffer(whole, len(steps.done), learner.gamma).steps.reward
            steps = steps.replace(reward=credited[:, None])
        moments = group.count_inputs(own.moments, steps.replace(obs=steps.obs["obs"]))
        return own.replace(buffer=replay.fill(own.buffer, steps), moments=moments)

    groups = learner.groups()
    return join([add(group) for group in jax.tree.leaves(groups)], groups)


def _error_sizes(batch: Sample, metrics: Metrics) -> Array:
    if "td_error" not in metrics:
        raise ValueError('priorities and curricula need a "td_error" among the metrics of the loss')
    return jnp.where(batch.counts, abs(metrics["td_error"]), 0)


def follow(targets: Params, params: Params, share: Any) -> Params:
    """Move the target networks `share` of the way. `params` may have other networks too."""
    params = {name: params[name] for name in targets}
    return jax.tree.map(lambda old, new: (1 - share) * old + share * new, targets, params)
