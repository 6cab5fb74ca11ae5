"""Off-policy learning: add a rollout to a replay buffer, then descend over draws from it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

import jvec
from jvec import parameter, trajectories
from jvec.extend import MAX_COUNT, any_agent, numeric_info, select, takes_turns
from jvec.interop.host import HostEnv
from jvec.learn import replay
from jvec.learn.algorithms.base import Learner, TrainState, mean_over_groups
from jvec.learn.algorithms.policies import Exploring
from jvec.learn.networks.groups import Group, Statistics, keys_for, per_group
from jvec.typing import Memory, Obs, Params, PyTree


class OffPolicyState(TrainState):
    """A `TrainState` with a replay buffer."""

    targets: Params
    """The slow copies of the networks, for each group."""
    buffer: replay.Buffer


class Networks(NamedTuple):
    """One group's part of the state."""

    params: Params
    targets: Params
    optimiser: PyTree


class Batch(NamedTuple):
    """One group's transitions, `[sample, agent, ...]`, and zero where the agent was dead."""

    obs: Obs
    choices: list[Array]
    reward: Array
    next_obs: Obs
    discount: Array
    alive: Array
    weight: Array

    def mean(self, x: Array) -> Array:
        """Over the living; zero if there are none."""
        return jnp.where(self.alive, x, 0).sum() / jnp.maximum(self.alive.sum(dtype=x.dtype), 1)


class Lesson(NamedTuple):
    """What one gradient step of one group works with."""

    group: Group
    statistics: Statistics
    batch: Batch
    optimiser: Any
    key: Array
    steps: Array
    """Gradient steps so far."""

    def apply(self, name: str, params: Params, obs: Obs, *choices: list[Array]) -> Any:
        return self.group.apply(name, params, self.statistics, obs, *choices)


