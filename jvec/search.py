"""Any environment as the model of an `mctx` tree search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Discrete, Env, parameter, random
from jvec.extend import (
    Node,
    agents_of,
    all_agents,
    as_arrays,
    call_step,
    map_worlds,
    name_of,
    prepare,
    require,
    select,
    takes_turns,
    usable_action,
)
from jvec.typing import Obs, Params, PyTree, World

__all__ = ["Model", "Position"]

_ILLEGAL = -1e30  # a logit; finite, so that 0 * it is 0


class Position(NamedTuple):
    """A world as the player to move sees it: its observation, its legal actions and its index."""

    obs: Obs
    legal: Array
    """`[action]`: whether each action is legal."""
    player: Array


class Model(Node):
    """mctx's `recurrent_fn`, for one agent, or for a zero-sum game in which two take turns.

    `network(params, obs)` is for one player's observation. It returns logits over the actions, and
    that player's value. The search draws noise of its own, and ignores the time limit.
    """

    env: Env
    network: Callable[[Params, Obs], tuple[Array, Array]] = parameter(static=True)
    gamma: float = parameter(1.0, at_least=0, at_most=1)

    def root(self, params: Params, worlds: World) -> Any:
        """Return the `mctx.RootFnOutput` for worlds with one batch axis, such as `state.world`."""
        self.check()
        logits, value = self.judge(params, self.positions(worlds))
        embedding = worlds, jnp.zeros(len(value), bool)
        output = require("mctx", "mctx").RootFnOutput
        return output(prior_logits=logits, value=value, embedding=embedding)

    def invalid_actions(self, worlds: World) -> Array:
        """Return the `[world, action]` mask that mctx's policies take as `invalid_actions`."""
        return ~self.positions(worlds).legal

    def __call__(self, params: Params, key: Array, action: Array, embedding: Any) -> Any:
        """Take one action in each world. Return an `mctx.RecurrentFnOutput` and the embedding."""
        inputs = jax.random.key_data(random.split(key, len(action))), action, *embedding
        env = prepare(self.env)
        results = map_worlds(_expand, env, inputs, action.shape, name=name_of(env))
        worlds, is_over, position, reward, sign = results
        logits, value = self.judge(params, position)
        output = require("mctx", "mctx").RecurrentFnOutput(
            reward=reward,
            discount=jnp.where(is_over, 0, self.gamma * sign).astype(jnp.float32),
            prior_logits=logits,
            value=jnp.where(is_over, 0, value),
        )
        return output, (worlds, is_over)

    def positions(self, worlds: World) -> Position:
        """Return the `Position` of the player to move in each of `worlds`, with one batch axis."""
        return jax.vmap(_position, (None, 0))(self.env, worlds)

    def judge(self, params: Params, positions: Position) -> tuple[Array, Array]:
        """Return the network's logits, with illegal actions masked, and its values."""
        logits, value = jax.vmap(self.network, (None, 0))(params, positions.obs)
        if (logits.shape, value.shape) != (positions.legal.shape, positions.player.shape):
            raise ValueError(
                f"network must return logits of shape {positions.legal.shape[1:]} and a scalar "
                f"value, got shapes {logits.shape[1:]} and {value.shape[1:]}"
            )
        logits = jnp.where(positions.legal, logits, _ILLEGAL)
        return logits.astype(jnp.float32), value.astype(jnp.float32)

    def check(self) -> None:
        """Raise unless there is one agent, or two that take turns, with one `Discrete` action."""
        env = prepare(self.env)
        agents, space = getattr(agents_of(env), "shape", None), env.action_space
        if agents != () and not (agents == (2,) and takes_turns(env)):
            raise ValueError(
                f"a search is for one agent, or for two that take turns; got {name_of(env)}"
            )
        if not isinstance(space, Discrete) or space.shape != agents:
            raise ValueError(
                f"a search needs one Discrete action, and {name_of(env)} has {space}; "
                "make one with FlattenAction or TransformAction"
            )


def _position(env: Env, world: World) -> Position:
    space, obs, legal = env.action_space, as_arrays(env.observe(world)), env.action_mask(world)
    legal = jnp.ones((*space.shape, space.n), bool) if legal is None else legal
    if not space.shape:
        return Position(obs, legal, jnp.int32(0))
    is_second = env.acting(world)[1]
    obs, legal = jax.tree.map(lambda x: jnp.where(is_second, x[1], x[0]), (obs, legal))
    return Position(obs, legal, is_second.astype(jnp.int32))


def _expand(env: Env, inputs: PyTree) -> PyTree:
    """One move in one world. A finished game stays as it is, and pays nothing."""
    words, action, world, was_over = inputs
    shape, before = env.action_space.shape, _position(env, world)
    alive = jnp.ones(shape, bool)
    # PUCT may try an action of no prior weight, which then stands for a legal one.
    action = jnp.where(before.legal[action], action, before.legal.argmax()).astype(jnp.int32)
    action, _, _ = usable_action(env, world, jnp.broadcast_to(action, shape), alive)
    key = jax.random.wrap_key_data(words, impl="threefry2x32")
    after, reward, terminated = call_step(env._among(alive), key, world, action)
    after = select(was_over, world, after)
    position = _position(env, after)
    reward = jnp.where(was_over, 0, reward.ravel()[before.player]).astype(jnp.float32)
    sign = jnp.where(position.player == before.player, 1, -1)
    return after, was_over | all_agents(terminated), position, reward, sign
