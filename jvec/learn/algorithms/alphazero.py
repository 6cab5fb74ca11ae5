"""Gumbel AlphaZero: play by search, then teach the network what the search found."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

import jvec
from jvec import parameter, search
from jvec.extend import MAX_COUNT, Devices, count_bytes, require
from jvec.learn import replay
from jvec.learn.algorithms.learner import Learner
from jvec.learn.algorithms.searching import Found, Searching, SelfPlay, seen_by_mover
from jvec.learn.algorithms.state import OffPolicyState, Sample, TrainState, blank_step
from jvec.learn.networks import ActionHead, Apply, Group, Output, ValueHead
from jvec.learn.networks.modules import AsLinen
from jvec.typing import Metrics, Obs, Params

_EDGE_BYTES = 24  # mctx keeps six numbers for each action of each node
_STORED = "reward", "terminated", "truncated", "done", "t", "episode", "extras"


class AlphaZero(Learner, kw_only=True):
    """AlphaZero, for one agent or a two-player zero-sum game with turns and perfect information.

    The environment must be `fully_observed`. It needs the extra `mctx`.
    """

    num_envs: int = 256
    rollout_length: int = 16
    learning_rate: float = 2e-3
    max_gradient_norm: float = 10.0
    hidden: tuple[int, ...] = (256, 256)
    channels: tuple[int, ...] = ()
    frames_as_depth: bool = False
    activation: str = "relu"
    layer_norm: bool = True
    normalize_observations: bool = False
    simulations: int = parameter(16, at_least=1, at_most=10_000, static=True)
    """Positions that a search visits for each move in training."""
    play_simulations: int = parameter(64, at_least=0, at_most=10_000, static=True)
    """Positions that the trained policy searches for each move. With 0, it uses no search."""
    lam: float = parameter(0.7, at_least=0, at_most=1)
    """The lambda of the value targets."""
    buffer_size: int = parameter(2**17, at_least=1, static=True)
    """Positions that the replay buffer holds."""
    gradient_steps: int = parameter(32, at_least=1, at_most=MAX_COUNT, static=True)
    """Gradient steps after each rollout."""
    batch_size: int = parameter(512, at_least=1, at_most=MAX_COUNT, static=True)
    """Positions in each gradient step."""
    random_move_chance: float = parameter(0.05, at_least=0, at_most=1)
    """The chance of a random legal move in training, to reach positions that good play avoids."""

    def check(self) -> None:
        """Raise if the environment cannot be searched, or the options do not fit together."""
        require("mctx", "mctx")
        if not self._source().is_pure:
            raise ValueError("AlphaZero searches copies of a world, which a host simulator lacks")
        if self.curriculum is not None:
            raise ValueError("AlphaZero takes no curriculum")
        super().check()
        search.Model(self.env, None).check()  # type: ignore[arg-type]
        if self.buffer_size < self.frames_per_update:
            raise ValueError(f"buffer_size must hold a rollout, {self.frames_per_update:,} frames")

    def policy(self, state: TrainState, *, greedy: bool = True) -> Searching:
        """Return the current policy, which searches `play_simulations` positions for each move.

        Unless `greedy`, the search adds Gumbel noise.
        """
        plain = super().policy(state, greedy=greedy)
        return Searching(**vars(plain), simulations=self.play_simulations)

    def learn(
        self, state: TrainState, traj: jvec.Step, *, devices: Devices | None = None
    ) -> tuple[TrainState, Metrics]:
        state, metrics = super().learn(state, traj, devices=devices)
        # A search that meets NaN gives an invalid action, before the world itself meets it.
        metrics["blown_up"]["search"] = metrics["blown_up"].pop("action")
        return state, metrics

    def make_model(self, group: Group) -> nn.Module:
        torso = self.make_torso(group, self.hidden)
        torso = torso if isinstance(torso, nn.Module) else AsLinen(group.module(torso))
        return _SharedTorso(torso, group.action_parts)

    def improve(
        self, state: OffPolicyState, traj: jvec.Step, group: Group
    ) -> tuple[OffPolicyState, Metrics]:
        unstored = dict.fromkeys(vars(traj).keys() - _STORED)
        state = state.replace(
            buffer=replay.add(state.buffer, traj.replace(**unstored)),
            moments=group.count_inputs(state.moments, traj),
        )

        def step(carry: Any, key: Array) -> tuple[Any, Metrics]:
            found = replay.sample(state.buffer, key, self.batch_size).extras
            context = seen_by_mover(found.position)
            obs, counts = context.pop("obs"), found.weights.any(-1)  # 0 if it blew up
            batch = Sample(obs, None, None, None, counts, context, target=found.value)
            batch = batch.replace(search_weights=found.weights)
            after, metrics = self.descend(self.loss, state.replace(**carry), batch, group)
            return {name: getattr(after, name) for name in carry}, jax.tree.map(batch.mean, metrics)

        keys = jvec.random.split(state.key, 1 + self.gradient_steps)
        carry = {name: getattr(state, name) for name in ("params", "optimiser", "custom")}
        carry, metrics = jax.lax.scan(step, carry, keys[1:])
        return state.replace(**carry, key=keys[0]), jax.tree.map(jnp.mean, metrics)

    def loss(self, params: Params, sample: Sample, apply: Apply) -> tuple[Array, Metrics]:
        """The loss of one position, and its metrics."""
        out = apply(params, sample.obs)
        logits = out.policy.parts[0].logits[0]
        policy_loss = optax.softmax_cross_entropy(logits, sample.search_weights)
        value_loss = optax.l2_loss(out.value, sample.target)
        return policy_loss + 2 * value_loss, {"policy_loss": policy_loss, "value_loss": value_loss}

    def _explorer(self, state: TrainState) -> SelfPlay:
        weights = state.params, state.moments, self.progress(state)
        return SelfPlay(self, *weights, False, self.simulations, self.random_move_chance)

    def init_group(self, state: TrainState, group: Group) -> OffPolicyState:
        like = blank_step(group, 1, self.num_envs)
        positions = search.Model(self.env, None).positions(state.worlds.world)  # type: ignore[arg-type]
        positions = jax.tree.map(lambda x: x[None], positions)
        found = Found(positions, positions.legal.astype("f"), positions.player.astype("f"))
        reward = state.worlds.episode_return[None]
        like = like.replace(reward=reward, truncated=like.done, extras=found)
        like = like.replace(**dict.fromkeys(vars(like).keys() - _STORED))
        return OffPolicyState(
            **vars(state), targets=None, buffer=replay.init(like, self.buffer_size)
        )

    def _errors(self, state: TrainState, traj: jvec.Step, group: Group) -> Array:
        found = traj.extras
        value = group.apply(state.params, state.moments, seen_by_mover(found.position))[0].value
        errors = (found.value - value).reshape(value.shape + (1,) * len(group.agents))
        return jnp.where(traj.alive if traj.acting is None else traj.acting, errors, 0)

    def _working_bytes(self, state: TrainState, inputs: int, activations: int, agents: int) -> int:
        """Every world's search tree, and a batch with its activations."""
        edges = self.num_envs * self.env.action_space.n * _EDGE_BYTES
        trees = (self.simulations + 1) * (count_bytes(state.worlds.world) + edges)
        return trees + (self.num_envs + 2 * self.batch_size) * (inputs + activations) // agents


class _SharedTorso(nn.Module):
    torso: nn.Module
    parts: tuple[tuple[int, int | None], ...]

    @nn.compact
    def __call__(self, obs: Obs) -> Output:
        features = self.torso(obs)
        policy = ActionHead(self.parts, 0.01, name="policy")(features)
        return Output(policy, 0.1 * ValueHead(name="value")(features), features)
