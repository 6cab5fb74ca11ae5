"""The fused sampler, and the independence of the keys that worlds are given."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32
from scipy import stats

import jvec
from jvec import random
from jvec._core.world import streams

from helpers import Counter, play

KEY = jax.random.key(42)
WORDS = st.integers(0, 2**32 - 1).map(np.uint32)


@given(WORDS, WORDS, WORDS, WORDS)
def test_the_hash_is_jaxs_threefry(key0, key1, x0, x1):
    expected = threefry_2x32(jnp.array([key0, key1]), jnp.array([x0, x1]))
    np.testing.assert_array_equal(random.threefry(key0, key1, x0, x1), expected)


@pytest.mark.parametrize("shape", [(), (5,), (3, 4)])
@pytest.mark.parametrize("wide", [False, True], ids=["x32", "x64"])
def test_the_numbers_are_jaxs(shape, wide):
    data = jax.random.key_data
    with jax.enable_x64(wide):
        assert (random.bits(KEY, shape) == jax.random.bits(KEY, shape, jnp.uint32)).all()
        assert (data(random.split(KEY, shape)) == data(jax.random.split(KEY, shape))).all()
        assert (data(random.fold_in(KEY, 9)) == data(jax.random.fold_in(KEY, 9))).all()
        assert (random.uniform(KEY, shape) == jax.random.uniform(KEY, shape)).all()
        assert (random.bernoulli(KEY, 0.4, shape) == jax.random.bernoulli(KEY, 0.4, shape)).all()
        np.testing.assert_allclose(random.normal(KEY, shape), jax.random.normal(KEY, shape), 1e-5)


def test_legacy_keys():
    assert random.bits(jax.random.PRNGKey(42)) == random.bits(KEY)


def test_there_is_no_loop_to_stop_fusion():
    def draw(module):
        return jax.jit(lambda key: module.uniform(key, (8,))).lower(KEY).compile().as_text()

    assert "while" not in draw(random)


@given(st.integers(-(2**31), 2**31 - 2), st.integers(1, 2**32 - 1))
def test_randint_is_the_exact_scaled_fraction(low, span):
    span = min(span, 2**31 - 1 - low)
    words = random.threefry(*jax.random.key_data(KEY), np.uint32(0), np.arange(50, dtype=np.uint32))
    expected = [
        low + ((int(a) << 32 | int(b)) * span >> 64) for a, b in zip(*np.array(words), strict=True)
    ]
    assert random.randint(KEY, 50, low, low + span).tolist() == expected


def test_randint_is_uniform():
    counts = np.bincount(random.randint(KEY, 70_000, -3, 4) + 3)
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 1e-3


def test_categorical():
    shares = np.array([0, 0.1, 0.6, 0, 0.3, 0])
    draws = random.categorical(KEY, jnp.broadcast_to(jnp.log(shares) + 500, (50_000, 6)))
    counts = np.bincount(draws, minlength=6)
    assert counts[shares == 0].sum() == 0
    assert stats.chisquare(counts[shares > 0], 50_000 * shares[shares > 0]).pvalue > 1e-3
    assert random.categorical(KEY, jnp.array([[0, np.nan], [-np.inf, -np.inf]])).tolist() == [
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    ("size", "drawn"),
    [(2, [1, 1, 0, 0, 1, 0, 0, 1]), (8, [7, 7, 2, 3, 4, 0, 0, 6]), (9, [7, 7, 2, 6, 3, 1, 2, 4])],
)
def test_a_key_draws_the_same_choices_in_every_release(size, drawn):
    """Up to 8 logits are reduced one by one, and more as an axis."""
    logits = jax.random.normal(jax.random.key(1), (8, size))
    assert random.categorical(jax.random.key(0), logits).tolist() == drawn
    assert random.categorical(KEY, logits.at[:, -1].set(jnp.nan)).tolist() == [-1] * 8


def test_misuse():
    with pytest.raises(ValueError, match="expected one key"):
        random.uniform(jax.random.split(KEY))
    with pytest.raises(ValueError, match="broadcast"):
        random.uniform(KEY, minval=jnp.zeros(3))  # one draw would serve all three
    with pytest.raises(TypeError, match="integer bounds"):
        random.randint(KEY, (), 0, 2.5)


class Draws(Counter):
    """Shows two draws from each reset key, and pays a draw from each step key."""

    sampler: object = jvec.parameter(random, static=True)

    @property
    def action_space(self):
        return jvec.Box(0, 1, ())

    def reset(self, key):
        return self.sampler.uniform(key, (2,))

    def step(self, key, world, action):
        return world, self.sampler.uniform(key), False


def assert_independent(a, b):
    a, b = np.ravel(a), np.ravel(b)
    assert abs(np.corrcoef(a, b)[0, 1]) < 4 / np.sqrt(a.size)
    cells = np.histogram2d(a, b, 8, [(0, 1), (0, 1)])[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("sampler", [random, jax.random], ids=["fused", "jax"])
@pytest.mark.parametrize("neighbours", ["seeds", "worlds"])
def test_neighbouring_draws_are_independent(sampler, neighbours):
    keys = jax.vmap(jax.random.key)(jnp.arange(10_000))
    keys = keys if neighbours == "seeds" else jax.random.split(KEY, 10_000)
    traj = jax.device_get(play(Draws(4, sampler), 8, key=keys))
    start, noise, action = traj.obs[::4, :, 0], traj.reward, traj.action
    assert_independent(start, traj.obs[::4, :, 1])  # fields of one reset
    assert_independent(start[0], start[1])  # episodes
    for draws in (start, noise, action):
        assert_independent(draws[:, ::2], draws[:, 1::2])  # seeds or worlds
    for draws in (noise, action):
        assert_independent(draws[::2], draws[1::2])  # steps
        assert_independent(draws[:4], draws[4:])  # the same step of the next episode
        assert_independent(start, draws[::4])  # streams
    assert_independent(noise, action)


def test_no_key_is_given_out_twice_in_a_long_run():
    """The episode base is a full 64-bit sum, so the low word's wrapping around repeats nothing."""

    def episode(base, _):
        purposes = [(streams.RESET, 0)] + [
            (p, t) for p in (streams.STEP, streams.POLICY) for t in range(3)
        ]
        keys = jnp.stack([jax.random.key_data(base.key(*purpose)) for purpose in purposes])
        return base.advance(jnp.array(True)), keys

    _, words = jax.lax.scan(episode, streams.Streams.from_key(KEY), length=300_000)
    keys = np.asarray(words).astype(np.uint64)
    keys = keys[..., 0] << np.uint64(32) | keys[..., 1]
    assert len(np.unique(keys)) == keys.size
    (stride,) = np.unique(np.diff(keys[:, 0]))
    assert stride % 2 == 1  # so the period is 2**64


def test_the_largest_uniform_never_draws_an_impossible_choice(monkeypatch):
    rng = np.random.default_rng(0)
    logits = np.float32(
        np.where(rng.random((3000, 400)) < 0.5, -np.inf, rng.normal(size=(3000, 400)))
    )
    logits[:, [0, -1]] = -np.inf
    monkeypatch.setattr(
        random, "uniform", lambda _, shape, dtype: np.full(shape, 1 - 2**-23, dtype)
    )
    choices = jax.jit(random.categorical)(KEY, logits)
    assert np.isfinite(logits[np.arange(3000), choices]).all()
