"""KuhnPoker-v0."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs.games._poker import Poker, draw_table, information

PASS, BET = range(2)


class World(NamedTuple):
    cards: Array  # [seat]: jack, queen or king
    actions: Array  # [3], in order; -1 until it is made
    player: Array


class KuhnPoker(Poker):
    """Poker with three cards, an ante of 1 and one bet of 1. The actions are pass and bet."""

    num_actions = 2

    def reset(self, key: Array) -> World:
        return World(jvec.random.distinct(key, 2, 3), jnp.full(3, -1, jnp.int32), jnp.int32(0))

    def observe(self, world: World) -> Array:
        return information(world.cards, 3, world.actions[:, None] == np.array([PASS, BET]))

    def _legal(self, world: World) -> Array:
        return jnp.ones(2, bool)

    def _move(self, key: Array, world: World, move: Array) -> tuple[World, Array, Array]:
        t, faces_bet = (world.actions >= 0).sum(), (world.actions == BET).any()
        actions = jnp.where(np.arange(3) == t, move, world.actions)
        showdown = jnp.sign(world.cards[0] - world.cards[1]) * (1 + faces_bet)
        gain = jnp.where(faces_bet & (move == PASS), 2 * world.player - 1, showdown)
        is_over = faces_bet | ((t == 1) & (move == PASS))
        return World(world.cards, actions, 1 - world.player), is_over, gain

    def render(self, world: World) -> np.ndarray:
        stakes = [1 + int(BET in world.actions[seat::2]) for seat in range(2)]
        return draw_table(["JQK"[card] for card in world.cards], stakes, int(world.player))
