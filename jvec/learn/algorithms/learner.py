"""What the built-in algorithms share: an update is `learn(*collect(state))`.

Groups of agents, devices and the source of experience are dealt with here. An algorithm says
which networks it has, how it explores, and how one group improves from a rollout.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import jvec
from jvec import trajectories
from jvec.extend import (
    Devices,
    as_arrays,
    as_count,
    as_keys,
    as_mesh,
    check_bytes,
    count_bytes,
    place_worlds,
)
from jvec.learn import blow_ups
from jvec.learn._protocol import checked, play_seeds
from jvec.learn.algorithms.optimizers import check_budget, global_norm, nan_past_budget
from jvec.learn.algorithms.options import Options
from jvec.learn.algorithms.policies import Exploring, Trained
from jvec.learn.algorithms.state import Sample, TrainState, join, share_of
from jvec.learn.networks.distributions import Joint
from jvec.learn.networks.groups import Group, frame_stacks
from jvec.learn.networks.layers import Torso, count_activations
from jvec.learn.networks.models import Output, Towers, Whole
from jvec.learn.sources import Explorer, Source, as_source
from jvec.typing import Memory, Metrics, Params, PyTree


class Learner(Options, kw_only=True):
    """The options and methods that the built-in algorithms share. It is an `Algorithm`.

    `env` is a `jvec.Env`, or a `Pool` of host simulators. Options annotated `float` are traced,
    like the environment's parameters, so they can be vmapped and changed without a recompile.
    A subclass may override any public method, and the others then call its version.
    """

    # The devices of the call that is under way, so that an override need not pass them on.
    _mesh: Any = dataclasses.field(default=None, repr=False, metadata={"pytree_node": False})

    def init(self, key: Any) -> TrainState:
        """Return a state with fresh weights and worlds, from a key or an integer seed."""
        return _init(checked(self), as_keys(key))

    def warm_start(self, state: TrainState) -> TrainState:
        """Reinitialise the optimiser and any target networks, after the weights were replaced."""
        return _warm_start(checked(self), state)

    def update(
        self, state: TrainState, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """Collect one rollout and learn from it. Return the new state, and a dict of metrics.

        This is `learn(*collect(state))`. Once `anneal` has taken the learning rate to zero it
        raises, or under `jit` gives NaN weights.
        """
        learner, state = self._check_and_shard(state, devices)
        if not learner._source().is_pure:
            check_budget(state.updates, 1, self._most_updates)  # before the simulators move
            return _call_learn(learner, *learner.collect(state))
        result = _update(learner, state)
        check_budget(state.updates, 1, self._most_updates)
        return result

    def collect(
        self, state: TrainState, *, devices: Devices | None = None
    ) -> tuple[TrainState, jvec.Step]:
        """Collect one rollout. Return the state with its worlds advanced, and the trajectory."""
        learner, state = self._check_and_shard(state, devices)
        return (_compiled_collect if learner._source().is_pure else _collect)(learner, state)

    def learn(
        self, state: TrainState, traj: jvec.Step, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """Learn from what `collect` returned, by calling `improve` for each group of agents.

        It is a pure function, even with host simulators.
        """
        wanted = self.rollout_length, self.num_envs
        if not isinstance(traj, jvec.Step) or traj.extras is None or traj.done.shape != wanted:
            raise TypeError(f"traj must be what this learner's collect returns, {wanted} steps")
        result = _learn(*self._check_and_shard(state, devices), traj)
        check_budget(state.updates, 1, self._most_updates)
        return result

    def train(
        self, state: TrainState, updates: int | None = None, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """Scan `update`, by default over the whole budget. The metrics are stacked, `[updates]`."""
        if not self._source().is_pure:
            raise TypeError("host simulators cannot be scanned; loop over update, or use learn.run")
        learner, state = self._check_and_shard(state, devices)
        updates = self.num_updates if updates is None else as_count("updates", updates)
        check_budget(state.updates, updates, self._most_updates)
        return _train(learner, state, updates)

    def policy(self, state: TrainState, *, greedy: bool = True) -> Trained:
        """Return the current policy, with frozen statistics. Unless `greedy`, it explores."""
        if np.ndim(state.updates):
            raise ValueError(
                f"this state holds several learners, in the shape {state.updates.shape}. Map over "
                "them, as in jax.vmap(lambda state: learner.evaluate(state, seeds))(state)"
            )
        return Trained(checked(self), state.params, state.moments, self.progress(state), greedy)

    def evaluate(
        self, state: TrainState, seeds: Any, *, greedy: bool = True, **options: Any
    ) -> jvec.Evaluation:
        """Play one episode of `policy` for each seed. `options` go to `jvec.evaluate`."""
        return play_seeds(self, self.policy(state, greedy=greedy), seeds, **options)

    def value_errors(self, state: TrainState, traj: jvec.Step) -> PyTree:
        """Return the error of the value estimate at each step of a trajectory from `collect`.

        The errors are shaped like `traj.reward`: advantages, or for an off-policy learner the sizes
        of the one-step errors. With `traj.info["level"]`, they give a score for each level.
        """
        return _value_errors(checked(self), state, traj)

    @property
    def acting_env(self) -> jvec.Env:
        """What `policy` plays on: `env`, showing its action masks if it has any."""
        return self._source().acting_env()

    @property
    def initial_memory(self) -> Memory:
        """The `memory=` that `policy` starts with; None unless it is recurrent."""
        return None

    @property
    def donates(self) -> bool:
        """Whether a run donates the state to each update, which then overwrites it.

        With host simulators, such a run calls `collect` and `learn` in place of `update`.
        """
        return self._source().is_pure or type(self).update is Learner.update

    def check(self) -> None:
        """Raise if the options do not fit together, or do not suit the environment."""
        super().check()
        self._source().check(self.num_envs)
        if self.curriculum is not None and not self._source().is_pure:
            raise ValueError("a curriculum cannot choose the levels of a host simulator")

    # What an algorithm defines.

    def init_custom(self, key: Array) -> PyTree:
        """Return the initial `state.custom`, where a subclass keeps any state of its own."""
        return None

    def init_group(self, state: TrainState, group: Group) -> TrainState:
        """Complete one group's initial state. Anything that it adds to `params` is trained too."""
        return state

    @property
    def sees_global_state(self) -> bool:
        """Whether rollouts have the environment's `global_state` in their context."""
        return False

    def make_model(self, group: Group) -> Any:
        """Build the group's networks. An override may return anything that `model=` takes."""
        raise NotImplementedError

    def explore(self, policy: Joint, progress: Array) -> Any:
        """The distribution that actions are drawn from, given the model's `policy`."""
        return policy

    def value(self, output: Output) -> Array | None:
        """Return the value in a model's `output`, if the algorithm records it in rollouts."""
        return None

    def improve(
        self, state: Any, traj: jvec.Step, group: Group
    ) -> tuple[TrainState, dict[str, Array]]:
        """Learn from a rollout, for one group. `state` and `traj` hold that group's share."""
        raise NotImplementedError

    # What it builds on.

    def descend(
        self, loss: Callable[..., Any], state: Any, samples: Sample, group: Group, part: str = ""
    ) -> tuple[Any, dict[str, Array]]:
        """Take one optimiser step on the mean of `loss`. Return the state and per-sample metrics.

        An algorithm with several optimisers names the `part` of the weights to update.
        """
        names = self._parts()[part] if part else None

        def put(weights: Params) -> Params:
            if names is None:
                return weights
            return state.params | ({names: weights} if isinstance(names, str) else weights)

        def objective(weights: Params) -> tuple[Array, dict[str, Array]]:
            metrics = group.map_loss(loss, put(weights), state.moments, samples)
            return samples.mean(metrics["loss"]), metrics

        weights = _take(state.params, names)
        (value, metrics), gradients = jax.value_and_grad(objective, has_aux=True)(weights)
        for_line_search = {"value": value, "grad": gradients, "value_fn": lambda x: objective(x)[0]}
        optimiser, memory = self.make_optimiser(self.progress(state)), _take(state.optimiser, part)
        steps, memory = optimiser.update(gradients, memory, weights, **for_line_search)
        state = state.replace(
            params=put(optax.apply_updates(weights, steps)),
            optimiser=state.optimiser | {part: memory} if part else memory,
        )
        return state, metrics | {"gradient_norm": global_norm(gradients)}

    def progress(self, state: TrainState) -> Array:
        """The share of the budget that has been spent."""
        return jnp.minimum(state.updates.astype(jnp.float32) / float(self.num_updates), 1)

    def make_torso(self, group: Group, hidden: tuple[int, ...]) -> Any:
        """Return the `network` option if it is a module, or else the `Torso` that it names."""
        if self.network == "conv" and not group.sees_images:
            raise ValueError('network="conv" needs an observation of [height, width, depth]')
        if not isinstance(self.network, str):
            return self.network
        channels = () if self.network == "mlp" else self.channels
        return Torso(hidden, channels, self.activation, self.layer_norm)

    def groups(self) -> PyTree:
        """Return a `Group` for each group of agents, in a pytree like the rewards."""
        layout = self._source().layout()
        convolves = self.frames_as_depth and self.network in ("auto", "conv")
        stacks = frame_stacks(self.env) if convolves else {}
        rewards, structure = jax.tree.flatten(layout.rewards)

        def describe(index: int, seen: Any, spaces: Any, action_space: Any) -> Group:
            spaces = {name: space for name, space in spaces.items() if name != "action_mask"}
            place = index, len(rewards)
            group = Group(rewards[index].shape, seen, spaces, action_space, place, stacks)
            if not isinstance(model := self.model or self.make_model(group), Towers):
                if self._parts() or "global_state" in spaces or getattr(self, "recurrent", None):
                    raise ValueError(
                        "a whole model cannot have memory, a central critic, or critics of "
                        "actions as in SAC and TD3; use network= for those"
                    )
                model = Whole(group.module(model), group.action_parts)
            return dataclasses.replace(group, model=model, backend=self.backend)

        indices = jax.tree.unflatten(structure, range(len(rewards)))
        return jax.tree.map(describe, indices, *layout[1:])

    # What differs between the families of algorithms.

    def _errors(self, state: Any, traj: jvec.Step, group: Group) -> Array:
        raise NotImplementedError

    def _working_bytes(self, state: Any, inputs: int, activations: int, agents: int) -> int:
        """What an update needs beside its states, from the bytes and agents of one frame."""
        raise NotImplementedError

    def _parts(self) -> dict[str, Any]:
        """For each optimiser, if there are several, the entry or entries of `params` it moves."""
        return {}

    def _explorer(self, state: TrainState) -> Explorer:
        return Exploring(self, state.params, state.moments, self.progress(state))

    def _source(self, curriculum: PyTree = None) -> Source:
        """The spaces are right without the curriculum's state."""
        env = self.env if curriculum is None else self._curriculum.apply(self.env, curriculum)
        return as_source(env, self.backend, self._mesh, self.sees_global_state)

    def _check_and_shard(self, state: Any, devices: Devices | None) -> tuple[Self, Any]:
        """Put the state where updates will leave it, so that they compile once."""
        if not isinstance(state, TrainState):
            raise TypeError(f"state must be what learner.init returns, got {type(state).__name__}")
        if isinstance(state.key, jax.ShapeDtypeStruct):
            raise ValueError("this state was opened with weights_only, so it cannot train")
        if devices is None:
            return checked(self), state
        if not self._source().is_pure:
            raise ValueError("host simulators train on one device, so leave out devices")
        return place_worlds((checked(self).replace(_mesh=as_mesh(devices)), state), devices)


