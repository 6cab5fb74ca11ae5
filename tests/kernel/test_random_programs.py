"""Seeded random programs, whose results are exact, against XLA."""

import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from kernel_checks import assert_agrees

SHAPES = [(), (3,), (2, 5), (30,), (6, 7), (5, 30)]
BINARY = [jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.bitwise_xor, lax.div, lax.rem]
BINARY += [lax.shift_left, lax.shift_right_arithmetic, lambda a, b: jnp.where(a < b, a, ~b)]


def extend(rng, pool, depth):
    """One more int32 array, made from those in `pool`."""

    def choose(options):
        return options[rng.integers(len(options))]

    def pick(shape=None):
        x = pool[-1 - min(rng.geometric(0.3) - 1, len(pool) - 1)]
        return x if shape is None else jnp.resize(x, shape)

    def block(seed, *carried):
        inner, own = [*pool, *carried], np.random.default_rng(seed)
        for _ in range(4):
            inner.append(extend(own, inner, depth + 1))
        return [jnp.resize(x, like.shape) for x, like in zip(inner[::-1], carried, strict=False)]

    x, seeds = pick(), rng.integers(2**30, size=2)
    row, axis = jnp.atleast_1d(x), rng.integers(max(x.ndim, 1))
    ways = [
        *[lambda: choose(BINARY)(x, pick(x.shape))] * 3,
        lambda: choose(BINARY)(x, jnp.asarray(rng.integers(-1, 3, x.shape), jnp.int32)),
        lambda: choose(BINARY)(x, jnp.full_like(x, pick(()))),
        lambda: x.astype(choose(["int8", "uint8", "int16", "bool", "float32"])).astype("int32"),
        lambda: jnp.resize(jnp.flip(x.T), choose(SHAPES)),
        lambda: jnp.concatenate([x.ravel()[:40], pick().ravel()[::2]]),
        lambda: choose([jnp.sum, jnp.min, jnp.argmax, jnp.cumsum])(row, axis),
        lambda: jnp.take(row, pick(choose(SHAPES[:2])) % 9 - 1, axis, mode="clip").ravel()[:99],
        lambda: row.at[pick((2,)) % 11 - 2].add(pick(())),
        lambda: row @ pick((row.shape[-1], 3)),
        lambda: jnp.sort(x.ravel()[:9]),
    ]
    nested = [
        lambda: lax.cond(pick(()) % 5 == 0, *(lambda s=s: block(s, x)[0] for s in seeds)),
        lambda: lax.fori_loop(
            0, pick(()) % 4, lambda i, c: block(seeds[0], c[0] + i, c[1]), [x, pick()]
        )[rng.integers(2)],
        lambda: lax.scan(lambda c, r: tuple(block(seeds[0], c, r)), x, pick((3, 2)))[seeds[1] % 2],
    ]
    return choose(ways + nested * (depth < 2))()


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_random_programs(seed):
    def program(*inputs):
        rng, pool = np.random.default_rng(seed), list(inputs)
        for _ in range(12):
            pool.append(extend(rng, pool, 0))
        return pool[-5:]

    rng = np.random.default_rng(seed)
    worlds, shapes = rng.integers(1, 40), [SHAPES[i] for i in rng.integers(len(SHAPES), size=3)]
    assert_agrees(program, *(rng.integers(-50, 50, (worlds, *s), np.int32) for s in shapes))
