"""Adapted environments are drawn by their own libraries."""

import jax
import numpy as np
import pytest

import jvec
from jvec import interop


@pytest.mark.parametrize(
    ("adapt", "id"),
    [
        ("from_gymnax", "Catch-bsuite"),
        ("from_jumanji", "Game2048-v1"),
        ("from_jaxmarl", "MPE_simple_v3"),
    ],
)
def test_two_worlds_have_two_pictures(adapt, id):
    env = getattr(interop, adapt)(id)
    state = jvec.reset(env, 0, 4)
    pictures = [jvec.render(env, jax.tree.map(lambda x, i=i: x[i], state)) for i in (0, 1, 2, 0)]
    assert (pictures[0].dtype, pictures[0].shape[2]) == (np.uint8, 3)
    assert any((pictures[0] != other).any() for other in pictures[1:3])
    np.testing.assert_array_equal(pictures[0], pictures[3])


def test_one_without_a_picture_says_so():
    env = interop.from_gymnax("DeepSea-bsuite")
    with pytest.raises(NotImplementedError, match="gymnax has no picture of DeepSea"):
        jvec.render(env, jvec.reset(env, 0))
