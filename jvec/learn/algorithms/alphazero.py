"""Gumbel AlphaZero: play by search, then teach the network what the search found."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

import jvec
from jvec import parameter, search
from jvec.extend import (
    MAX_COUNT,
    Devices,
    Node,
    as_keys,
    check_bytes,
    count_bytes,
    name_of,
    require,
)
from jvec.interop.host import HostEnv
from jvec.learn import replay
from jvec.learn._protocol import checked, count_updates
from jvec.learn.algorithms import blow_ups, budget, optimizers
from jvec.learn.algorithms.base import summarise
from jvec.learn.networks.layers import ActionHead, Torso, ValueHead, as_layers, count_activations
from jvec.typing import Action, Memory, Metrics, Obs, Params, PyTree, World
from jvec.wrappers import AugmentObservation

_EDGE_BYTES = 24  # mctx keeps six numbers for each action of each node


class AlphaZeroState(struct.PyTreeNode):
    params: Params
    optimiser: PyTree
    worlds: jvec.State
    buffer: replay.Buffer
    key: Array
    updates: Array


class Found(NamedTuple):
    """What one search saw and concluded."""

    position: search.Position
    weights: Array
    """`[action]`: the improved policy."""
    value: Array
    """For the player to move."""


class AlphaZero(Node):
    """For one agent, or for a zero-sum game of perfect information in which two take turns.

    The environment must be `fully_observed`. It needs the extra `mctx`.
    """

    env: jvec.Env
    _: dataclasses.KW_ONLY
    total_frames: int = parameter(1_000_000, at_least=1, static=True)
    num_envs: int = parameter(256, at_least=1, at_most=MAX_COUNT, static=True)
    rollout_length: int = parameter(16, at_least=1, at_most=MAX_COUNT, static=True)
    simulations: int = parameter(16, at_least=1, at_most=10_000, static=True)
    """Positions that a search visits for each move in training."""
    play_simulations: int = parameter(64, at_least=0, at_most=10_000, static=True)
    """The same for the trained policy. With 0, the network chooses alone."""
    hidden: tuple[int, ...] = parameter((256, 256), static=True)
    channels: tuple[int, ...] = parameter((), static=True)
    learning_rate: float = parameter(2e-3, at_least=0)
    max_gradient_norm: float = parameter(10.0, above=0)
    gamma: float = parameter(0.99, at_least=0, at_most=1)
    lam: float = parameter(0.7, at_least=0, at_most=1)
    buffer_size: int = parameter(2**17, at_least=1, static=True)
    gradient_steps: int = parameter(32, at_least=1, at_most=MAX_COUNT, static=True)
    batch_size: int = parameter(512, at_least=1, at_most=MAX_COUNT, static=True)
    random_move_chance: float = parameter(0.05, at_least=0, at_most=1)
    """Of a random legal move in training, which leads to positions that good play avoids."""

    def __post_init__(self) -> None:
        for name in ("hidden", "channels"):
            object.__setattr__(self, name, as_layers(name, getattr(self, name)))

    @property
    def frames_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def acting_env(self) -> jvec.Env:
        """`env`, showing its action masks if it has any."""
        mask = jax.eval_shape(lambda: self.env.action_mask(self.env.reset(jax.random.key(0))))
        return self.env if mask is None else AugmentObservation(self.env)

    def check(self) -> None:
        """Refuse what cannot be searched, and options that do not fit together."""
        require("mctx", "mctx")
        if isinstance(self.env, HostEnv):
            raise ValueError("AlphaZero searches copies of a world, which a host simulator lacks")
        self._model().check()
        if self.buffer_size < self.frames_per_update:
            raise ValueError(
                f"buffer_size must hold a rollout of {self.frames_per_update:,} frames"
            )

    def init(self, key: Any) -> AlphaZeroState:
        """Fresh weights and worlds, from a key or an integer seed."""
        return _init(checked(self), as_keys(key))

    def update(
        self, state: AlphaZeroState, *, devices: Devices | None = None
    ) -> tuple[AlphaZeroState, Metrics]:
        """Play one rollout, and take the gradient steps."""
        if devices is not None:
            raise ValueError("AlphaZero trains on one device, so leave out devices")
        result = _update(checked(self), state)
        budget.check_left(state.updates, 1, count_updates(self))
        return result

    def policy(self, state: AlphaZeroState, *, greedy: bool = True) -> jvec.Policy:
        """It searches `play_simulations` positions. Unless `greedy`, it adds the Gumbel noise."""
        return Searching(self._model(), state.params, 0.0, self.play_simulations, greedy)

    def _model(self) -> search.Model:
        spaces = tuple(jax.tree.leaves(self.env.observation_space))
        one_hots = tuple(getattr(space, "n", None) for space in spaces)
        actions = getattr(self.env.action_space, "n", 0)
        network: Any = _Network(one_hots, actions, self.hidden, self.channels)
        return search.Model(self.env, network, self.gamma)

    def _optimiser(self, updates: Any = 0) -> Any:
        rate = self.learning_rate * jnp.maximum(1 - updates / count_updates(self), 0)
        return optimizers.assemble(None, rate, self.max_gradient_norm)


class _Layers(nn.Module):
    actions: int
    hidden: tuple[int, ...]
    channels: tuple[int, ...]

    @nn.compact
    def __call__(self, inputs: list[Array]) -> tuple[Array, Array]:
        features = Torso(self.hidden, self.channels, "relu", True, name="torso")(inputs)
        (choice,) = ActionHead(((1, self.actions),), 0.01, name="policy")(features)
        return choice.logits[0], 0.1 * ValueHead(name="value")(features)  # type: ignore[union-attr]


class _Network(NamedTuple):
    """Hashable, so that equal options share their compiled programs."""

    one_hots: tuple[int | None, ...]  # for each leaf of the observation
    actions: int
    hidden: tuple[int, ...]
    channels: tuple[int, ...]

    def init(self, key: Array, obs: Obs) -> Params:
        return _Layers(*self[1:]).init(key, self._encode(obs))["params"]

    def __call__(self, params: Params, obs: Obs) -> Any:
        return _Layers(*self[1:]).apply({"params": params}, self._encode(obs))

    def _encode(self, obs: Obs) -> list[Array]:
        pairs = zip(self.one_hots, jax.tree.leaves(obs), strict=True)
        return [(x if n is None else jax.nn.one_hot(x, n)).astype(jnp.float32) for n, x in pairs]


class _Seen(NamedTuple):
    world: World


class Searching(jvec.Policy):
    """Given an observation alone, as when it is exported, it makes the network's own choice."""

    model: search.Model
    params: Params
    random_move_chance: float
    simulations: int = struct.field(pytree_node=False)
    greedy: bool = struct.field(pytree_node=False)

    def perceive(self, env: jvec.Env, world: World, obs: Obs) -> _Seen:
        return _Seen(world)

    def act(self, key: Array, obs: Any, memory: Memory) -> tuple[Action, Memory, Found | None]:
        model, space = self.model, self.model.env.action_space
        if not isinstance(obs, _Seen):
            return self._without_search(obs), memory, None
        search_key, coin_key, move_key = jvec.random.split(key, 3)
        worlds = jax.tree.map(lambda x: x[None], obs.world)
        root, positions = model.root(self.params, worlds), model.positions(worlds)
        weights, value = jax.nn.softmax(root.prior_logits), root.value
        if self.simulations:
            _check_fully_observed(model.env)
            result = require("mctx", "mctx").gumbel_muzero_policy(
                self.params,
                search_key,
                root,
                model,
                self.simulations,
                ~positions.legal,
                gumbel_scale=float(not self.greedy),
            )
            action, weights = result.action[0], result.action_weights
            summary = result.search_tree.summary()
            value = (weights * jnp.where(summary.visit_counts > 0, summary.qvalues, value)).sum(-1)
        elif self.greedy:
            action = root.prior_logits[0].argmax()
        else:
            action = jvec.random.categorical(search_key, root.prior_logits[0])
        any_move = jvec.random.categorical(move_key, jnp.where(positions.legal[0], 0, -jnp.inf))
        action = jnp.where(
            jvec.random.bernoulli(coin_key, self.random_move_chance), any_move, action
        )
        action = jnp.where(jnp.isnan(weights).any(), -1, action)  # NaN must not pass for a move
        found = jax.tree.map(lambda x: x[0], Found(positions, weights, value))
        return jnp.broadcast_to(action, space.shape).astype(jnp.int32), memory, found

    def _without_search(self, obs: Obs) -> Array:
        network: Any = functools.partial(self.model.network, self.params)
        network = jax.vmap(network) if self.model.env.action_space.shape else network
        if not (isinstance(obs, dict) and "action_mask" in obs):
            return network(obs)[0].argmax(-1).astype(jnp.int32)
        logits = jnp.where(obs["action_mask"], network(obs["obs"])[0], -1e30)
        return logits.argmax(-1).astype(jnp.int32)


