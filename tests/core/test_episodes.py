"""Time limits, auto-reset, end flags and memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec

from helpers import Counter, CountingPolicy, Walk, assert_same, constant, index, play


def test_next_obs_is_the_true_successor():
    traj = play(Counter(3), 4)
    assert traj.obs.tolist() == [0, 1, 2, 0]
    assert traj.next_obs.tolist() == [1, 2, 3, 1]


def test_reset_eats_no_step():
    traj = play(Counter(3), 9)
    assert (np.flatnonzero(traj.done) + 1).tolist() == [3, 6, 9]
    assert traj.episode_return[traj.done].tolist() == [3, 3, 3]
    assert (traj.t[traj.done] + 1).tolist() == [3, 3, 3]
    assert traj.episode.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert traj.alive.all()


def test_no_time_limit():
    assert not play(Counter(None), 50).done.any()


def test_every_episode_has_a_fresh_start():
    starts = play(Walk(max_steps=1), 100).obs["position"][:, 0]
    assert len(np.unique(starts)) == 100


def test_pendulum_is_truncated_on_step_200():
    traj = play(jvec.make("Pendulum-v1"), 201)
    assert np.flatnonzero(traj.truncated).tolist() == np.flatnonzero(traj.done).tolist() == [199]
    assert not traj.terminated.any()


def test_falling_is_terminated_only_even_on_the_limit_step():
    env, push = jvec.make("CartPole-v1"), constant(1)
    fall = int(play(env, 30, policy=push).done.argmax())
    for limit, flags in [(500, (True, False)), (fall + 1, (True, False)), (fall, (False, True))]:
        traj = play(env.replace(max_steps=limit), 30, policy=push)
        end = int(traj.done.argmax())
        assert (end, traj.terminated[end], traj.truncated[end]) == (min(fall, limit - 1), *flags)


def test_the_truncated_hook():
    class Impatient(Counter):
        def truncated(self, world):
            return world == 2

    traj = play(Impatient(10), 4)
    assert traj.truncated.tolist() == traj.done.tolist() == [False, True, False, True]


def test_info_describes_the_world_before_the_reset():
    traj = play(Walk(max_steps=2), 4)
    assert_same(traj.info["height"], traj.next_obs["position"][:, 2])


def test_memory_returns_to_its_initial_value():
    traj = play(Counter(3), 5, (2,), CountingPolicy(), memory=10)
    assert traj.extras.T.tolist() == [[10, 11, 12, 10, 11]] * 2


def test_step_resets_memory_too():
    env = Counter(2)
    state = jvec.reset(env, 0, memory=7).replace(memory=jnp.int32(9))
    state, _ = jvec.step(env, state, 0)
    assert state.memory == 9
    assert jvec.step(env, state, 0)[0].memory == 7


def test_without_auto_reset_a_finished_world_waits():
    env = Counter(2)
    state, steps = jvec.reset(env, 0), []
    for _ in range(4):
        state, step = jvec.step(env, state, 0, auto_reset=False)
        steps.append(step)
    traj = jax.tree.map(lambda *x: np.stack(x), *steps)
    assert traj.next_obs.tolist() == traj.episode_return.tolist() == [1, 2, 2, 2]
    assert traj.reward.tolist() == [1, 1, 0, 0]
    assert traj.alive.tolist() == [True, True, False, False]
    assert traj.done.tolist() == traj.truncated.tolist() == [False, True, True, True]
    assert not traj.terminated.any()
    assert state.done
    assert (state.t, state.episode) == (2, 0)


def test_a_waiting_world_earns_nothing_when_auto_reset_returns():
    env = Counter(1)
    state, _ = jvec.step(env, jvec.reset(env, 0), 0, auto_reset=False)
    _, traj = jvec.rollout(env, constant(0), state, 2)
    assert traj.reward.tolist() == [0, 1]
    assert traj.alive.tolist() == [False, True]
    assert traj.episode.tolist() == [0, 1]


def test_manual_reset_equals_auto_reset():
    env, action = Walk(fence=1.2), jnp.full((2, 3, 3), 0.3)
    auto = manual = jvec.reset(env, 0, (2, 3))
    for _ in range(8):
        auto, expected = jvec.step(env, auto, action)
        manual, step = jvec.step(env, manual, action, auto_reset=False)
        manual = jvec.reset_where(env, manual, step.done)
        assert_same((manual, step), (auto, expected))
    assert len(np.unique(auto.episode)) > 1


def test_reset_where_touches_only_the_chosen_worlds():
    env = Walk()
    before, _ = jvec.step(env, jvec.reset(env, 0, 3), jnp.zeros((3, 3)))
    after = jvec.reset_where(env, before, [False, True, False])
    assert_same(index(after, [0, 2]), index(before, [0, 2]))
    assert (after.t[1], after.episode[1], after.episode_return[1]) == (0, 1, 0)
    assert (after.world["position"][1] != before.world["position"][1]).all()


def test_start_from_given_worlds():
    env = Counter(5)
    state = jvec.reset(env, 0, 2).replace(world=np.array([10, 20]))
    assert jvec.observe(env, state).tolist() == [10, 20]
    assert jvec.step(env, state, [0, 1])[1].next_obs.tolist() == [11, 21]


@pytest.mark.parametrize("counter", ["t", "episode"])
def test_keys_do_not_repeat_when_a_counter_runs_out(counter):
    env = Walk(max_steps=None if counter == "t" else 1, fence=np.inf)
    start = jvec.reset(env, 0)
    late = start.replace(**{counter: jnp.int32(2**31 - 3)})
    _, traj = jvec.rollout(env, jvec.random_policy(env), late, 10)
    assert len(np.unique(traj.next_obs["noise"][:, 0])) == 10
    assert (traj.t >= 0).all()
