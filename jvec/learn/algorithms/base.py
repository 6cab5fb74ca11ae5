"""What the built-in algorithms share: options, networks, and the two halves of an update."""

import dataclasses
import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.sharding import Mesh

import jvec
from jvec import parameter, trajectories
from jvec.extend import (
    MAX_COUNT,
    Backend,
    Devices,
    Node,
    as_count,
    as_keys,
    as_mesh,
    check_backend,
    check_bytes,
    count_bytes,
    is_traced,
    place_worlds,
    suggest,
)
from jvec.interop.host import HostEnv, Pool
from jvec.learn import curricula
from jvec.learn._protocol import checked, count_updates, play_seeds
from jvec.learn.algorithms import blow_ups, budget, optimizers
from jvec.learn.algorithms.policies import Exploring, OnHost, Trained
from jvec.learn.networks import modules
from jvec.learn.networks.groups import Group, Statistics, groups_of, keys_for
from jvec.learn.networks.layers import ACTIVATIONS, Torso, as_layers, count_activations
from jvec.learn.networks.towers import Tower
from jvec.typing import Memory, Metrics, Obs, Params, PyTree
from jvec.wrappers import AugmentObservation


class TrainState(struct.PyTreeNode):
    """Everything that training needs to go on. The first three have an entry for each group."""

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


