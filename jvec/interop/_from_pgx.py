"""A pgx game as a jvec environment."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Discrete, Env, parameter
from jvec.extend import prepare, require, select
from jvec.interop._adapted import Adapted, World, make_native
from jvec.interop._pictures import cannot_draw
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, PyTree

_WITHOUT_SECRETS = (
    *("2048", "animal_shogi", "backgammon", "chess", "connect_four", "gardner_chess"),
    *("go_", "hex", "othello", "shogi", "tic_tac_toe"),
)


def native_ids() -> list[str]:
    return list(require("pgx", "pgx").available_envs())


def from_pgx(env: Any, **options: Any) -> Env:
    """Adapt a pgx environment, or the one that `pgx.make(env)` gives.

    Several players take turns. The one to move sees pgx's observation, and the others see zeros.
    """
    pgx = require("pgx", "pgx")
    env = make_native(env, options, "pgx", native_ids(), pgx.make)
    if not isinstance(env, pgx.Env):
        raise TypeError(f"env must be a pgx environment or its id, got {env!r:.200}")
    num_actions = jax.eval_shape(env.init, jax.random.key(0)).legal_action_mask.size
    return prepare(FromPgx(Snapshot(copy_layers(env, "_env")), num_actions))


class FromPgx(Adapted):
    """One of pgx's games."""

    num_actions: int = parameter(static=True)

    @property
    def action_space(self) -> Discrete:
        players = self.native.num_players
        return Discrete(self.num_actions, (players,) * (players > 1))

    @property
    def fully_observed(self) -> bool:
        return bool(self.native.id.startswith(_WITHOUT_SECRETS))

    def acting(self, world: World) -> PyTree:
        players, state = self.native.num_players, world.state
        if players == 1:
            return None
        return (state.current_player == jnp.arange(players)) & ~state.terminated

    def observe(self, world: World) -> Obs:
        return self._for_the_mover(world, world.state.observation)

    def action_mask(self, world: World) -> PyTree:
        return self._for_the_mover(world, world.state.legal_action_mask)

    def render(self, world: World) -> Any:
        raise cannot_draw(self, "pgx", "Its states draw themselves as SVG: world.state.to_svg()")

    def _for_the_mover(self, world: World, x: Array) -> Any:
        acting = self.acting(world)
        return x if acting is None else select(acting, x[None], jnp.zeros_like(x)[None])

    def _begin(self, key: Array) -> tuple[Any, Any]:
        return self.native.init(key), None

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        has_turns = self.native.num_players > 1
        state = self.native.step(state, action[state.current_player] if has_turns else action, key)
        reward = state.rewards if has_turns else state.rewards[0]
        return World(state, None, None, state.truncated), reward, state.terminated
