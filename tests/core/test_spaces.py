import jax
import numpy as np
import pytest
from scipy import stats

from jvec import Box, Discrete

KEYS = jax.random.split(jax.random.key(0), 4000)


@pytest.mark.parametrize(
    "space",
    [
        Discrete(1),
        Discrete(7, (2, 3)),
        Box(-1, 2, (3,)),
        Box([0, -np.inf, -np.inf, 5], [np.inf, 0, np.inf, 5]),
        Box(-3e38, 3e38, ()),
        Box(0, 255, (2,), np.uint8),
        Box(-3, 3, (2,), np.int32),
        Box(-(2**31), 2**31 - 1, (), np.int32),
        Box(False, True, (2,), bool),
    ],
    ids=str,
)
def test_samples_are_members(space):
    draws = jax.jit(jax.vmap(space.sample))(KEYS)
    assert (draws.shape[1:], draws.dtype) == (space.shape, space.dtype)
    assert np.isfinite(draws).all()
    assert jax.vmap(space.contains)(draws).all()


@pytest.mark.parametrize(
    ("space", "distribution"),
    [
        (Box(-1, 3, ()), stats.uniform(-1, 4)),
        (Box(2, np.inf, ()), stats.expon(2)),
        (Box(-np.inf, np.inf, ()), stats.norm()),
    ],
    ids=["bounded", "half", "unbounded"],
)
def test_box_distributions(space, distribution):
    assert stats.kstest(jax.vmap(space.sample)(KEYS), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_integer_boxes_include_both_ends(dtype):
    assert np.unique(jax.vmap(Box(-1, 1, (), dtype).sample)(KEYS)).tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("space", "outsiders"),
    [
        (Discrete(3), [3, -1, np.int64(2**32), 1.0, True, np.array([1]), np.nan]),
        (Box(0, 1, (1,)), [0.5, np.array([1.1]), np.array([np.nan]), np.array([1])]),
    ],
    ids=str,
)
def test_outsiders(space, outsiders):
    assert not any(space.contains(x) for x in outsiders)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Discrete(0), "n must be at least 1"),
        (lambda: Discrete(2, (-1,)), "shape must be at least 1"),
        (lambda: Box(1, 0, (2,)), "low <= high"),
        (lambda: Box(0, 300, (), np.uint8), "uint8 cannot have the bound 300"),
        (lambda: Box(0.5, 2, (), np.int32), "int32 cannot have the bound 0.5"),
        (lambda: Box(np.nan, 0, ()), "low <= high"),
        (lambda: Box([0, 0], 1, (3,)), r"do not broadcast to \(3,\)"),
    ],
)
def test_impossible_spaces(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_equality_and_repr():
    assert Box(-np.inf, np.inf, (), np.int8) == Box(-128, 127, (), np.int8)
    assert len({Box(0, 1, (2,)), Box([0, 0], [1, 1]), Box(0, 2, 2), Discrete(2), Discrete(2)}) == 3
    assert repr(Box(0, [1, 2.5])) == "Box(0, [1, 2.5], (2,), float32)"
    assert repr(Discrete(5, 3)) == "Discrete(5, shape=(3,))"
