import jumanji
import numpy as np
import pytest
from jumanji import wrappers
from jumanji.environments.logic.minesweeper.generator import UniformSamplingGenerator
from jumanji.environments.logic.rubiks_cube.generator import ScramblingGenerator
from jumanji.environments.routing.connector.generator import UniformRandomGenerator
from replay import count_distinct, for_each, played

import jvec
from jvec.interop import from_jumanji

from helpers import assert_same


def test_snake_equals_jumanji_and_only_crashes_terminate():
    """Jumanji calls the end of Snake's time a termination."""
    native = jumanji.make("Snake-v1", num_rows=5, num_cols=5, time_limit=3)
    game = played(from_jumanji(wrappers.VmapAutoResetWrapper(native)), 12, 16)
    step = game.step

    _, result = for_each(native.step, game.before, step.action)
    assert_same((step.next_obs, step.reward), (result.observation, result.reward))
    assert_same(step.done, result.last())
    assert_same(game.mask, game.before.action_mask)
    crashed = ~game.mask[np.arange(len(step.t)), step.action]
    assert_same((step.terminated, step.truncated), (crashed, (step.t == 2) & ~crashed))
    assert step.truncated.any()
    assert crashed[step.t == 2].any()
    assert count_distinct(step.obs.grid[step.t == 0]) > 50


def test_connector_has_agents_that_finish_one_by_one():
    """The board has as many rows as there are agents, and is still not theirs row by row."""
    native = jumanji.make("Connector-v3", generator=UniformRandomGenerator(4, 4), time_limit=5)
    game = played(from_jumanji(native), 10, 8)
    step = game.step

    _, result = for_each(native.step, game.before, step.action)
    assert_same((step.reward, step.terminated), (result.reward, result.discount == 0))
    assert_same(step.done, result.last())
    assert_same(step.next_obs.action_mask, result.observation.action_mask)
    for agent in range(4):
        assert_same(step.next_obs.grid[:, agent], result.observation.grid)
        assert_same(step.next_obs.step_count[:, agent], result.observation.step_count)
    assert_same(step.info, result.extras)
    assert game.mask.shape == (80, 4, 5)
    assert (step.alive.any(1) & ~step.alive.all(1)).any()
    assert step.truncated.any()


def test_choices_with_a_joint_mask_become_one():
    native = jumanji.make("Minesweeper-v0", generator=UniformSamplingGenerator(2, 3, 1))
    env = from_jumanji(native)
    assert (env.action_space, env.max_steps) == (jvec.Discrete(6), None)
    game = played(env, 8, 4)
    step = game.step

    _, result = for_each(native.step, game.before, np.stack(divmod(step.action, 3), 1))
    assert_same((step.next_obs, step.reward), (result.observation, result.reward))
    assert_same(step.terminated, result.last())
    assert_same(game.mask, step.obs.action_mask.reshape(-1, 6))


def test_unequal_choices_become_a_tuple():
    native = jumanji.make("RubiksCube-v0", generator=ScramblingGenerator(2, 0))
    env = from_jumanji(native)
    assert env.action_space == (jvec.Discrete(6), jvec.Discrete(1), jvec.Discrete(3))
    game = played(env, 2, 4)
    _, result = for_each(native.step, game.before, np.stack(game.step.action, 1))
    assert_same(game.step.next_obs, result.observation)


def test_a_longer_limit_than_the_native_one_is_refused():
    env = from_jumanji("Snake-v1", time_limit=9)
    assert (env.max_steps, env.replace(max_steps=4).max_steps) == (9, 4)
    for longer in (10, None):
        with pytest.raises(ValueError, match="stops by itself after 9 steps"):
            env.replace(max_steps=longer)


def test_bad_input():
    with pytest.raises(ValueError, match="Did you mean 'Snake-v1'"):
        from_jumanji("Snake")
    with pytest.raises(TypeError, match="Jumanji environment or its id"):
        from_jumanji(None)
