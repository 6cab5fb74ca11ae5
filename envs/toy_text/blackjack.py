"""Blackjack-v1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREEN, INK, PAPER, YELLOW, Canvas

# The dealer's longest hand is six aces, a six, four aces and one more card: ten after the deal.
_MOST_DRAWS = 10


class Hand(NamedTuple):
    points: Array  # with every ace as 1
    has_ace: Array
    natural: Array  # an ace, a ten and nothing else


class World(NamedTuple):
    player: Hand
    dealer: Hand
    showing: Array  # the dealer's first card, 1 to 10


class Blackjack(jvec.Env, kw_only=True):
    """Stick (0) or hit (1) to come nearer to 21 than the dealer, from an endless deck.

    The observation is the player's total, the dealer's open card and whether an ace counts as 11.
    """

    render_fps = 4

    natural: bool = jvec.parameter(False, static=True)  # a winning natural pays 1.5, unless `sab`
    sab: bool = jvec.parameter(True, static=True)  # a natural beats a dealer's longer 21

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(2)

    @property
    def observation_space(self) -> tuple[jvec.Discrete, ...]:
        return jvec.Discrete(32), jvec.Discrete(11), jvec.Discrete(2)

    def reset(self, key: Array) -> World:
        deal = jvec.random.randint(key, (), 0, 13**4)  # one hash for four cards
        return _deal(*map(_value, jnp.unravel_index(deal, (13,) * 4)))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        return self._play(world, action, _value(jvec.random.randint(key, _MOST_DRAWS, 0, 13)))

    def observe(self, world: World) -> tuple[Array, Array, Array]:
        return _total(world.player), world.showing, _is_soft(world.player).astype(jnp.int32)

    def render(self, world: World) -> np.ndarray:
        player, showing = jax.tree.map(int, world.player), int(world.showing)
        soft = _is_soft(player)
        canvas = Canvas((0, 10), (10, 0), GREEN)
        canvas.text((5, 0.9), "Dealer", 0.7, PAPER)
        canvas.box((2.6, 1.6), (4.8, 4.7), PAPER, 0.25)
        canvas.text((3.7, 3.15), "A" if showing == 1 else str(showing), 1.5, INK)
        canvas.box((5.2, 1.6), (7.4, 4.7), PAPER, 0.25)
        canvas.box((5.4, 1.8), (7.2, 4.5), BLUE, 0.15)
        canvas.text((5, 5.9), "Player", 0.7, PAPER)
        canvas.text((5, 7.5), str(_total(player)), 2.4, PAPER)
        if soft:
            canvas.text((5, 9.1), "usable ace", 0.7, YELLOW)
        return canvas.pixels()

    def _play(self, world: World, action: Array, cards: Array) -> tuple[World, Array, Array]:
        """One step, with `cards` on top of the deck."""
        hits = action == 1
        player = _take(world.player, cards[0], hits)
        dealer, _ = jax.lax.scan(
            lambda hand, card: (_take(hand, card, ~hits & (_total(hand) < 17)), None),
            world.dealer,
            cards,
        )
        to_beat = jnp.where(dealer.points > 21, 0, _total(dealer))
        payout = jnp.sign(_total(player) - to_beat).astype(float)
        if self.sab:
            payout = jnp.where(player.natural & ~dealer.natural, 1, payout)
        elif self.natural:
            payout = jnp.where(player.natural, 1.5 * payout, payout)  # a natural never loses
        bust = player.points > 21
        reward = jnp.where(bust, -1, jnp.where(hits, 0, payout))
        return World(player, dealer, world.showing), reward, bust | ~hits


def _value(rank: Array) -> Array:
    """The points of a card of rank 0 (ace) to 12 (king)."""
    return jnp.minimum(rank + 1, 10)


def _deal(showing: Array, hidden: Array, first: Array, second: Array) -> World:
    def pair(a: Array, b: Array) -> Hand:
        has_ace = (a == 1) | (b == 1)
        return Hand(a + b, has_ace, has_ace & (a + b == 11))

    return World(pair(first, second), pair(showing, hidden), showing)


def _take(hand: Hand, card: Array, wanted: Array) -> Hand:
    has_ace = hand.has_ace | (wanted & (card == 1))
    return Hand(hand.points + wanted * card, has_ace, hand.natural & ~wanted)


def _is_soft(hand: Hand) -> Array:
    """Whether an ace counts as 11."""
    return hand.has_ace & (hand.points <= 11)


def _total(hand: Hand) -> Array:
    return hand.points + np.int32(10) * _is_soft(hand)
