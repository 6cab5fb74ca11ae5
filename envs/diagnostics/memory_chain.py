"""MemoryChain-v0."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREY, INK, MIST, ORANGE, PAPER, Canvas
from jvec.envs._sizes import check_size
from jvec.extend import MAX_COUNT

_BYTES_PER_BIT = 150  # at the peak of a step


class World(NamedTuple):
    t: Array  # steps taken
    context: Array  # bool [num_bits]
    query: Array  # the bit that will be asked for


class MemoryChain(jvec.Env, kw_only=True):
    """Remember bits shown at the start, and give the one asked for as the last action.

    An episode has `memory_length + 1` steps. The right answer pays 1 and the wrong one -1. The
    observation is the share of time left, the query, and the bits as -1 or 1; what is hidden is 0.
    """

    memory_length: int = jvec.parameter(5, at_least=1, at_most=MAX_COUNT)
    num_bits: int = jvec.parameter(1, at_least=1, static=True)

    def __post_init__(self) -> None:
        check_size(self, lambda: _BYTES_PER_BIT * self.num_bits)

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(2)

    @property
    def observation_space(self) -> jvec.Box:
        bits = self.num_bits
        # The query's bound is at least 1, so that scaling by the bounds never divides by zero.
        return jvec.Box([0, 0] + [-1] * bits, [1, max(bits - 1, 1)] + [1] * bits, dtype=float)

    def reset(self, key: Array) -> World:
        limits = np.array([self.num_bits] + [2] * self.num_bits)
        draws = jvec.random.randint(key, limits.shape, 0, limits)
        return World(jnp.int32(0), draws[1:] == 1, draws[0])

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        answers = world.t >= self.memory_length
        payout = jnp.where(action == world.context[world.query], 1.0, -1.0)
        return world._replace(t=world.t + 1), jnp.where(answers, payout, 0.0), answers

    def observe(self, world: World) -> Array:
        clock = jnp.maximum(world.t - 1, 0)  # as in bsuite, the first observation comes twice
        # XLA may multiply by the reciprocal, so the quotient needs holding within its bounds.
        time_left = jnp.minimum((self.memory_length - clock) / self.memory_length, 1)
        query = jnp.where(world.t == self.memory_length, world.query, 0)
        context = jnp.where(clock == 0, jnp.where(world.context, 1, -1), 0)
        return jnp.concatenate([jnp.stack([time_left, query]), context], dtype=float)

    def render(self, world: World) -> np.ndarray:
        t, length, bits = int(world.t), int(self.memory_length), self.num_bits
        canvas = Canvas((0, 16), (8, 0))
        pitch = min(3, 14 / bits)
        for index, bit in enumerate(np.asarray(world.context)):
            x, half = 8 + pitch * (index - (bits - 1) / 2), 0.42 * pitch
            colour = (ORANGE if bit else BLUE) if t <= 1 else MIST
            canvas.box((x - half, 2.8 - half), (x + half, 2.8 + half), colour, 0.1 * pitch)
            if t <= 1:
                canvas.text((x, 2.8), str(int(bit)), 0.6 * pitch, PAPER)
            elif t == length and index == int(world.query):
                canvas.text((x, 2.8), "?", 0.6 * pitch)
        canvas.line([(1.5, 6.2), (14.5, 6.2)], GREY, 1.5)
        for x in np.linspace(1.5, 14.5, length + 1 if length <= 30 else 2):
            canvas.disc((x, 6.2), 0.16, GREY)
        canvas.disc((1.5 + 13 * min(t / length, 1), 6.2), 0.45, INK)
        return canvas.pixels()
