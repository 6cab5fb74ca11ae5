import jax
import numpy as np
import pgx
import pytest
from replay import for_each, played

import jvec
from jvec.interop import from_pgx

from helpers import assert_same, constant, play


def replay(id, game, action):
    def step(key, state, action):
        return pgx.make(id).step(state, action, jax.random.wrap_key_data(key))

    return for_each(step, game.key, game.before, action)


@pytest.mark.parametrize("id", ["tic_tac_toe", "leduc_holdem"])
def test_a_game_has_turns_and_masks_and_equals_pgx(id):
    env = jvec.make(f"pgx/{id}")
    assert env.fully_observed == (id == "tic_tac_toe")
    game = played(env, 20, 8)
    step, mover = game.step, (np.arange(160), game.before.current_player)
    assert_same(step.acting, np.eye(2, dtype=bool)[mover[1]])
    assert_same(
        (step.obs[mover], game.mask[mover]),
        (game.before.observation, game.before.legal_action_mask),
    )
    assert not step.obs[~step.acting].any()

    after = replay(id, game, step.action[mover])
    assert_same((step.reward, step.done), (after.rewards, after.terminated))
    assert_same(
        step.next_obs[mover[0], after.current_player][~step.done], after.observation[~step.done]
    )
    assert (step.reward.any(), step.truncated.any()) == (True, False)


def test_one_player_has_no_turns():
    game = played(jvec.make("pgx/2048", max_steps=5), 8, 8)
    step, after = game.step, replay("2048", game, game.step.action)
    assert step.acting is None
    assert_same((step.next_obs, step.reward), (after.observation, after.rewards[:, 0]))
    assert_same((game.mask, step.terminated), (game.before.legal_action_mask, after.terminated))
    assert_same(step.truncated, (step.t == 4) & ~step.terminated)


def test_an_illegal_move_is_no_score():
    step = play(from_pgx("tic_tac_toe"), 2, 1, policy=constant(np.zeros(2, np.int32)))
    assert np.isnan(step.reward[:, 0, 0]).tolist() == [False, True]