def _check_fully_observed(env: jvec.Env) -> None:
    """It is not in `AlphaZero.check`, so that a stored run opens on any environment."""
    if not env.fully_observed:
        raise ValueError(
            f"AlphaZero's search reads the whole world, and {name_of(env)} does not say that its "
            "agents see all of it. If they do, write `fully_observed = True` in its class; if "
            "not, use another algorithm"
        )


def _check_fits(learner: AlphaZero, state: AlphaZeroState) -> None:
    """Two states, every world's search tree, and a batch with its activations."""
    model, worlds = learner._model(), learner.num_envs
    network: Any = model.network
    positions = jax.eval_shape(model.positions, state.worlds.world)
    obs = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), positions.obs)
    inputs = jax.eval_shape(network._encode, obs)
    activations = 4 * count_activations(inputs, learner.hidden, learner.channels)
    nodes = count_bytes(state.worlds.world) + worlds * network.actions * _EDGE_BYTES
    trees = (learner.simulations + 1) * nodes + worlds * activations
    batch = learner.batch_size * (count_bytes(inputs) + 2 * activations)
    check_bytes(
        2 * count_bytes(state) + trees + batch,
        f"An update of {learner.frames_per_update:,} frames",
        "Lower hidden, channels, num_envs, simulations, buffer_size or batch_size.",
    )


