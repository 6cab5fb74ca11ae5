import pytest
import xminigrid
from replay import count_distinct, for_each, played
from xminigrid.wrappers import GymAutoResetWrapper

import jvec
from jvec.interop import from_xminigrid

from helpers import assert_same


def test_it_equals_xminigrid_and_its_clock_truncates():
    native, params = xminigrid.make("MiniGrid-EmptyRandom-5x5", max_steps=12)
    env = from_xminigrid(GymAutoResetWrapper(native), params)
    assert env == jvec.make("xminigrid/MiniGrid-EmptyRandom-5x5", max_steps=12)
    game = played(env, 30, 16)
    step = game.step

    after = for_each(
        lambda seen, action: native.step(params, seen, action), game.before, step.action
    )
    assert_same((step.next_obs, step.reward), (after.observation, after.reward))
    assert_same((step.terminated, step.done), (after.reward > 0, after.step_type == 2))
    assert_same(step.truncated, (step.t == 11) & ~step.terminated)
    assert (step.terminated.any(), step.truncated.any()) == (True, True)
    assert count_distinct(step.obs[step.t == 0]) > 10
    assert env.render(jvec.reset(env, 0).world).shape == (160, 160, 3)
    with pytest.raises(ValueError, match="stops by itself after 12 steps"):
        env.replace(max_steps=13)