class OffPolicy(Learner, kw_only=True):
    """What `DQN`, `SAC` and `TD3` share."""

    num_envs: int = parameter(16, at_least=1, at_most=MAX_COUNT, static=True)
    rollout_length: int = parameter(16, at_least=1, at_most=MAX_COUNT, static=True)
    learning_rate: float = parameter(3e-4, at_least=0)
    anneal: bool = parameter(False, static=True)
    max_gradient_norm: float = parameter(10.0, above=0)
    hidden: tuple[int, ...] = parameter((256, 256), static=True)
    activation: str = parameter("relu", static=True)
    normalize_observations: bool = parameter(False, static=True)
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
    """The share of the way that the target networks move towards the trained ones."""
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

    def _check_can_learn(self) -> None:
        if self._warmup_updates > self.num_updates:
            raise ValueError(
                f"warmup_frames={self.warmup_frames:,} outlasts total_frames="
                f"{self.total_frames:,}, so no gradient step would be taken; lower the first, or "
                "raise the second"
            )

    # What an algorithm defines.

    def _initial_networks(self, params: Params) -> Networks:
        raise NotImplementedError

    def _improve(
        self, networks: Networks, lesson: Lesson
    ) -> tuple[Networks, dict[str, Array], Array]:
        """One gradient step. Also return its metrics, and each sample's error."""
        raise NotImplementedError

    # Starting.

    def _start(self, groups: PyTree, params: Params, worlds: Any, key: Array) -> OffPolicyState:
        params, targets, optimiser = per_group(
            lambda _, own: self._initial_networks(own), 3, groups, params
        )
        normalized = self.normalize_observations, False
        like = self._stored_like(groups)
        return OffPolicyState(
            params=params,
            optimiser=optimiser,
            moments=jax.tree.map(lambda group: group.initial_statistics(*normalized), groups),
            worlds=worlds,
            key=key,
            updates=jnp.zeros((), jnp.int32),
            targets=targets,
            buffer=replay.init(like, self.buffer_size, prioritized=self.prioritized),
        )

    def _stored_like(self, groups: PyTree) -> jvec.Step:
        """The shapes of a rollout of one step, as the buffer stores it."""

        def rows(shape: Any, dtype: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((1, self.num_envs, *shape), dtype)

        def choices(group: Group) -> list[jax.ShapeDtypeStruct]:
            parts = group.action_parts
            return [rows((*group.agents, size), "int32" if n else "float32") for size, n in parts]

        if isinstance(self.env, HostEnv):
            obs = {
                "obs": jax.tree.map(lambda x: rows(x.shape, x.dtype), self.env.observation_space)
            }
        else:
            env = self._training_env()
            obs = jax.eval_shape(lambda: jvec.observe(env, jvec.reset(env, 0, 1)))
            obs = jax.tree.map(lambda x: rows(x.shape[1:], x.dtype), obs)
        reward, flags = (
            jax.tree.map(lambda group, dtype=dtype: rows(group.agents, dtype), groups)
            for dtype in ("float32", bool)
        )
        count: Any = rows((), "int32")
        done: Any = rows((), bool)
        stored = {"obs": obs, "next_obs": obs, "action": jax.tree.map(choices, groups)}
        stored |= {"reward": reward, "terminated": flags, "alive": flags}
        stored |= {"acting": flags if takes_turns(self.env) else None}
        unstored: Any = dict.fromkeys(("truncated", "episode_return", "info", "extras"))
        return jvec.Step(**stored, **unstored, done=done, t=count, episode=count)

    def _working_bytes(self, input_bytes: int, activation_bytes: int, agents: int) -> int:
        """A rollout and a batch, each with both observations, the batch's activations, and the
        index and rewards of each of its steps."""
        frames = self.frames_per_update + self.batch_size
        sample_bytes = 2 * activation_bytes + 4 * (1 + agents) * self.n_steps
        return 2 * input_bytes * frames + sample_bytes * self.batch_size

    # Collecting.

    def _training_memory(self, group: Group) -> dict[str, Memory]:
        return {"actor": None}

    def _extras(self, statistics: Statistics, *seen: Any) -> list[Array]:
        return [x if x.dtype == jnp.int32 else x.astype(jnp.float32) for x in seen[1]]

    def _record(self, explorer: Exploring, step: jvec.Step) -> jvec.Step:
        return step.replace(action=None, info=numeric_info(step.info))

    @property
    def _warmup_updates(self) -> int:
        return -(-self.warmup_frames // self.frames_per_update)

    def _is_warming_up(self, progress: Array) -> Array:
        return progress < (self._warmup_updates - 0.5) / self.num_updates

    # Learning.

    def _errors(self, state: OffPolicyState, traj: jvec.Step) -> PyTree:
        """Those of a gradient step on the rollout itself. The compiler drops the rest of it."""
        flat = trajectories.flatten(traj)

        def errors(group: Group, stats: Statistics, *parts: Any) -> Array:
            *own, obs, choices, reward, next_obs, terminated, alive = parts
            discount, weight = jnp.where(terminated, 0, self.gamma), alive.astype(jnp.float32)
            batch = Batch(obs, choices, reward, next_obs, discount, alive, weight)
            lesson = Lesson(group, stats, batch, self._optimiser(), state.key, state.updates)
            sizes = jnp.where(alive, abs(self._improve(Networks(*own), lesson)[2]), 0)
            return sizes.reshape(traj.done.shape + group.agents)

        own = state.moments, state.params, state.targets, state.optimiser
        steps = flat.obs, flat.extras, flat.reward, flat.next_obs, flat.terminated
        counted = flat.alive if flat.acting is None else flat.acting
        return jax.tree.map(errors, self._groups(), *own, *steps, counted)

    def _learn(
        self, state: OffPolicyState, traj: jvec.Step, mesh: Mesh | None
    ) -> tuple[OffPolicyState, dict[str, Array]]:
        groups, progress = self._groups(), self._progress(state)
        reward = jax.tree.map(lambda x: x.astype(jnp.float32), traj.reward)
        unstored = dict.fromkeys(("truncated", "episode_return", "info", "extras"))
        buffer = replay.add(
            state.buffer, traj.replace(action=traj.extras, reward=reward, **unstored)
        )
        moments = jax.tree.map(Group.count_inputs, groups, state.moments, traj.obs, traj.alive)
        optimiser, (key, next_key) = self._optimiser(progress), jvec.random.split(state.key)
        beta = self.importance_exponent + (1 - self.importance_exponent) * progress

        @jax.jit  # it is traced for its shapes first
        def gradient_step(index: Array, networks: PyTree, ranking: Any) -> tuple[Any, ...]:
            draw_key, noise_key = jvec.random.split(jvec.random.fold_in(key, index))
            ranked = buffer.replace(**ranking)
            options: Any = {"n_steps": self.n_steps, "gamma": self.gamma, "beta": beta}
            drawn = replay.sample(ranked, draw_key, self.batch_size, **options)
            count = state.updates * self.gradient_steps + index

            def improve(group: Group, own: Networks, stats: Any, key: Array, *parts: Any) -> Any:
                weight = drawn.weight.reshape(-1, *[1] * len(group.agents)) * parts[-1]
                batch = Batch._make((*parts, weight))
                # Masking the loss is not enough: a NaN among the inputs would reach the gradients.
                blank = jax.tree.map(jnp.zeros_like, batch)
                batch = batch._replace(
                    next_obs=select(batch.discount > 0, batch.next_obs, blank.next_obs)
                )
                batch = select(batch.alive, batch, blank)
                own, metrics, errors = self._improve(
                    own, Lesson(group, stats, batch, optimiser, key, count)
                )
                errors = jnp.where(batch.alive, abs(errors), 0)
                return own, metrics, errors.reshape(self.batch_size, -1).max(1)

            keys = keys_for(groups, noise_key)
            networks, metrics, errors = per_group(
                improve, 3, groups, networks, moments, keys, *drawn[:6]
            )
            if self.prioritized:
                errors = jnp.stack(jax.tree.leaves(errors)).max(0)
                if traj.acting is not None:  # a move that awaits its reply keeps its chance
                    errors = jnp.where(any_agent(drawn.alive, 1), errors, jnp.inf)
                alpha = self.priority_exponent
                ranking = _ranking(replay.set_priorities(ranked, drawn.index, errors, alpha=alpha))
            return networks, ranking, mean_over_groups(groups, metrics)

        def loop(index: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            networks, ranking, metrics = gradient_step(index, *carry[:2])
            return networks, ranking, jax.tree.map(jnp.add, carry[2], metrics)

        own = state.params, state.targets, state.optimiser
        start = jax.tree.map(lambda _, *parts: Networks(*parts), groups, *own), _ranking(buffer)
        zero = jnp.zeros((), jnp.int32)
        totals = jax.tree.map(jnp.zeros_like, gradient_step.eval_shape(zero, *start)[2])
        is_ready = state.updates + 1 >= min(self._warmup_updates, MAX_COUNT)
        steps = jnp.where(is_ready, jnp.int32(self.gradient_steps), zero)
        networks, ranking, totals = jax.lax.fori_loop(zero, steps, loop, (*start, totals))

        params, targets, optimiser_state = per_group(lambda _, own: own, 3, groups, networks)
        state = state.replace(params=params, targets=targets, optimiser=optimiser_state)
        state = state.replace(moments=moments, buffer=buffer.replace(**ranking), key=next_key)
        return state, jax.tree.map(lambda total: total / self.gradient_steps, totals)


def _ranking(buffer: replay.Buffer) -> dict[str, Any]:
    """What gradient steps change of a buffer. A loop that carried the rest might copy it."""
    return {"priorities": buffer.priorities, "largest_priority": buffer.largest_priority}


def follow(targets: Params, params: Params, share: Any) -> Params:
    """Move the target networks `share` of the way."""
    return jax.tree.map(lambda old, new: (1 - share) * old + share * new, targets, params)
