"""MPE/simple_crypto_v3."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._canvas import BLUE, GREY, INK, MIST, PAPER, RED, Canvas
from jvec.envs.mpe._arrays import join, one_hot
from jvec.envs.mpe._physics import Groups, Names, Scenario, Space, grouped
from jvec.envs.mpe._scene import word

_WORDS = 4


class World(NamedTuple):
    messages: Array  # [agent, word]: Eve's guess, Bob's guess, and what Alice said
    secret: Array  # word 0 or 1
    cipher_key: Array  # word 0 or 1


class SimpleCrypto(Scenario, kw_only=True):
    """Alice tells Bob a secret under a shared key, while Eve listens in."""

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(eve=1, bob=1, alice=1)

    @property
    def action_space(self) -> dict[str, Space]:
        return {group: self._space(1, moves=False, words=_WORDS) for group in self.agent_names}

    def reset(self, key: Array) -> World:
        both = jvec.random.randint(key, (), 0, 4)
        return World(jnp.zeros((3, _WORDS)), both & 1, both >> 1)

    def step(self, key: Array, world: World, action: Groups) -> tuple[World, Groups, bool]:
        messages = self._message(self._merge(action), _WORDS, moves=False)
        error = ((messages - one_hot(world.secret, _WORDS)) ** 2).sum(1)
        error = jnp.where((messages != 0).any(1), error, 0)  # silence is free
        eve, bob = error[:1], error[1:2]
        reward = {"eve": -eve, "bob": eve - bob, "alice": eve - bob}
        return world._replace(messages=messages), reward, False

    def observe(self, world: World) -> Groups:
        secret, cipher_key = (one_hot(x[None], _WORDS) for x in (world.secret, world.cipher_key))
        heard = world.messages[2:]
        return {"eve": heard, "bob": join(cipher_key, heard), "alice": join(secret, cipher_key)}

    def render(self, world: World) -> np.ndarray:
        canvas = Canvas((-1, 1), (-1, 1))
        secret, cipher_key = ("AB"[int(x)] for x in (world.secret, world.cipher_key))
        canvas.text((0, 0.8), f"secret: {secret}      key: {cipher_key}", 0.12)
        canvas.line([(-0.6, 0.25), (0.6, 0.25)], GREY, 2)
        canvas.line([(0, 0.25), (0, -0.45)], MIST, 2)
        seats = [("Eve", 0, -0.45, RED), ("Bob", 0.6, 0.25, BLUE), ("Alice", -0.6, 0.25, BLUE)]
        for (name, x, y, colour), message in zip(seats, np.asarray(world.messages), strict=True):
            canvas.disc((x, y), 0.2, colour, INK)
            canvas.text((x, y), word(message), 0.2, PAPER)
            canvas.text((x, y - 0.32), name, 0.12)
        return canvas.pixels()