@jax.jit
def _init(learner: Learner, key: Array) -> TrainState:
    if key.shape != ():
        raise ValueError(f"init takes one key, got {key.shape}; use jax.vmap(learner.init)(keys)")
    groups = learner.groups()
    weights_key, worlds_key, key = jax.random.split(key, 3)
    curriculum = learner._curriculum and learner._curriculum.init(
        jax.random.fold_in(worlds_key, 2**31), learner.env, learner.num_envs
    )
    memory = jax.tree.map(Group.initial_memory, groups)
    worlds = learner._source(curriculum).reset(worlds_key, learner.num_envs, memory)
    custom = learner.init_custom(jax.random.fold_in(weights_key, 2**31))

    def start(group: Group) -> TrainState:
        params, updates = group.initial_params(weights_key), jnp.zeros((), jnp.int32)
        moments = group.initial_statistics(learner.normalize_observations, False)
        state = learner.init_group(TrainState(params, None, moments, worlds, key, updates), group)
        return _with_new_optimiser(learner, state)

    state = join([start(group) for group in jax.tree.leaves(groups)], groups)
    state = state.replace(curriculum=curriculum, custom=as_arrays(custom))
    check_bytes(count_bytes(state), "The learner's state", "Lower hidden or num_envs.")
    return state


def _with_new_optimiser(learner: Learner, state: TrainState) -> TrainState:
    init, parts = learner.make_optimiser().init, learner._parts()
    optimisers = {part: init(_take(state.params, names)) for part, names in parts.items()}
    return state.replace(optimiser=optimisers or init(state.params))


