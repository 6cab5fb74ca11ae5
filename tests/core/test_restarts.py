"""However a rollout saves on resets, it plays what single steps with a masked select do."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jvec

from helpers import Squad, Walk, assert_same, constant, play

BOTH_WAYS = pytest.mark.parametrize("lazy_reset", [False, True], ids=["spares", "lazy"])
PICK_ZERO = constant(0)
PUSH = constant(np.full(3, 0.2, np.float32))
WALK = Walk(fence=0.9)  # episodes of every length from 1 to 5


class Lottery(jvec.Env):
    """Episodes last from `shortest` to `longest` steps. The world holds a key."""

    shortest: int = 1
    longest: int = 9

    @property
    def action_space(self):
        return jvec.Discrete(2)

    def reset(self, key):
        return {"left": jvec.random.randint(key, (), self.shortest, self.longest + 1), "key": key}

    def step(self, key, world, action):
        return world | {"left": world["left"] - 1}, 1.0, world["left"] == 1

    def observe(self, world):
        return world["left"], jax.random.key_data(world["key"])


RESETS = []


class Tallied(Lottery):
    """Notes how many worlds each run of `reset` is for."""

    def reset(self, key):
        def note(words):
            RESETS.append(words.size // 2)
            return words

        words = jax.random.key_data(key)
        words = jax.pure_callback(note, words, words, vmap_method="expand_dims")
        return super().reset(jax.random.wrap_key_data(words))


@functools.partial(jax.jit, static_argnums=3)
def by_single_steps(env, state, action, length):
    action = jax.tree.map(lambda x: jnp.broadcast_to(x, state.batch_shape + x.shape), action)
    return jax.lax.scan(lambda state, _: jvec.step(env, state, action), state, length=length)


def without_keys(result):
    state, traj = result
    return state.replace(world=state.world["left"]), traj


@pytest.mark.parametrize(("lazy_reset", "batch_shape"), [(False, 70), (True, 70), (True, ())])
def test_rollouts_equal_single_steps(lazy_reset, batch_shape):
    # Every step; all together and seldom; at odd times; and never.
    for env in (Lottery(1, 1), Lottery(7, 7), Lottery(1, 9), Lottery(50, 60)):
        state = jvec.reset(env, 0, batch_shape)
        got = jvec.rollout(env, PICK_ZERO, state, 30, lazy_reset=lazy_reset)
        assert_same(without_keys(got), without_keys(by_single_steps(env, state, 0, 30)))


@BOTH_WAYS
def test_worlds_that_had_ended_or_whose_clock_is_full(lazy_reset):
    env = Lottery()
    state = jvec.reset(env, 0, (5, 8))
    state, _ = jvec.step(env, state, jnp.zeros((5, 8), int), auto_reset=False)
    assert state.done.any()
    state = state.replace(t=state.t.at[::2].set(2**31 - 3))  # their streams move on every step
    got = jvec.rollout(env, PICK_ZERO, state, 12, lazy_reset=lazy_reset)
    assert_same(without_keys(got), without_keys(by_single_steps(env, state, 0, 12)))


def count_resets(env, worlds, length, **options):
    state = jax.block_until_ready(jvec.reset(env, 0, worlds))
    RESETS.clear()
    _, traj = jax.block_until_ready(jvec.rollout(env, PICK_ZERO, state, length, **options))
    return list(RESETS), np.asarray(traj.done).sum(1)


def test_spares_are_drawn_at_most_once_in_the_shortest_episode():
    runs, _ = count_resets(Tallied(10, 15), 64, 100)
    assert set(runs) == {64}
    assert 100 // 15 <= len(runs) <= 100 // 10
    assert count_resets(Tallied(101, 102), 64, 100)[0] == []


def test_lazy_resets_are_for_the_finished_worlds_rounded_up_to_a_32nd_of_the_batch():
    runs, finished = count_resets(Tallied(1, 40), 128, 50, lazy_reset=True)
    assert runs == [4] * np.ceil(finished / 4).astype(int).sum()
    assert finished.max() > 4


class Generated(Tallied):
    """Each reset draws a map."""

    def reset(self, key):
        return super().reset(key) | {"map": jvec.random.uniform(jvec.random.fold_in(key, 1), 999)}


def test_costly_resets_are_lazy_by_default_with_the_same_results():
    env = Generated(1, 40)
    runs, finished = count_resets(env, 128, 50)
    assert runs == [4] * np.ceil(finished / 4).astype(int).sum()
    state = jax.block_until_ready(jvec.reset(env, 0, 128))
    RESETS.clear()
    stepped = jax.block_until_ready(by_single_steps(env, state, 0, 50))
    assert runs == RESETS
    eager = jvec.rollout(env, PICK_ZERO, state, 50, lazy_reset=False)
    assert_same(stepped[0].world["map"], eager[0].world["map"], 0)
    assert_same(without_keys(stepped), without_keys(eager))


def test_lazy_resets_with_groups_memory_devices_and_chunks():
    options = {"lazy_reset": True, "devices": jax.devices()[:2], "chunk_size": 3}
    assert_same(play(Squad(), 9, 9, memory=0.0, **options), play(Squad(), 9, 9, memory=0.0))


def test_collect_passes_lazy_reset_on():
    env = Tallied(2, 2)
    state = jax.block_until_ready(jvec.reset(env, 0, 64))
    RESETS.clear()
    batches = jvec.collect(
        env, PICK_ZERO, state, frames_per_batch=128, total_frames=128, lazy_reset=True
    )
    jax.block_until_ready(list(batches))
    assert RESETS == [2] * 32


@BOTH_WAYS
def test_under_vmap_and_in_a_users_shard_map(lazy_reset):
    def run(state):
        return jvec.rollout(WALK, PUSH, state, 8, lazy_reset=lazy_reset)

    state = jvec.reset(WALK, 0, (2, 6))
    expected = by_single_steps(WALK, state, PUSH(None, None), 8)
    assert_same(jax.vmap(run, out_axes=(0, 1))(state), expected)
    mesh = jax.make_mesh((2,), ("a",), (AxisType.Auto,), devices=jax.devices()[:2])
    shared = jax.shard_map(run, mesh=mesh, in_specs=P("a"), out_specs=(P("a"), P(None, "a")))
    assert_same(jax.jit(shared)(state), expected)


class Placed(Walk):
    offset: float = 0.1

    def reset(self, key):
        world = super().reset(key)
        return world | {"position": self.offset * world["position"]}


@BOTH_WAYS
def test_gradients_flow_through_restarts(lazy_reset):
    state = jvec.reset(Placed(fence=0.9), 0, 6)

    def score(run, offset):
        return (run(Placed(fence=0.9, offset=offset))[1].reward ** 2).sum()

    def gradient(run):
        return jax.jit(jax.grad(functools.partial(score, run)))(0.8)

    expected = gradient(lambda env: by_single_steps(env, state, PUSH(None, None), 12))
    assert abs(expected) > 1
    assert_same(
        gradient(lambda env: jvec.rollout(env, PUSH, state, 12, lazy_reset=lazy_reset)), expected
    )


def test_shards_in_a_users_jit_do_not_ask_one_another_about_spares():
    mesh = jax.make_mesh((2,), ("a",), (AxisType.Auto,), devices=jax.devices()[:2])
    state = jax.device_put(jvec.reset(WALK, 0, 6), NamedSharding(mesh, P("a")))
    compiled = jax.jit(lambda state: jvec.rollout(WALK, PUSH, state, 8)).lower(state).compile()
    assert not re.search("all-gather|all-reduce| conditional\\(", compiled.as_text())
    assert_same(compiled(state), by_single_steps(WALK, state, PUSH(None, None), 8))


def test_lazy_reset_must_be_a_flag():
    with pytest.raises(TypeError, match="lazy_reset must be True or False, got 'yes'"):
        play(WALK, 1, lazy_reset="yes")
