import json

import jax
import numpy as np
import pytest
from brax import envs
from brax.envs.wrappers import training
from replay import count_distinct, for_each, play_once, played, run_once

import jvec
from jvec.interop import from_brax
from jvec.learn._runs import config

from helpers import assert_same, constant


def test_pendulum_equals_brax_and_falls_on_the_limit_step_terminate():
    """Brax's auto-reset would go back to the first start, and hide the last observation."""
    options = {"backend": "spring", "episode_length": 12}
    game = played(from_brax(envs.create("inverted_pendulum", batch_size=4, **options)), 36, 32)
    step = game.step

    native = envs.create("inverted_pendulum", auto_reset=False, **options)
    after = for_each(native.step, game.before, step.action)
    assert_same((step.next_obs, step.reward), (after.obs, after.reward), tolerance=1e-4)
    assert_same((step.done, step.truncated), (after.done == 1, after.info["truncation"] == 1))
    assert_same(step.terminated, np.abs(step.next_obs[:, 1]) > 0.2)
    assert set(step.t[step.truncated]) == {11}
    assert step.terminated[step.t == 11].any()
    starts = step.obs[step.t == 0]
    assert count_distinct(starts) == len(starts) > 64


def test_action_repeat_and_other_wrappers_are_kept():
    class Doubled(envs.Wrapper):
        def step(self, state, action):
            state = self.env.step(state, action)
            return state.replace(reward=2 * state.reward)

    native = Doubled(envs.create("fast", episode_length=5, action_repeat=2))
    step = play_once(from_brax(native), 3, policy=constant(np.ones(1, np.float32)))

    def advance(state, _):
        state = native.step(state, np.ones(1, np.float32))
        return state, (state.reward, state.done == 1)

    expected = run_once(
        lambda key: jax.lax.scan(advance, native.reset(key), length=3)[1], jax.random.PRNGKey(0)
    )
    assert_same((step.reward, step.truncated), expected)
    assert step.truncated[2]
    assert step.reward[2] > 0


def test_time_limits():
    assert from_brax("fast").max_steps == from_brax(envs.get_environment("fast")).max_steps == 1000
    assert from_brax("fast", episode_length=None).max_steps is None
    longer = from_brax("fast", episode_length=2).replace(max_steps=4)
    assert play_once(longer, 4).done.tolist() == [False, False, False, True]


def test_dict_observations():
    env = from_brax("fast", obs_mode="dict_state")
    assert env.observation_space == {"state": jvec.Box(-np.inf, np.inf, 2)}
    assert env.action_space == jvec.Box(-1, 1, 1)


def test_the_original_is_left_as_it_was():
    native = envs.create("fast", episode_length=7)
    from_brax(native)
    assert native.env.episode_length == 7


def test_bad_input():
    with pytest.raises(ValueError, match="Did you mean 'hopper'"):
        from_brax("hoper")
    with pytest.raises(TypeError, match="batch_shape"):
        from_brax("fast", batch_size=8)
    with pytest.raises(TypeError, match="Brax environment or its id"):
        from_brax(jvec.make("CartPole-v1"))
    native = envs.get_environment("inverted_pendulum")
    with pytest.raises(TypeError, match="whole batch of systems"):
        from_brax(training.wrap(native, randomization_fn=lambda system: (system, None)))


def test_a_run_notices_another_task_or_reward():
    def differences(*envs):
        stored, given = (json.loads(json.dumps(config.describe(env))) for env in envs)
        return [name for name, _, _ in config.differences(stored, given)]

    hopper = from_brax("hopper")
    assert differences(hopper, from_brax("hopper")) == []
    assert "snapshot.env.class" in differences(hopper, from_brax("walker2d"))
    costly = from_brax("hopper", ctrl_cost_weight=1.0)
    assert differences(hopper, costly) == ["snapshot.env._ctrl_cost_weight"]
