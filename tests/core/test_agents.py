"""Alike agents, unlike groups and deaths."""

import jax.numpy as jnp
import numpy as np

import jvec

from helpers import Squad, assert_same, constant, play


def orders(scouts, aim=0.5):
    return {"boss": {"aim": jnp.full(2, aim), "push": 1.0}, "scouts": jnp.array(scouts)}


def test_axes_are_time_batch_agent():
    traj = play(Squad(), 5, (2, 4))
    for field in (traj.reward, traj.terminated, traj.alive, traj.episode_return):
        assert {name: x.shape for name, x in field.items()} == {
            "boss": (5, 2, 4),
            "scouts": (5, 2, 4, 3),
        }
    assert traj.done.shape == traj.truncated.shape == traj.t.shape == (5, 2, 4)
    assert traj.num_frames == 40


def test_death_lasts_until_everyone_has_terminated():
    traj = play(Squad(), 5)
    assert traj.alive["scouts"].tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0], [1, 1, 1]]
    assert traj.terminated["scouts"].tolist() == [
        [1, 0, 0],
        [1, 1, 0],
        [1, 1, 1],
        [1, 1, 1],
        [1, 0, 0],
    ]
    assert traj.done.tolist() == traj.terminated["boss"].tolist() == [0, 0, 0, 1, 0]
    assert not traj.truncated.any()


def test_time_truncates_the_survivors():
    traj = play(Squad(max_steps=2), 2)
    assert traj.truncated.tolist() == [False, True]
    assert traj.terminated["scouts"][1].tolist() == [True, True, False]


def test_dead_agents_actions_are_ignored_and_their_rewards_kept():
    traj = play(Squad(), 4, policy=constant(orders([2, 2, 2])))
    assert traj.next_obs["scouts"][-1].tolist() == [2, 4, 6]
    assert traj.episode_return["scouts"][-1].tolist() == [4, 4, 4]


def test_only_a_live_agents_bad_action_spoils_the_reward():
    env = Squad()
    state, _ = jvec.step(env, jvec.reset(env, 0), orders([0, 0, 0]))
    _, step = jvec.step(env, state, orders([99, 1, 1]), checked=True)
    assert step.reward["scouts"].tolist() == [1, 1, 1]
    for bad in (orders([0, 99, 1]), orders([0, 1, 1], aim=np.nan)):
        _, step = jvec.step(env, state, bad)
        assert np.isnan(step.reward["scouts"]).all()
        assert np.isnan(step.reward["boss"])


def test_masks_and_global_state_are_batched():
    state = jvec.reset(Squad(), 0, (2, 4))
    assert jvec.action_mask(Squad(), state)["scouts"].shape == (2, 4, 3, 3)
    assert jvec.global_state(Squad(), state).shape == (2, 4, 6)


def test_the_legal_random_policy_draws_evenly_among_what_the_masks_allow():
    traj = play(Squad(), 1, 3000, jvec.random_policy(Squad(), legal=True))
    shares = (traj.action["scouts"][0, ..., None] == np.arange(3)).mean(0)
    np.testing.assert_allclose(shares, (1 - np.eye(3)) / 2, atol=0.03)
    assert not shares.diagonal().any()
    assert_same(traj.action["boss"], play(Squad(), 1, 3000).action["boss"], 0)
