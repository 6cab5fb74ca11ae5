from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import jvec
from jvec.interop._codec import Codec
from jvec.interop._gymnasium_spaces import from_gymnasium_space, to_gymnasium_space

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
leaves = st.one_of(
    st.builds(jvec.Discrete, st.integers(1, 5), shapes),
    st.builds(jvec.Box, st.sampled_from([-np.inf, -1]), st.sampled_from([2, np.inf]), shapes),
    st.builds(jvec.Box, st.just(0), st.just(9), shapes, st.sampled_from([np.uint8, np.int32])),
    st.builds(jvec.Box, st.just(False), st.just(True), shapes, st.just(bool)),
)
trees = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from("zab"), parts, min_size=1)
    ),
    max_leaves=5,
)


@settings(max_examples=50)
@given(trees)
def test_spaces_and_their_members_survive_a_round_trip(space):
    assert from_gymnasium_space(to_gymnasium_space(space)) == space
    codec = Codec(space)
    codec.space.seed(0)
    member = codec.space.sample()
    returned = codec.export(codec.accept(member, "member"))
    assert returned in codec.space
    np.testing.assert_equal(returned, member)


def test_each_kind_has_its_counterpart():
    class Pair(NamedTuple):
        choices: jvec.Discrete
        levels: jvec.Box

    space = {"z": jvec.Discrete(3), "a": Pair(jvec.Discrete(4, 2), jvec.Box([0, 1], 2))}
    pair = spaces.MultiDiscrete([4, 4]), spaces.Box(np.float32([0, 1]), np.float32([2, 2]))
    expected = spaces.Dict({"a": spaces.Tuple(pair), "z": spaces.Discrete(3)})
    assert to_gymnasium_space(space) == expected


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (spaces.Discrete(3, start=-1), jvec.Box(-1, 1, (), np.int32)),
        (spaces.MultiDiscrete([2, 5]), jvec.Box(0, [1, 4], dtype=np.int32)),
        (spaces.MultiBinary([2, 3]), jvec.Discrete(2, (2, 3))),
        (spaces.Box(-1e300, 1, (2,), np.float64), jvec.Box(-np.inf, 1, 2)),
        (spaces.Box(0, 2**40, (2,), np.int64), jvec.Box(0, 2**31 - 1, 2, np.int32)),
    ],
    ids=str,
)
def test_spaces_without_a_twin_keep_their_values(theirs, ours):
    assert from_gymnasium_space(theirs) == ours


def test_other_things_are_refused():
    with pytest.raises(TypeError, match="no counterpart of Text"):
        from_gymnasium_space(spaces.Dict({"mission": spaces.Text(5)}))
    with pytest.raises(TypeError, match="pytree of them, got 3"):
        to_gymnasium_space({"n": 3})
