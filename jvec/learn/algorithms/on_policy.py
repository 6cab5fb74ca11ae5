"""On-policy learning: estimate a fresh rollout's returns, and go through it in minibatches."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

import jvec
from jvec import parameter, trajectories
from jvec.extend import select
from jvec.learn.algorithms import shaping
from jvec.learn.algorithms.deaths import Deaths, hold_back
from jvec.learn.algorithms.memory import WithMemory
from jvec.learn.algorithms.state import Sample, TrainState, blank_step
from jvec.learn.networks.groups import Group
from jvec.learn.networks.moments import Moments
from jvec.typing import Metrics

_SAMPLE_BYTES = 24  # of one agent's step, beside its observation: reward, value and so on


class OnPolicy(WithMemory, kw_only=True):
    """What `PPO` and `PQN` share."""

    epochs: int = parameter(4, at_least=1, at_most=100_000, static=True)
    """Passes over each rollout."""
    minibatches: int = parameter(4, at_least=1, static=True)
    """Gradient steps in each pass."""
    lam: float = parameter(0.95, at_least=0, at_most=1)
    """The lambda of the returns."""
    normalize_returns: bool = parameter(True, static=True)
    """Learn values in units of the returns' running mean and deviation."""
    shaped_reward: str | None = parameter(None, static=True)
    """What to learn from at first, as in "reward=1, distance=-0.1". It fades into the reward."""
    shaping_end: float = parameter(0.0, at_least=0, at_most=1)
    """The share of `shaped_reward` that is left at the end of the budget."""
    team_reward: bool = parameter(False, static=True)
    """Let each agent learn from the mean reward of its group."""

    donates = False  # the state is small, and a run can then go back one update

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shaped_reward is not None:
            shaping.read_weights(self.shaped_reward)

    def check(self) -> None:
        super().check()
        if self.rollout_length < 2 and self._source().takes_turns():
            raise ValueError("with turns, rollout_length must reach a player's next move")
        count, what = self.frames_per_update, "num_envs * rollout_length"
        if self.recurrent is not None:
            count, what = self.num_envs, "num_envs, as a recurrent network learns whole rollouts"
        if count % self.minibatches:
            raise ValueError(f"minibatches={self.minibatches} must divide {count:,}, {what}")

    def make_samples(self, state: TrainState, traj: jvec.Step) -> tuple[TrainState, Sample]:
        """One group's `[time, world, agent]` steps, with their advantages and value targets."""
        if self.shaped_reward is not None:
            early = shaping.shaped(self.shaped_reward, traj)
            faded = self.progress(state) * (1 - self.shaping_end)
            traj = traj.replace(reward=early + faded * (traj.reward - early))
        if self.team_reward:
            mean = traj.reward.mean(range(traj.done.ndim, traj.reward.ndim), keepdims=True)
            traj = traj.replace(reward=jnp.broadcast_to(mean, traj.reward.shape))
        extras = traj.extras
        advantage, target, is_open = self._estimate(traj)
        samples = Sample(
            obs=traj.obs,
            action=extras.action,
            reward=traj.reward,
            next_obs=traj.next_obs,
            counts=(traj.alive if traj.acting is None else traj.alive & traj.acting) & ~is_open,
            context=extras.context,
            target=target.astype(jnp.float32),
            advantage=advantage.astype(jnp.float32),
            log_prob=extras.log_prob,
            memory=extras.memory,
            is_first=select(traj.t == 0, traj.alive, False),
        )
        # Masking the loss is not enough: a NaN among the inputs would reach the gradients.
        samples = select(traj.alive, samples, jax.tree.map(jnp.zeros_like, samples))
        if state.deaths is not None:
            deaths, samples = hold_back(state.deaths, samples, traj, is_open, self.gamma)
            state = state.replace(deaths=deaths)
        if state.moments.returns is not None:
            returns = state.moments.returns.including(samples.target, samples.counts)
            state = state.replace(moments=state.moments._replace(returns=returns))
            samples = samples.replace(target=returns.normalize(samples.target))
        return state, samples

    def for_each_minibatch(
        self, step: Callable[[TrainState, Sample], Any], state: TrainState, samples: Sample
    ) -> tuple[TrainState, Metrics]:
        """Call `step(state, minibatch) -> state, metrics` through the epochs, and average those."""

        structure: Any = None  # of the metrics, which are stacked so that they share each launch

        def take_step(carry: Any, minibatch: Sample) -> tuple[Any, Array]:
            nonlocal structure
            after, metrics = step(state.replace(**carry), minibatch)
            carry = {name: getattr(after, name) for name in carry}
            series, structure = jax.tree.flatten(metrics)
            shape = minibatch.counts.shape
            stacked = jnp.array([jnp.broadcast_to(x, shape) for x in series]).reshape(-1, *shape)
            return carry, jax.vmap(minibatch.mean)(stacked)

        def epoch(carry: Any, key: Array) -> tuple[Any, Array]:
            return jax.lax.scan(take_step, carry, self._shuffle(key, samples))

        keys = jax.random.split(state.key, 1 + self.epochs)
        carry = {name: getattr(state, name) for name in ("params", "optimiser", "custom")}
        carry, means = jax.lax.scan(epoch, carry, keys[1:])
        metrics = jax.tree.unflatten(structure, jnp.unstack(means.mean((0, 1))))
        return state.replace(**carry, key=keys[0]), metrics

    def _estimate(self, traj: jvec.Step) -> tuple[Array, Array, Array]:
        """Advantages and value targets, and the live steps whose returns the rollout leaves open.

        Those are an agent's last move and what follows, if the rollout ends as it waits for its
        turn or for its episode's end. There is no value to bootstrap from then.
        """
        acts_next = ~traj.terminated if traj.acting is None else traj.extras.acts_next
        time = jnp.arange(len(traj.done)).reshape(-1, *[1] * (acts_next.ndim - 1))
        last_known = jnp.where(select(traj.done, True, acts_next), time, -1).max(0)
        is_open = traj.alive & (time > last_known)
        closed, values = traj.replace(alive=traj.alive & ~is_open), traj.extras
        advantage, target = trajectories.gae(
            closed, values.value, values.next_value, gamma=self.gamma, lam=self.lam
        )
        return advantage, target, is_open

    def _shuffle(self, key: Array, samples: Sample) -> Sample:
        """`[minibatch, frame, ...]` or `[minibatch, time, sequence, ...]`, shared by the last."""
        is_recurrent = self.recurrent is not None
        shuffle: Any = (
            trajectories.sequence_minibatches if is_recurrent else trajectories.minibatches
        )
        minibatches = shuffle(key, samples, self.minibatches, batch_shape=self.num_envs)
        if self._mesh is None:
            return minibatches
        spec = PartitionSpec(*[None] * (1 + is_recurrent), self._mesh.axis_names)
        return jax.lax.with_sharding_constraint(minibatches, NamedSharding(self._mesh, spec))

    def init_group(self, state: TrainState, group: Group) -> TrainState:
        returns = Moments.standard() if self.normalize_returns else None
        state = state.replace(moments=state.moments._replace(returns=returns))
        if group.is_alone:
            return state
        blank = blank_step(group, self.num_envs)
        memory = jax.tree.map(
            lambda x: jnp.zeros((self.num_envs, *x.shape), x.dtype), group.initial_memory()
        )
        zeros, no = blank.reward, blank.alive
        samples = Sample(blank.obs.pop("obs"), blank.action, zeros, None, no, context=blank.obs)
        samples = samples.replace(target=zeros, advantage=zeros, log_prob=zeros)
        return state.replace(deaths=Deaths(samples.replace(memory=memory, is_first=no), zeros))

    def _errors(self, state: TrainState, traj: jvec.Step, group: Group) -> Array:
        return self._estimate(traj)[0]

    def _working_bytes(self, state: TrainState, inputs: int, activations: int, agents: int) -> int:
        """A rollout and its shuffled copy, and a minibatch's activations and their gradients."""
        frame_bytes = inputs + agents * _SAMPLE_BYTES + activations // self.minibatches
        return 2 * frame_bytes * self.frames_per_update