class Learner(Node):
    """The options and methods that the built-in algorithms share. It is an `Algorithm`.

    `env` is a `jvec.Env`, or a `Pool` of host simulators. Options annotated `float` are traced,
    like the environment's parameters, so they can be vmapped and changed without a recompile.
    """

    env: jvec.Env
    _: dataclasses.KW_ONLY
    total_frames: int = parameter(1_000_000, at_least=1, static=True)
    """The budget, which is rounded up to whole updates."""
    num_envs: int = parameter(64, at_least=1, at_most=MAX_COUNT, static=True)
    """Worlds."""
    rollout_length: int = parameter(128, at_least=1, at_most=MAX_COUNT, static=True)
    """Steps of each world between updates."""
    learning_rate: float = parameter(1e-3, at_least=0)
    """The optimiser's step size."""
    anneal: bool = parameter(True, static=True)
    """Lower the learning rate in a straight line, to zero at the end of the budget."""
    optimizer: optimizers.Optimizer | None = dataclasses.field(
        default=None, metadata={"pytree_node": False, "only_trains": True}
    )
    """In Python: an optax optimiser, or a function that makes one from the learning rate."""
    max_gradient_norm: float = parameter(0.5, above=0)
    """Longer gradients are scaled down to this."""
    gamma: float = parameter(0.99, at_least=0, at_most=1)
    """The discount."""
    network: Any = parameter("auto", static=True)
    """"mlp", "conv", "auto" for conv if there are images, or a module from one obs to a vector."""
    hidden: tuple[int, ...] = parameter((64, 64), static=True)
    """Widths of the dense layers."""
    channels: tuple[int, ...] = parameter((16,), static=True)
    """Depths of the 3 x 3 convolutions."""
    frames_as_depth: bool = parameter(True, static=True)
    """Convolve a `FrameStack`'s images and grids with the frames as depth."""
    activation: str = parameter("tanh", static=True)
    """"tanh", "relu" or "swish"."""
    layer_norm: bool = parameter(False, static=True)
    """Normalise each hidden layer."""
    normalize_observations: bool = parameter(True, static=True)
    """Standardise numeric observations by their running mean and deviation."""
    backend: Backend = parameter("auto", static=True)
    """"auto", "kernel" or "xla": what steps the environment."""
    curriculum: Any = parameter(None, static=True)
    """"plr" or "robust-plr", for prioritised level replay; in Python, any `learn.curricula`."""

    def __post_init__(self) -> None:
        put, defaults = functools.partial(object.__setattr__, self), type(self)
        for name in ("hidden", "channels"):  # a list, as from a file, would not hash
            put(name, as_layers(name, getattr(self, name)))
        if isinstance(self.env, Pool):
            if self.num_envs == defaults.num_envs:
                put("num_envs", self.env.num_envs)
            put("env", HostEnv.of(self.env))
        if callable(self.learning_rate):  # an optax schedule, which counts gradient steps
            if not callable(make := self.optimizer or optimizers.adam):
                raise ValueError("give the schedule to the optimizer, as in optax.adam(schedule)")
            put("optimizer", make(self.learning_rate))
            put("learning_rate", defaults.learning_rate)
        if modules.is_instance(self.network):
            put("network", modules.Given(self.network))
        elif isinstance(self.network, type) or not (
            callable(self.network) or isinstance(self.network, modules.Given)
        ):
            hint = "It can also be a linen, NNX or Equinox module."
            check_choice("network", self.network, ("auto", "conv", "mlp"), hint)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_backend(self.backend)
        if not isinstance(self.curriculum, curricula.Curriculum | None):
            hint = "It can also be a learn.curricula.Curriculum."
            check_choice("curriculum", self.curriculum, curricula.NAMED, hint)

    @property
    def frames_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def num_updates(self) -> int:
        """How many updates spend the budget."""
        return count_updates(self)

    @property
    def acting_env(self) -> jvec.Env:
        """What `policy` plays on: `env`, showing its action masks if it has any."""
        return AugmentObservation(self.env) if self._has_mask() else self.env

    @property
    def initial_memory(self) -> Memory:
        """The `memory=` that `policy` starts with; None unless it is recurrent."""
        return None

    def check(self) -> None:
        """Refuse options that do not fit together. The other methods call it."""
        if not (self.optimizer is None or callable(self.optimizer) or self._has_own_rate):
            raise TypeError(
                "optimizer must be one of optax's, such as optax.adamw or optax.adamw(3e-4); "
                f"got {self.optimizer!r:.200}"
            )
        rate = self.learning_rate
        if self._has_own_rate and not is_traced(rate) and rate != type(self).learning_rate:
            raise ValueError(
                "this optimizer has a rate of its own, so learning_rate would be ignored; pass "
                "the function that makes it instead, as in optimizer=optax.adamw"
            )
        if isinstance(self.env, HostEnv):
            self.env.check_worlds(self.num_envs)
            if self.curriculum is not None:
                raise ValueError("a curriculum cannot choose the levels of a host simulator")

    def init(self, key: Any) -> TrainState:
        """Fresh weights and worlds, from a key or an integer seed."""
        return _init(checked(self), as_keys(key))

    def update(
        self, state: TrainState, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """`collect`, and then `learn`. Return the new state, and a dict of metrics.

        Once `anneal` has taken the rate to zero it raises, or under `jit` gives NaN weights.
        """
        arguments = self._arrange(state, devices)
        if isinstance(self.env, HostEnv):
            budget.check_left(state.updates, 1, self._most_updates)  # before the simulators move
            return self.learn(*self.collect(state))
        result = _update(*arguments)
        budget.check_left(state.updates, 1, self._most_updates)
        return result

    def collect(
        self, state: TrainState, *, devices: Devices | None = None
    ) -> tuple[TrainState, jvec.Step]:
        """Roll out once. Return the state with its worlds moved on, and what `learn` needs."""
        learner, state, mesh = self._arrange(state, devices)
        if not isinstance(self.env, HostEnv):
            return _collect(learner, state, mesh)
        explorer, memory = _explorer_on_host(learner, state)
        sizes = self.num_envs, self.rollout_length
        worlds, traj = self.env.rollout(explorer, state.worlds, *sizes, memory=memory)
        traj, has_blown_up = _finish_on_host(explorer, traj)
        self.env.abandon(has_blown_up)
        return state.replace(worlds=worlds), traj

    def learn(
        self, state: TrainState, traj: jvec.Step, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """Learn from what `collect` returned. It is pure on host simulators too."""
        wanted = self.rollout_length, self.num_envs
        if not isinstance(traj, jvec.Step) or traj.extras is None or traj.done.shape != wanted:
            raise TypeError(f"traj must be what this learner's collect returns, {wanted} steps")
        result = _learn(*self._arrange(state, devices), traj)
        budget.check_left(state.updates, 1, self._most_updates)
        return result

    def value_errors(self, state: TrainState, traj: jvec.Step) -> PyTree:
        """How much better each step went than its value said, for what `collect` returned.

        They are shaped like `traj.reward`: advantages, or for an off-policy learner the sizes of
        the one-step errors. With `traj.info["level"]`, they give a score for each level.
        """
        return _value_errors(checked(self), state, traj)

    def train(
        self, state: TrainState, updates: int | None = None, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        """Scan `update`, by default over the whole budget. The metrics are stacked, `[updates]`."""
        if isinstance(self.env, HostEnv):
            raise TypeError("host simulators cannot be scanned; loop over update, or use learn.run")
        arguments = self._arrange(state, devices)
        updates = self.num_updates if updates is None else as_count("updates", updates)
        budget.check_left(state.updates, updates, self._most_updates)
        return _train(*arguments, updates)

    def policy(self, state: TrainState, *, greedy: bool = True) -> jvec.Policy:
        """The policy as it stands, with frozen statistics. Unless `greedy`, it explores."""
        if np.ndim(state.updates):
            raise ValueError(
                f"this state holds several learners, in the shape {state.updates.shape}. Map over "
                "them, as in jax.vmap(lambda state: learner.evaluate(state, seeds))(state)"
            )
        return Trained(checked(self), state.params, state.moments, self._progress(state), greedy)

    def evaluate(
        self, state: TrainState, seeds: Any, *, greedy: bool = True, **options: Any
    ) -> jvec.Evaluation:
        """`jvec.evaluate` of `policy`, which takes the `options`."""
        return play_seeds(self, self.policy(state, greedy=greedy), seeds, **options)

    # What an algorithm defines.

    def _towers(self, group: Group) -> dict[str, Tower]:
        """`"actor"`, whose outputs are the parts of an action, and any others."""
        raise NotImplementedError

    def _explore(
        self, key: Array, parts: list[Any], progress: Array
    ) -> tuple[list[Array], Array | None]:
        """A choice for each part of the action, and their log-probability if the loss needs it."""
        raise NotImplementedError

    # What a family of algorithms defines.

    def _start(self, groups: PyTree, params: Params, worlds: Any, key: Array) -> TrainState:
        raise NotImplementedError

    def _training_memory(self, group: Group) -> dict[str, Memory]:
        """For each tower that runs during a rollout."""
        raise NotImplementedError

    def _extras(self, statistics: Statistics, *seen: Any) -> PyTree:
        """From the towers' outputs, the choices, their log-probability, and both memories."""
        raise NotImplementedError

    def _record(self, explorer: Exploring, step: jvec.Step) -> jvec.Step:
        """What to keep of one world's step."""
        raise NotImplementedError

    def _finish(self, explorer: Exploring, traj: jvec.Step, obs: Obs, memory: Memory) -> jvec.Step:
        """Complete a recorded rollout, from what each world sees and remembers after it."""
        return traj

    def _next_memory(self, extras: PyTree) -> Memory:
        return None

    def _learn(
        self, state: Any, traj: jvec.Step, mesh: Mesh | None
    ) -> tuple[TrainState, dict[str, Array]]:
        raise NotImplementedError

    def _errors(self, state: Any, traj: jvec.Step) -> PyTree:
        raise NotImplementedError

    def _working_bytes(self, input_bytes: int, activation_bytes: int, agents: int) -> int:
        """What an update needs beside its states, from the sizes of one frame."""
        raise NotImplementedError

    def _check_can_learn(self) -> None:
        """Refuse options under which nothing is learned. A stored run with them still opens."""

    # What they share.

    def _torso(self, group: Group, hidden: tuple[int, ...], central: bool = False) -> Any:
        if self.network == "conv" and not group.sees_images:
            raise ValueError('network="conv" needs an observation of [height, width, depth]')
        if isinstance(self.network, str):
            channels = () if self.network == "mlp" else self.channels
            return modules.from_linen(Torso(hidden, channels, self.activation, self.layer_norm))
        inputs = group.blank_inputs if central else lambda: group.blank_inputs()["obs"]
        return modules.from_user(self.network, inputs)

    def _activation_bytes(self, group: Group) -> int:
        """Of the built-in network, for one agent's step."""
        if not isinstance(self.network, str):
            return 0
        channels = () if self.network == "mlp" else self.channels
        return 4 * count_activations(jax.eval_shape(group.blank_inputs), self.hidden, channels)

    def _groups(self) -> PyTree:
        convolves = self.frames_as_depth and self.network in ("auto", "conv")
        groups = groups_of(self._training_env(), frames_as_depth=convolves)
        return jax.tree.map(lambda g: dataclasses.replace(g, towers=self._towers(g)), groups)

    def _training_env(self, teaching: PyTree = None) -> jvec.Env:
        """`teaching` is the curriculum's state. The spaces are right without it."""
        if isinstance(self.env, HostEnv):
            return self.env
        env = self.env if teaching is None else self._curriculum.apply(self.env, teaching)
        return AugmentObservation(env, self._has_mask(), self._sees_global_state())

    @property
    def _curriculum(self) -> Any:
        return curricula.NAMED.get(self.curriculum, self.curriculum)

    def _sees_global_state(self) -> bool:
        return False

    def _has_mask(self) -> bool:
        is_on_host = isinstance(self.env, HostEnv)
        return not is_on_host and bool(jax.tree.leaves(_mask_of.eval_shape(self.env)))

    def _progress(self, state: TrainState) -> Array:
        return jnp.minimum(state.updates.astype(jnp.float32) / float(self.num_updates), 1)

    def _explorer(self, state: TrainState) -> Exploring:
        return Exploring(self, state.params, state.moments, self._progress(state))

    def _optimiser(self, progress: Any = 0.0) -> Any:
        rate = self.learning_rate * (1 - progress if self.anneal else 1)
        return optimizers.assemble(self.optimizer, rate, self.max_gradient_norm)

    @property
    def _has_own_rate(self) -> bool:
        return hasattr(self.optimizer, "update")

    @property
    def _most_updates(self) -> int | None:
        return self.num_updates if self.anneal and not self._has_own_rate else None

    def _arrange(self, state: Any, devices: Devices | None) -> tuple[Self, Any, Mesh | None]:
        """Check the state, and put it where updates will leave it, so that they compile once."""
        if not isinstance(state, TrainState):
            raise TypeError(
                f"state must be what learner.init returns, got a {type(state).__name__}"
            )
        if isinstance(state.key, jax.ShapeDtypeStruct):
            raise ValueError("this state was opened with weights_only, so it cannot train")
        if isinstance(self.env, HostEnv):
            if devices is not None:
                raise ValueError("host simulators train on one device, so leave out devices")
        elif state.worlds.batch_shape != (self.num_envs,):
            raise ValueError(
                f"the state has worlds of shape {state.worlds.batch_shape}, but num_envs is "
                f"{self.num_envs}; for several states at once, use jax.vmap"
            )
        if devices is None:
            return checked(self), state, None
        learner, state = place_worlds((checked(self), state), devices)
        return learner, state, as_mesh(devices)


def check_choice(name: str, value: Any, names: Any, hint: str = "") -> None:
    if not (isinstance(value, str) and value in names):
        advice = f"{suggest(str(value), names)} {hint}".strip()
        raise ValueError(f"{name} cannot be {value!r:.200}. {advice}")


def mean_over_groups(groups: PyTree, metrics: PyTree) -> dict[str, Array]:
    structure: Any = jax.tree.structure(groups)
    return jax.tree.map(lambda *each: sum(each) / len(each), *structure.flatten_up_to(metrics))


def summarise(traj: jvec.Step) -> Metrics:
    """The metrics of a rollout whose `info` is a dict."""
    paid = sum(reward.sum(dtype=jnp.float32) for reward in jax.tree.leaves(traj.reward))
    acts = sum(alive.sum(dtype=jnp.float32) for alive in jax.tree.leaves(traj.alive))
    summary = {"mean_reward": paid / acts, "episodes": trajectories.episode_stats(traj)}
    return summary | ({"info": trajectories.episode_info(traj)} if traj.info else {})


@jax.jit
def _mask_of(env: jvec.Env) -> PyTree:
    return env.action_mask(env.reset(jax.random.key(0)))


@jax.jit
def _init(learner: Learner, key: Array) -> TrainState:
    if key.shape != ():
        raise ValueError(f"init takes one key, got {key.shape}; use jax.vmap(learner.init)(keys)")
    groups, keys = learner._groups(), jax.random.split(key, 3)
    params = jax.tree.map(Group.initial_params, groups, keys_for(groups, keys[0]))
    worlds: Any = keys[1]
    teaching = learner._curriculum and learner._curriculum.init(
        jax.random.fold_in(keys[1], 2**31), learner.env, learner.num_envs
    )
    if not isinstance(learner.env, HostEnv):
        memory = jax.tree.map(learner._training_memory, groups)
        worlds = jvec.reset(
            learner._training_env(teaching), worlds, learner.num_envs, memory=memory
        )
    state = learner._start(groups, params, worlds, keys[2]).replace(curriculum=teaching)
    check_bytes(count_bytes(state), "The learner's state", "Lower hidden or num_envs.")
    return state


def _check_update(learner: Learner, state: TrainState, mesh: Mesh | None) -> None:
    """Refuse another learner's state, and an update that cannot learn or fit in memory."""
    learner._check_can_learn()
    fresh = _init.eval_shape(learner, state.key)
    if jax.tree.map(jnp.shape, (state.params, state.moments)) != jax.tree.map(
        jnp.shape, (fresh.params, fresh.moments)
    ):
        raise ValueError("the state's networks were made with other options than this learner's")
    groups = jax.tree.leaves(learner._groups())
    inputs = count_bytes([(x.input_space, jax.eval_shape(x.initial_memory)) for x in groups])
    activations = sum(math.prod(x.agents) * learner._activation_bytes(x) for x in groups)
    agents = sum(math.prod(group.agents) for group in groups)
    check_bytes(
        2 * count_bytes(state) + learner._working_bytes(inputs, activations, agents),
        f"An update of {learner.frames_per_update:,} frames",
        "Lower hidden, channels, num_envs, rollout_length, or any buffer_size or batch_size.",
        devices=None if mesh is None else list(mesh.devices.flat),
    )


def _roll_out(learner: Learner, state: TrainState, mesh: Mesh | None) -> Any:
    env, explorer = learner._training_env(state.curriculum), learner._explorer(state)
    worlds, traj = jvec.rollout(
        env,
        explorer,
        state.worlds,
        learner.rollout_length,
        record=functools.partial(_record, explorer),
        devices=mesh,
        backend=learner.backend,
    )
    traj = learner._finish(explorer, traj, jvec.observe(env, worlds), worlds.memory)
    traj, has_blown_up = blow_ups.leave_out(traj)
    return state.replace(worlds=blow_ups.abandon(worlds, has_blown_up)), traj


def _record(explorer: Exploring, step: jvec.Step) -> jvec.Step:
    learner: Learner = explorer.learner
    return blow_ups.mark(step, learner._record(explorer, step), learner.env.action_space)


def _learn_from(learner: Learner, state: TrainState, mesh: Mesh | None, traj: jvec.Step) -> Any:
    traj, blown_up = blow_ups.count(traj)
    if (curriculum := learner._curriculum) is None:
        state, metrics = learner._learn(state, traj, mesh)
    else:
        teaching, progress = curriculum.update(state.curriculum, traj, learner._errors(state, traj))
        state, metrics = learner._learn(state, curriculum.select(state.curriculum, traj), mesh)
        state, metrics = state.replace(curriculum=teaching), metrics | {"curriculum": progress}
        traj = traj.replace(info={k: x for k, x in traj.info.items() if k not in curriculum.names})
    metrics |= summarise(traj) | {"blown_up": blown_up}
    state = state.replace(updates=state.updates + 1)
    state, metrics = budget.spoil_if_past(state, metrics, learner._most_updates)
    return state if mesh is None else place_worlds(state, mesh), metrics


@jax.jit
def _value_errors(learner: Learner, state: TrainState, traj: jvec.Step) -> PyTree:
    return learner._errors(state, traj)


@functools.partial(jax.jit, static_argnums=2)
def _collect(learner: Learner, state: TrainState, mesh: Mesh | None) -> Any:
    _check_update(learner, state, mesh)
    return _roll_out(learner, state, mesh)


@functools.partial(jax.jit, static_argnums=2)
def _learn(learner: Learner, state: TrainState, mesh: Mesh | None, traj: jvec.Step) -> Any:
    _check_update(learner, state, mesh)
    return _learn_from(learner, state, mesh, traj)


@functools.partial(jax.jit, static_argnums=2)
def _update(learner: Learner, state: TrainState, mesh: Mesh | None) -> Any:
    _check_update(learner, state, mesh)
    state, traj = _roll_out(learner, state, mesh)
    return _learn_from(learner, state, mesh, traj)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _train(learner: Learner, state: TrainState, mesh: Mesh | None, updates: int) -> Any:
    return jax.lax.scan(lambda state, _: _update(learner, state, mesh), state, length=updates)


@jax.jit
def _explorer_on_host(learner: Learner, state: TrainState) -> tuple[OnHost, Memory]:
    _check_update(learner, state, None)
    return OnHost(learner._explorer(state)), learner._training_memory(learner._groups())


@jax.jit
def _finish_on_host(on_host: OnHost, traj: jvec.Step) -> tuple[jvec.Step, Array]:
    """Record all steps in one call, which a pool would do in one for each."""
    explorer: Any = on_host.policy
    learner: Learner = explorer.learner
    traj = traj.replace(obs={"obs": traj.obs}, next_obs={"obs": traj.next_obs})
    after = jax.tree.map(lambda x: x[-1], (traj.next_obs, learner._next_memory(traj.extras)))
    recorded = jax.vmap(jax.vmap(functools.partial(_record, explorer)))(traj)
    return blow_ups.leave_out(learner._finish(explorer, recorded, *after))