@jax.jit
def _warm_start(learner: Learner, state: TrainState) -> TrainState:
    def restart(group: Group) -> TrainState:
        own = _with_new_optimiser(learner, share_of(state, groups, group))
        targets = getattr(own, "targets", None)
        return own.replace(targets=_take(own.params, list(targets))) if targets else own

    groups = learner.groups()
    return join([restart(group) for group in jax.tree.leaves(groups)], groups)


@jax.jit
def _update(learner: Learner, state: TrainState) -> tuple[TrainState, Metrics]:
    return learner.learn(*learner.collect(state))


@jax.jit
def _call_learn(learner: Learner, state: TrainState, traj: jvec.Step) -> tuple[TrainState, Metrics]:
    return learner.learn(state, traj)


@functools.partial(jax.jit, static_argnums=2)
def _train(learner: Learner, state: TrainState, updates: int) -> tuple[TrainState, Metrics]:
    return jax.lax.scan(lambda state, _: learner.update(state), state, length=updates)


def _collect(learner: Learner, state: TrainState) -> tuple[TrainState, jvec.Step]:
    explorer, memory = _begin_rollout(learner, state)
    shape, source = (learner.rollout_length, learner.num_envs), learner._source(state.curriculum)
    worlds, traj = source.rollout(explorer, state.worlds, shape, memory)
    return state.replace(worlds=worlds), traj


