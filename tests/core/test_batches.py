"""A world's trajectory depends on its own key alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jvec

from helpers import Counter, Squad, Walk, assert_same, constant, index, play


@given(st.lists(st.integers(1, 3), max_size=3).map(tuple), st.integers(0, 2**31 - 1))
def test_each_world_equals_its_unbatched_run(batch_shape, seed):
    traj = play(Walk(), 12, batch_shape, key=seed)
    assert traj.done.shape == (12, *batch_shape)
    assert traj.num_frames == 12 * np.prod(batch_shape)
    keys = jax.random.split(jax.random.key(seed), batch_shape)
    for world in np.ndindex(batch_shape):
        assert_same(index(traj, (slice(None), *world)), play(Walk(), 12, key=keys[world]))


def test_the_mask_is_on_the_batch_axes_when_every_size_is_three():
    keys, limits = jax.random.split(jax.random.key(0), (3, 3)), jnp.arange(1, 10).reshape(3, 3)

    def run(limit, key):
        return play(Walk(max_steps=limit), 12, key=key)

    together = jax.vmap(jax.vmap(run))(limits, keys)
    for world in np.ndindex(3, 3):
        assert_same(index(together, world), run(limits[world], keys[world]))


def test_a_limit_drawn_for_each_world_of_a_three_by_three_batch():
    env = jvec.Randomize(Walk(), lambda key: {"max_steps": jvec.random.randint(key, (), 1, 6)})
    keys = jax.random.split(jax.random.key(0), (3, 3))
    together = play(env, 12, key=keys)
    assert len(np.unique(together.done.argmax(0))) > 2
    for world in np.ndindex(3, 3):
        assert_same(index(together, (slice(None), *world)), play(env, 12, key=keys[world]))


@pytest.mark.parametrize("first", [1, 4, 5])
def test_no_seam_between_rollouts(first):
    env, policy = Walk(), jvec.random_policy(Walk())
    start = jvec.reset(env, 0, 4)
    middle, head = jvec.rollout(env, policy, start, first)
    end, tail = jvec.rollout(env, policy, middle, 8 - first)
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), head, tail)
    assert_same((end, joined), jvec.rollout(env, policy, start, 8))


@pytest.mark.parametrize("env", [Walk(), Squad()], ids=["one agent", "groups"])
def test_steps_equal_a_rollout(env):
    state = jvec.reset(env, 0, (2, 3))
    end, traj = jvec.rollout(env, jvec.random_policy(env), state, 7)
    for t in range(7):
        assert_same(jvec.observe(env, state), index(traj.obs, t))
        state, step = jvec.step(env, state, index(traj.action, t))
        assert_same(step, index(traj, t))
    assert_same(state, end)


def test_every_form_of_key_names_the_same_worlds():
    expected = jvec.reset(Walk(), jax.random.key(7), 3)
    for key in (7, np.int64(7), jnp.int32(7), jax.random.PRNGKey(7)):
        assert_same(jvec.reset(Walk(), key, (3,)), expected)
    assert_same(jvec.reset(Walk(), jax.random.split(jax.random.PRNGKey(7), 3)), expected)
    assert_same(jax.jit(lambda seed: jvec.reset(Walk(), seed, 3))(7), expected)


def test_keys_of_another_generator():
    keys = jax.random.split(jax.random.key(0, impl="rbg"), 3)
    together = play(Walk(), 3, key=keys)
    assert len(np.unique(together.reward[0])) == 3
    assert_same(index(together, np.s_[:, 2]), play(Walk(), 3, key=keys[2]))


def test_two_policies_meet_the_same_starts_and_noise_in_every_episode():
    env = Walk(fence=1.5)
    slow, fast = (play(env, 30, policy=constant(jnp.full(3, push))) for push in (0.0, 1.0))
    assert fast.episode[-1] > slow.episode[-1]
    for episode in range(5):
        a, b = (index(traj, np.asarray(traj.episode) == episode) for traj in (slow, fast))
        assert_same(index(a.obs, 0), index(b.obs, 0))
        assert_same(a.next_obs["noise"][: len(b.t)], b.next_obs["noise"])


def test_record_sees_one_world():
    def record(step):
        assert step.done.shape == ()
        return {"gain": step.next_obs["position"] - step.obs["position"]}

    full = play(Walk(), 6, (2, 3))
    expected = {"gain": full.next_obs["position"] - full.obs["position"]}
    assert_same(play(Walk(), 6, (2, 3), record=record), expected)


def test_inside_jit_vmap_and_scan():
    env = Counter(3)

    @jax.jit
    @jax.vmap
    def run(key):
        def chunk(state, _):
            state, traj = jvec.rollout(env, jvec.random_policy(env), state, 2)
            return state, traj.obs

        return jax.lax.scan(chunk, jvec.reset(env, key, 5), length=3)[1]

    obs = run(jax.random.split(jax.random.key(0), 4))
    assert obs.shape == (4, 3, 2, 5)
    assert obs[1, ..., 2].ravel().tolist() == [0, 1, 2, 0, 1, 2]


def test_a_state_that_was_fetched_to_the_host():
    env, state = Walk(), jvec.reset(Walk(), 0, 3)
    expected = jvec.rollout(env, jvec.random_policy(env), state, 4)
    assert_same(jvec.rollout(env, jvec.random_policy(env), jax.device_get(state), 4), expected)
