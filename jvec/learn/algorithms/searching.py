"""AlphaZero's policies, which search before they move."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

import jvec
from jvec import search
from jvec.extend import name_of, numeric_info, require
from jvec.learn.algorithms.policies import Trained
from jvec.learn.networks.groups import Seen
from jvec.learn.sources import Ending, Explorer
from jvec.typing import Action, Memory, Obs, Params, World


class Found(NamedTuple):
    """What one search saw and concluded. It is `traj.extras` after `collect`."""

    position: search.Position
    weights: Array
    """`[action]`: the improved policy."""
    value: Array
    """For the player to move: the search's value, and after `collect` the target."""


class _Known(NamedTuple):
    world: World


def seen_by_mover(position: search.Position) -> Seen:
    return {"obs": position.obs, "action_mask": position.legal}


class Searching(Trained):
    """Given an observation alone, as when it is exported, it makes the network's own choice."""

    simulations: int = struct.field(pytree_node=False)
    random_move_chance: float = 0.0

    def perceive(self, env: jvec.Env, world: World, obs: Obs) -> _Known:
        return _Known(world)

    def act(self, key: Array, obs: Any, memory: Memory) -> tuple[Action, Memory, Any]:
        if not isinstance(obs, _Known):
            return super().act(key, obs, memory)
        model, (search_key, coin_key, move_key) = self._model(), jvec.random.split(key, 3)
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
                gumbel_scale=jnp.where(self.greedy, 0.0, 1.0).astype(jnp.float32),
            )
            action, weights = result.action[0], result.action_weights
            summary = result.search_tree.summary()
            value = (weights * jnp.where(summary.visit_counts > 0, summary.qvalues, value)).sum(-1)
        else:
            drawn = jvec.random.categorical(search_key, root.prior_logits[0])
            action = jnp.where(self.greedy, root.prior_logits[0].argmax(), drawn)
        any_move = jvec.random.categorical(move_key, jnp.where(positions.legal[0], 0, -jnp.inf))
        is_random = jvec.random.bernoulli(coin_key, self.random_move_chance)
        action = jnp.where(is_random, any_move, action)
        action = jnp.where(jnp.isnan(weights).any(), -1, action)  # NaN must not pass for a move
        found = jax.tree.map(lambda x: x[0], Found(positions, weights, value))
        shape = model.env.action_space.shape
        return jnp.broadcast_to(action, shape).astype(jnp.int32), memory, found

    def _model(self) -> search.Model:
        def network(params: Params, obs: Obs) -> tuple[Array, Array]:
            output, _ = group.apply(params, self.statistics, {"obs": obs})
            return output.policy.parts[0].logits[0], output.value

        group = self.learner.groups()
        return search.Model(self.learner.env, network, self.learner.gamma)


class SelfPlay(Searching, Explorer):
    """Plays for training."""

    def record(self, step: jvec.Step) -> jvec.Step:
        obs, next_obs = step.obs["obs"], step.next_obs["obs"]
        return step.replace(obs=obs, next_obs=next_obs, info=numeric_info(step.info))

    def finish(self, traj: jvec.Step, ending: Ending) -> jvec.Step:
        """Put lambda-returns of the searches' values in their place, each for the player who moved.

        A step that was cut off, or on which the search's choice was not made, keeps that search's
        own value: the step after it says nothing of good play from there.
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

        learner, model = self.learner, self._model()
        after = model.positions(ending.worlds.world)  # type: ignore[union-attr]
        last = after.player, model.judge(self.params, after)[1]
        targets = jax.lax.scan(earlier, last, traj, reverse=True)[1]
        return traj.replace(extras=traj.extras._replace(value=targets))


def _check_fully_observed(env: jvec.Env) -> None:
    """It is not in `AlphaZero.check`, so that a stored run opens on any environment."""
    if not env.fully_observed:
        raise ValueError(
            f"AlphaZero's search reads the whole world, and {name_of(env)} does not say that its "
            "agents see all of it. If they do, write `fully_observed = True` in its class; if "
            "not, use another algorithm"
        )
