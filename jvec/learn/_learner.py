"""What every learner is: options, and pure functions of a `TrainState`."""

import dataclasses
import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jvec
from jvec import parameter
from jvec._core import limits
from jvec._core.arguments import MAX_COUNT, as_count, as_keys, as_shape, is_traced, suggest
from jvec._core.backends import Backend, check_backend
from jvec._core.devices import Devices, Layout, choose_layout, place
from jvec._core.env import check_field_names
from jvec._core.node import Node, copy_with
from jvec._core.parameters import prepare, prepare_fields
from jvec.learn import _memory
from jvec.learn._distributions import Distribution
from jvec.learn._groups import Group, groups_of, keys_for
from jvec.learn._networks import ACTIVATIONS, CELLS, ActionHead, Torso, Tower
from jvec.learn._policies import Trained
from jvec.learn._update import Samples, TrainState, make_optimiser, update
from jvec.wrappers import AugmentObservation

_MAX_WIDTH = 2**24  # of a layer


class Learner(Node):
    """The options and methods that `PPO` and `PQN` share.

    Options annotated `float` are traced, like the environment's parameters, so they can be vmapped
    and changed without a recompile.
    """

    env: jvec.Env
    _: dataclasses.KW_ONLY
    total_frames: int = parameter(1_000_000, at_least=1, static=True)
    """The budget, which is rounded up to whole updates."""
    num_envs: int = parameter(64, at_least=1, static=True)
    """Worlds."""
    rollout_length: int = parameter(128, at_least=1, at_most=MAX_COUNT, static=True)
    """Steps of each world between updates."""
    epochs: int = parameter(4, at_least=1, at_most=100_000, static=True)
    """Passes over each rollout."""
    minibatches: int = parameter(4, at_least=1, static=True)
    """Gradient steps in each pass."""
    learning_rate: float = parameter(1e-3, at_least=0)
    """Adam's step size."""
    anneal: bool = parameter(True, static=True)
    """Lower the learning rate in a straight line, to zero at the end of the budget."""
    max_gradient_norm: float = parameter(0.5, above=0)
    """Longer gradients are scaled down to this."""
    gamma: float = parameter(0.99, at_least=0, at_most=1)
    """The discount."""
    lam: float = parameter(0.95, at_least=0, at_most=1)
    """The lambda of the returns."""
    network: str | nn.Module = parameter("auto", static=True)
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
    recurrent: str | nn.RNNCellBase | None = parameter(None, static=True)
    """"gru", "lstm" or a cell, which follows the network."""
    memory_size: int = parameter(64, at_least=1, at_most=_MAX_WIDTH, static=True)
    """The width of a "gru" or "lstm"."""
    normalize_observations: bool = parameter(True, static=True)
    """Standardise numeric observations by their running mean and deviation."""
    normalize_returns: bool = parameter(True, static=True)
    """Learn values in units of the returns' running mean and deviation."""
    backend: Backend = parameter("auto", static=True)
    """"auto", "kernel" or "xla": what steps the environment."""

    _head_gain: ClassVar[float]

    def __post_init__(self) -> None:
        for name in ("hidden", "channels"):  # a list, as from a file, would not hash
            object.__setattr__(self, name, as_shape(name, getattr(self, name), maximum=_MAX_WIDTH))
        _check_choice("network", self.network, ("auto", "conv", "mlp"), nn.Module)
        _check_choice("activation", self.activation, ACTIVATIONS)
        check_backend(self.backend)
        if self.recurrent is not None:
            _check_choice("recurrent", self.recurrent, CELLS, nn.RNNCellBase)

    @property
    def frames_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def num_updates(self) -> int:
        """How many updates spend the budget."""
        return -(-self.total_frames // self.frames_per_update)

    @property
    def acting_env(self) -> jvec.Env:
        """What `policy` plays on: `env`, showing its action masks if it has any."""
        return AugmentObservation(self.env) if self._has_mask() else self.env

    @property
    def initial_memory(self) -> Any:
        """The `memory=` that `policy` starts with; None unless it is recurrent."""
        if self.recurrent is None:
            return None
        return jax.tree.map(lambda group: group.initial_memory()["actor"], self._groups())

    def init(self, key: Any) -> TrainState:
        """Fresh weights and worlds, from a key or an integer seed."""
        return _init(self._checked(), as_keys(key))

    def update(
        self, state: TrainState, *, devices: Devices | None = None
    ) -> tuple[TrainState, Any]:
        """Roll out once and learn from it. Return the new state, and a dict of metrics."""
        return _update(*_arrange(self._checked(), state, devices))

    def train(
        self, state: TrainState, updates: int | None = None, *, devices: Devices | None = None
    ) -> tuple[TrainState, Any]:
        """Scan `update`, by default over the whole budget. The metrics are stacked, `[updates]`."""
        arguments = _arrange(self._checked(), state, devices)
        updates = self.num_updates if updates is None else as_count("updates", updates)
        left = self.num_updates - (0 if is_traced(state.updates) else int(state.updates))
        if self.anneal and updates > left:
            raise ValueError(
                f"{updates:,} updates were asked for, but the learning rate reaches zero after "
                f"{max(left, 0):,} more; ask for fewer, or raise total_frames"
            )
        return _train(*arguments, updates)

    def policy(self, state: TrainState, *, greedy: bool = True) -> jvec.Policy:
        """The policy as it stands, with frozen statistics. Unless `greedy`, it explores."""
        if np.ndim(state.updates):
            raise ValueError(
                f"this state holds several learners, in the shape {state.updates.shape}. Map over "
                "them, as in jax.vmap(lambda state: learner.evaluate(state, seeds))(state)"
            )
        return Trained(self._checked(), state.params, state.moments, self._progress(state), greedy)

    def evaluate(
        self, state: TrainState, seeds: Any, *, greedy: bool = True, **options: Any
    ) -> jvec.Evaluation:
        """`jvec.evaluate` of `policy`, which takes the `options`."""
        policy, memory = self.policy(state, greedy=greedy), self.initial_memory
        options.setdefault("backend", self.backend)
        return jvec.evaluate(self.acting_env, policy, seeds, memory=memory, **options)

    def replace(self, **changes: Any) -> Any:
        """A copy with other options."""
        check_field_names(type(self), changes)
        return copy_with(self, changes)

    # What an algorithm defines. `outputs` has an entry for each tower.

    def _explore(
        self, key: Array, parts: list[Distribution], progress: Array
    ) -> tuple[list[Array], Array | None]:
        """A choice for each part of the action, and their log-probability if the loss needs it."""
        raise NotImplementedError

    def _value(self, outputs: dict[str, Any]) -> Array:
        raise NotImplementedError

    def _losses(self, outputs: dict[str, Any], samples: Samples) -> dict[str, Array]:
        """`"loss"`, and any other metrics."""
        raise NotImplementedError

    def _towers(self, group: Group) -> dict[str, Tower]:
        return {"actor": self._tower(group, ActionHead(group.action_parts, self._head_gain))}

    def _sees_global_state(self) -> bool:
        return False

    # What they share.

    def _tower(self, group: Group, head: nn.Module) -> Tower:
        torso, cell = self.network, self.recurrent
        if torso == "conv" and not group.sees_images:
            raise ValueError('network="conv" needs an observation of [height, width, depth]')
        if isinstance(torso, str):
            channels = () if torso == "mlp" else self.channels
            torso = Torso(self.hidden, channels, self.activation, self.layer_norm)
        return Tower(torso, CELLS[cell](self.memory_size) if isinstance(cell, str) else cell, head)

    def _groups(self) -> Any:
        convolves = self.frames_as_depth and self.network in ("auto", "conv")
        groups = groups_of(self._training_env(), frames_as_depth=convolves)
        return jax.tree.map(lambda g: dataclasses.replace(g, towers=self._towers(g)), groups)

    def _training_env(self) -> AugmentObservation:
        return AugmentObservation(self.env, self._has_mask(), self._sees_global_state())

    def _has_mask(self) -> bool:
        return bool(jax.tree.leaves(_mask_of.eval_shape(self.env)))

    def _progress(self, state: TrainState) -> Array:
        return jnp.minimum(state.updates.astype(jnp.float32) / float(self.num_updates), 1)

    def _checked(self) -> "Learner":
        prepare(self.env)
        learner = prepare_fields(self)
        count, what = (learner.frames_per_update, "num_envs * rollout_length")
        if self.recurrent is not None:
            count, what = learner.num_envs, "num_envs, as a recurrent network learns whole rollouts"
        if count % learner.minibatches:
            raise ValueError(f"minibatches={learner.minibatches} must divide {count:,}, {what}")
        return learner


def _check_choice(name: str, value: Any, names: Any, module: type | tuple[()] = ()) -> None:
    if not isinstance(value, module) and not (isinstance(value, str) and value in names):
        hint = (
            f" It can also be a flax.linen.{module.__name__}." if isinstance(module, type) else ""
        )
        raise ValueError(f"{name} cannot be {value!r:.200}. {suggest(str(value), names)}{hint}")


@jax.jit
def _mask_of(env: jvec.Env) -> Any:
    return env.action_mask(env.reset(jax.random.key(0)))


def _arrange(learner: Learner, state: Any, devices: Devices | None) -> tuple[Any, ...]:
    """Check the state, and put it where updates will leave it, so that they compile once."""
    if not isinstance(state, TrainState):
        raise TypeError(f"state must be what learner.init returns, got a {type(state).__name__}")
    if state.worlds.batch_shape != (learner.num_envs,):
        raise ValueError(
            f"the state has worlds of shape {state.worlds.batch_shape}, but num_envs is "
            f"{learner.num_envs}; for several states at once, use jax.vmap"
        )
    if devices is None:
        return learner, state, None
    devices = list(devices.devices.flat) if isinstance(devices, Mesh) else devices
    layout = choose_layout(devices, state.worlds.batch_shape)
    (learner, shared), worlds = place(layout, (learner, state.replace(worlds=None)), state.worlds)
    return learner, shared.replace(worlds=worlds), layout


@jax.jit
def _init(learner: Learner, key: Array) -> TrainState:
    if key.shape != ():
        raise ValueError(f"init takes one key, got {key.shape}; use jax.vmap(learner.init)(keys)")
    groups, keys = learner._groups(), jax.random.split(key, 3)
    params = jax.tree.map(Group.initial_params, groups, keys_for(groups, keys[0]))
    normalized = learner.normalize_observations, learner.normalize_returns
    memory = jax.tree.map(Group.initial_memory, groups)
    state = TrainState(
        params=params,
        optimiser=jax.tree.map(lambda _, own: make_optimiser(learner).init(own), groups, params),
        moments=jax.tree.map(lambda group: group.initial_statistics(*normalized), groups),
        worlds=jvec.reset(learner._training_env(), keys[1], learner.num_envs, memory=memory),
        key=keys[2],
        updates=jnp.zeros((), jnp.int32),
    )
    limits.check_fits(state, "The learner's state", "Lower hidden or num_envs.")
    return state


def _check_belongs(learner: Learner, state: TrainState) -> None:
    def shapes(state: TrainState) -> Any:
        return jax.tree.map(jnp.shape, (state.params, state.moments))

    if shapes(state) != shapes(jax.eval_shape(learner.init, 0)):
        raise ValueError("the state's networks were made with other options than this learner's")


@functools.partial(jax.jit, static_argnums=2)
def _update(learner: Learner, state: TrainState, layout: Layout | None) -> tuple[TrainState, Any]:
    _check_belongs(learner, state)
    _memory.check_update(learner, state, layout and layout.mesh)
    if layout is None:
        return update(learner, state, None)
    state, metrics = update(learner, state, layout.mesh)
    whole = NamedSharding(layout.mesh, PartitionSpec())
    shared = jax.lax.with_sharding_constraint(state.replace(worlds=None), whole)
    return shared.replace(worlds=state.worlds), metrics


@functools.partial(jax.jit, static_argnums=(2, 3))
def _train(learner: Learner, state: TrainState, layout: Layout | None, updates: int) -> Any:
    return jax.lax.scan(lambda state, _: _update(learner, state, layout), state, length=updates)
