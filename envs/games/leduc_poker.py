"""LeducPoker-v0."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.games._game import SEATS, of_mover
from jvec.envs.games._poker import Poker, draw_table, information

FOLD, CALL, RAISE = range(3)


class World(NamedTuple):
    cards: Array  # [seat], from 0 to 5; a card's rank is half of it
    public: Array  # -1 until the second round, when it is drawn
    actions: Array  # [round, 4], in order; -1 until it is made
    stakes: Array  # [seat]: chips in the pot
    player: Array


class LeducPoker(Poker):
    """Poker with six cards, two rounds and a public card. The actions are fold, call and raise."""

    num_actions = 3

    def reset(self, key: Array) -> World:
        actions, stakes = jnp.full((2, 4), -1, jnp.int32), jnp.ones(2, jnp.int32)
        return World(jvec.random.distinct(key, 2, 6), jnp.int32(-1), actions, stakes, jnp.int32(0))

    def observe(self, world: World) -> Array:
        bets = world.actions[..., None] == np.array([CALL, RAISE])
        return information(world.cards, 6, world.public == np.arange(6), bets)

    def _legal(self, world: World) -> Array:
        may_raise = (_this_round(world) == RAISE).sum() < 2
        return jnp.array([world.stakes[0] != world.stakes[1], True, may_raise])

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        is_second, t = world.public >= 0, (_this_round(world) >= 0).sum()
        is_now = (is_second == SEATS)[:, None] & (np.arange(4) == t)
        stake = world.stakes.max() + (move == RAISE) * (2 + 2 * is_second)
        stakes = jnp.where((world.player == SEATS) & (move != FOLD), stake, world.stakes)
        closes = (move == CALL) & (t > 0)
        drawn = jvec.random.among(key, (world.cards[:, None] != np.arange(6)).all(0))

        ranks = world.cards // 2
        strengths = ranks + 3 * (ranks == world.public // 2)  # a pair beats any high card
        showdown = jnp.sign(strengths[0] - strengths[1]) * stake
        gain = jnp.where(move == FOLD, (2 * world.player - 1) * of_mover(world, stakes), showdown)
        after = world._replace(
            public=jnp.where(closes & ~is_second, drawn, world.public),
            actions=jnp.where(is_now, move, world.actions),
            stakes=stakes.astype(jnp.int32),
            player=jnp.where(closes, 0, 1 - world.player),
        )
        return after, (move == FOLD) | (closes & is_second), gain

    def render(self, world: World) -> np.ndarray:
        names = ["JjQqKk"[card] if card >= 0 else "" for card in (*world.cards, world.public)]
        return draw_table(names, list(map(int, world.stakes)), int(world.player))


def _this_round(world: World) -> Array:
    return jnp.where(world.public >= 0, world.actions[1], world.actions[0])
