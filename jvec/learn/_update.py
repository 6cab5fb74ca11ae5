"""One round of learning: roll out, estimate returns, then descend over shuffled minibatches."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jvec
from jvec import trajectories
from jvec._core.state import select
from jvec.learn._groups import Group, Statistics, per_group
from jvec.learn._policies import Exploring, Notes

if TYPE_CHECKING:
    from jvec.learn._learner import Learner


class TrainState(struct.PyTreeNode):
    """Everything that training needs to go on. The first three have an entry for each group."""

    params: Any
    optimiser: Any
    moments: Any
    """Running statistics of observations and returns."""
    worlds: jvec.State
    key: Array
    updates: Array
    """Updates made. Count frames in Python, as `int(updates) * learner.frames_per_update`."""


class Samples(NamedTuple):
    """One group's steps, `[..., agent]`. Every field is zero where the agent was dead."""

    obs: Any
    memory: Any
    is_first: Array
    alive: Array
    choices: list[Array]
    log_prob: Array | None
    advantage: Array
    target: Array
    """For the value, in the network's own units."""

    def mean(self, x: Array) -> Array:
        """Over the living; zero if there are none."""
        return jnp.where(self.alive, x, 0).sum() / jnp.maximum(self.alive.sum(dtype=x.dtype), 1)


def make_optimiser(learner: "Learner", progress: Any = 0.0) -> optax.GradientTransformation:
    rate = learner.learning_rate * (1 - progress if learner.anneal else 1)
    clip = optax.clip_by_global_norm(learner.max_gradient_norm)
    return optax.chain(clip, optax.scale_by_adam(eps=1e-5), optax.scale(-rate))


def update(learner: "Learner", state: TrainState, mesh: Mesh | None) -> tuple[TrainState, Any]:
    env, groups, progress = learner._training_env(), learner._groups(), learner._progress(state)
    policy = Exploring(learner, state.params, state.moments, progress)
    worlds, traj = jvec.rollout(
        env,
        policy,
        state.worlds,
        learner.rollout_length,
        record=lambda step: policy.record(step),
        devices=mesh,
        backend=learner.backend,
    )
    last_values = jax.vmap(policy.values)(jvec.observe(env, worlds), worlds.memory)
    moments, samples = _make_samples(learner, groups, state.moments, traj, last_values)
    descend = functools.partial(_descend, learner, make_optimiser(learner, progress))

    def learn_from(weights: Any, minibatch: Any) -> tuple[Any, Any]:
        *weights, metrics = per_group(descend, 3, groups, *weights, moments, minibatch)
        structure: Any = jax.tree.structure(groups)
        each = structure.flatten_up_to(metrics)
        return weights, jax.tree.map(lambda *values: sum(values) / len(values), *each)

    def epoch(weights: Any, key: Array) -> tuple[Any, Any]:
        return jax.lax.scan(learn_from, weights, _shuffle(learner, key, samples, mesh))

    keys = jax.random.split(state.key, 1 + learner.epochs)
    (params, optimiser), metrics = jax.lax.scan(epoch, [state.params, state.optimiser], keys[1:])
    # Only now, so that the epochs saw observations exactly as the rollout did.
    moments = jax.tree.map(Group.count_inputs, groups, moments, traj.obs, traj.alive)

    paid = jax.tree.map(jnp.sum, traj.reward)
    acts = sum(alive.sum(dtype=jnp.float32) for alive in jax.tree.leaves(traj.alive))
    metrics = jax.tree.map(jnp.mean, metrics) | {
        "mean_reward": sum(jax.tree.leaves(paid)) / acts,
        "episodes": trajectories.episode_stats(traj),
    }
    return TrainState(params, optimiser, moments, worlds, keys[0], state.updates + 1), metrics


def _make_samples(
    learner: "Learner", groups: Any, moments: Any, traj: jvec.Step, last_values: Any
) -> Any:
    def now_and_next(_: Group, notes: Notes, last: Array) -> tuple[Array, Array]:
        later = jnp.concatenate([notes.value[1:], last[None]])
        return notes.value, select(traj.truncated, notes.final_value, later)

    values, next_values = per_group(now_and_next, 2, groups, traj.extras, last_values)
    estimates = trajectories.gae(traj, values, next_values, gamma=learner.gamma, lam=learner.lam)

    def gather(
        _: Group, statistics: Statistics, obs: Any, notes: Notes, alive: Array, *estimates: Array
    ) -> tuple[Statistics, Samples]:
        advantage, target = (x.astype(jnp.float32) for x in estimates)
        if statistics.returns is not None:
            returns = statistics.returns.including(target, alive)
            statistics, target = statistics._replace(returns=returns), returns.normalize(target)
        is_first = select(traj.t == 0, alive, False)
        samples = Samples(
            obs, notes.memory, is_first, alive, notes.choices, notes.log_prob, advantage, target
        )
        # Masking the loss is not enough: a NaN among the inputs would still reach the gradients.
        return statistics, select(alive, samples, jax.tree.map(jnp.zeros_like, samples))

    return per_group(gather, 2, groups, moments, traj.obs, traj.extras, traj.alive, *estimates)


def _shuffle(learner: "Learner", key: Array, samples: Any, mesh: Mesh | None) -> Any:
    """`[minibatch, frame, ...]` or `[minibatch, time, sequence, ...]`, shared out by the last."""
    is_recurrent = learner.recurrent is not None
    shuffle: Any = trajectories.sequence_minibatches if is_recurrent else trajectories.minibatches
    minibatches = shuffle(key, samples, learner.minibatches, batch_shape=learner.num_envs)
    if mesh is None:
        return minibatches
    spec = PartitionSpec(*[None] * (1 + is_recurrent), mesh.axis_names)
    return jax.lax.with_sharding_constraint(minibatches, NamedSharding(mesh, spec))


def _descend(
    learner: "Learner",
    optimiser: optax.GradientTransformation,
    group: Group,
    params: Any,
    optimiser_state: Any,
    statistics: Statistics,
    samples: Samples,
) -> tuple[Any, Any, dict[str, Array]]:
    def loss(params: Any) -> tuple[Array, dict[str, Array]]:
        outputs = group.replay(params, statistics, samples.obs, samples.memory, samples.is_first)
        metrics = learner._losses(outputs, samples)
        return metrics["loss"], metrics

    gradients, metrics = jax.grad(loss, has_aux=True)(params)
    steps, optimiser_state = optimiser.update(gradients, optimiser_state)
    metrics["gradient_norm"] = optax.tree.norm(gradients)
    return optax.apply_updates(params, steps), optimiser_state, metrics