_compiled_collect = jax.jit(_collect, inline=True)


@functools.partial(jax.jit, inline=True)
def _begin_rollout(learner: Learner, state: TrainState) -> tuple[Explorer, Memory]:
    groups = learner.groups()
    _check_update(learner, state, jax.tree.leaves(groups))
    return learner._explorer(state), jax.tree.map(Group.initial_memory, groups)


@functools.partial(jax.jit, inline=True)
def _learn(learner: Learner, state: TrainState, traj: jvec.Step) -> tuple[TrainState, Metrics]:
    traj, blown_up = blow_ups.count(traj)
    metrics, chosen = {"blown_up": blown_up}, traj
    if (curriculum := learner._curriculum) is not None:
        chosen = curriculum.select(state.curriculum, traj)
        errors = learner.value_errors(state, traj)
        curriculum_state, metrics["curriculum"] = curriculum.update(state.curriculum, traj, errors)
        state = state.replace(curriculum=curriculum_state)
        traj = traj.replace(info={k: x for k, x in traj.info.items() if k not in curriculum.names})

    groups, states, results = learner.groups(), [], []
    for group in jax.tree.leaves(groups):
        steps = share_of(chosen, groups, group)
        own, result = learner.improve(share_of(state, groups, group), steps, group)
        state = state.replace(custom=own.custom)  # the groups have it in common
        states.append(own)
        results.append(result)
    state = join(states, groups)

    metrics |= jax.tree.map(lambda *each: sum(each) / len(each), *results) | _summarise(traj)
    learned = state.params, metrics["loss"]
    params, metrics["loss"] = nan_past_budget(state.updates, learned, learner._most_updates)
    state = state.replace(params=params, updates=state.updates + 1)
    return state if learner._mesh is None else place_worlds(state, learner._mesh), metrics


@jax.jit
def _value_errors(learner: Learner, state: TrainState, traj: jvec.Step) -> PyTree:
    def of_group(group: Group) -> Array:
        return learner._errors(share_of(state, groups, group), share_of(traj, groups, group), group)

    groups = learner.groups()
    return jax.tree.map(of_group, groups)


def _summarise(traj: jvec.Step) -> Metrics:
    paid = sum(reward.sum(dtype=jnp.float32) for reward in jax.tree.leaves(traj.reward))
    acts = sum(alive.sum(dtype=jnp.float32) for alive in jax.tree.leaves(traj.alive))
    summary = {"mean_reward": paid / acts, "episodes": trajectories.episode_stats(traj)}
    return summary | ({"info": trajectories.episode_info(traj)} if traj.info else {})


def _take(tree: Any, names: Any) -> Any:
    """One entry of a dict, or a dict of several, or with no names all of it."""
    if not names:
        return tree
    return tree[names] if isinstance(names, str) else {name: tree[name] for name in names}


def _check_update(learner: Learner, state: TrainState, groups: list[Group]) -> None:
    """Refuse another learner's state, and an update that cannot fit in memory."""
    fresh = _init.eval_shape(learner.replace(_mesh=None), state.key)
    shapes = [jax.tree.map(jnp.shape, (x.params, x.moments)) for x in (state, fresh)]
    if shapes[0] != shapes[1]:
        raise ValueError("the state's networks were made with other options than this learner's")

    def count_outputs(group: Group) -> int:
        """Of the built-in network's layers, for one world's step."""
        inputs = jax.eval_shape(group.blank_inputs)
        channels = () if learner.network == "mlp" else learner.channels
        return math.prod(group.agents) * count_activations(inputs, learner.hidden, channels)

    inputs = count_bytes([(x.input_space, jax.eval_shape(x.initial_memory)) for x in groups])
    activations = 4 * sum(map(count_outputs, groups)) if isinstance(learner.network, str) else 0
    agents = sum(math.prod(group.agents) for group in groups)
    check_bytes(
        2 * count_bytes(state) + learner._working_bytes(state, inputs, activations, agents),
        f"An update of {learner.frames_per_update:,} frames",
        "Lower hidden, channels, num_envs, rollout_length, or any buffer_size, batch_size or "
        "simulations.",
        devices=learner._mesh and list(learner._mesh.devices.flat),
    )