@jax.jit
def _init(learner: AlphaZero, key: Array) -> AlphaZeroState:
    weights_key, worlds_key, key = jax.random.split(key, 3)
    worlds, model = jvec.reset(learner.env, worlds_key, learner.num_envs), learner._model()
    network: Any = model.network
    obs = jax.tree.map(lambda x: x[0], model.positions(worlds.world).obs)
    params = network.init(weights_key, obs)
    like = _stored(jax.eval_shape(_play, learner.replace(simulations=0), params, worlds)[1])
    buffer, optimiser = replay.init(like, learner.buffer_size), learner._optimiser().init(params)
    state = AlphaZeroState(params, optimiser, worlds, buffer, key, jnp.zeros((), jnp.int32))
    check_bytes(count_bytes(state), "The learner's state", "Lower hidden or num_envs.")
    return state


@jax.jit
def _play(learner: AlphaZero, params: Params, worlds: jvec.State) -> tuple[jvec.State, jvec.Step]:
    """The next worlds, and the rollout, with targets in place of the searches' values."""

    def record(step: jvec.Step) -> jvec.Step:
        kept = step.replace(obs=None, next_obs=None, info=None)
        return blow_ups.mark(step, kept, learner.env.action_space)

    model = learner._model()
    policy = Searching(model, params, learner.random_move_chance, learner.simulations, False)
    worlds, traj = jvec.rollout(learner.env, policy, worlds, learner.rollout_length, record=record)
    after = model.positions(worlds.world)
    targets = _value_targets(learner, traj, after.player, model.judge(params, after)[1])
    traj = traj.replace(extras=traj.extras._replace(value=targets))
    traj, has_blown_up = blow_ups.leave_out(traj)
    return blow_ups.abandon(worlds, has_blown_up), traj


def _stored(traj: jvec.Step) -> jvec.Step:
    return traj.replace(**dict.fromkeys(("action", "episode_return", "info", "acting", "alive")))


def _value_targets(
    learner: AlphaZero, traj: jvec.Step, last_player: Array, last_value: Array
) -> Array:
    """Lambda-returns of the searches' values, each for the player who moved.

    A step that was cut off, or on which the search's choice was not made, keeps that search's own
    value: the step after it says nothing of good play from there.
    """

    def earlier(later: Any, step: jvec.Step) -> Any:
        (next_player, mixed), found = later, step.extras
        player = found.position.player
        reward, action = (x.reshape(len(player), -1) for x in (step.reward, step.action))
        reward = jnp.take_along_axis(reward, player[:, None], 1)[:, 0].astype(jnp.float32)
        rest = jnp.where(step.done, 0, jnp.where(next_player == player, mixed, -mixed))
        weight = jnp.take_along_axis(found.weights, action[:, :1], 1)[:, 0]
        is_followed = ~step.truncated & (weight >= found.weights.max(-1) / 4)
        target = jnp.where(is_followed, reward + learner.gamma * rest, found.value)
        target = target.astype(jnp.float32)
        return (player, found.value + learner.lam * (target - found.value)), target

    return jax.lax.scan(earlier, (last_player, last_value), traj, reverse=True)[1]


@jax.jit
def _update(learner: AlphaZero, state: AlphaZeroState) -> tuple[AlphaZeroState, Metrics]:
    _check_fits(learner, state)
    worlds, traj = _play(learner, state.params, state.worlds)
    traj, blown_up = blow_ups.count(traj)
    blown_up["search"] = blown_up.pop("action")  # NaN from the network would be in the loss too
    buffer, model = replay.add(state.buffer, _stored(traj)), learner._model()
    optimiser = learner._optimiser(state.updates.astype(jnp.float32))

    def gradient_step(weights: Any, key: Array) -> tuple[Any, Metrics]:
        found = replay.sample(buffer, key, learner.batch_size).extras

        def loss(params: Params) -> tuple[Array, Metrics]:
            logits, value = model.judge(params, found.position)
            policy_loss = optax.softmax_cross_entropy(logits, found.weights).mean()
            is_kept = found.weights.any(-1)  # a step that was left out has no weights
            value_loss = (is_kept * optax.l2_loss(value, found.value)).mean()
            total = policy_loss + 2 * value_loss
            return total, {"loss": total, "policy_loss": policy_loss, "value_loss": value_loss}

        *weights, metrics, norm = optimizers.descend(optimiser, loss, *weights)
        return weights, metrics | {"gradient_norm": norm}

    keys = jvec.random.split(state.key, 1 + learner.gradient_steps)
    weights, metrics = jax.lax.scan(gradient_step, [state.params, state.optimiser], keys[1:])
    metrics = jax.tree.map(jnp.mean, metrics) | summarise(traj) | {"blown_up": blown_up}
    after = AlphaZeroState(weights[0], weights[1], worlds, buffer, keys[0], state.updates + 1)
    return budget.spoil_if_past(after, metrics, count_updates(learner))
