"""A pool's trajectories and evaluations, against the core and against Gymnasium itself."""

import functools
import os

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from host_simulators import Logged, Nested, Tally
from hypothesis import given
from hypothesis import strategies as st

import jvec
from jvec.interop.host import Pool, SimulatorError

from helpers import assert_same, constant, count_compiles, index, play


class PureTally(jvec.Env):
    max_steps: int | None = 4

    @property
    def action_space(self):
        return jvec.Discrete(3)

    def reset(self, key):
        return jnp.zeros(2, jnp.float32)

    def step(self, key, world, action):
        world += jnp.array([1, action], jnp.float32)
        return world, 0.5 + action, world[1] >= 5

    def observe(self, world):
        return world


class Moody(jvec.Policy):
    """Depends on its key, weight, memory and observation. Choice 3 is out of range."""

    choices: jax.Array

    def act(self, key, obs, memory):
        draw = jvec.random.randint(key, (), 0, 100)
        action = (draw + memory + obs[1].astype(jnp.int32)) % self.choices
        return action, memory + draw, {"memory": memory}


def coin(key, obs):
    return jvec.random.randint(key, (), 0, 2)


def join(*parts):
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def assert_equal(got, expected):
    assert_same(got, expected, tolerance=0)


@pytest.fixture(scope="module", params=[0, 2], ids=["in-process", "on workers"])
def tallies(request):
    with Pool(Tally, 5, request.param) as pool:
        yield pool


@pytest.fixture(scope="module")
def nested():
    """17 worlds in this process, and the same on 6 workers."""
    with Pool(Nested, 17, info=dict) as here, Pool(Nested, 17, 6, info=dict) as there:
        yield here, there


@given(seed=st.integers(0, 2**32 - 1), seam=st.integers(1, 11), choices=st.sampled_from([3, 4]))
def test_a_rollout_is_the_cores_however_it_is_divided(tallies, seed, seam, choices):
    policy = Moody(choices)
    obs = tallies.reset(seed, memory=7)
    got = join(tallies.rollout(policy, seam), tallies.rollout(policy, 12 - seam))
    assert_equal(got, play(PureTally(), 12, 5, policy, seed, memory=7))
    assert_equal(obs, got.obs[0])


def test_random_policy_is_the_cores(tallies):
    tallies.reset(3)
    trajectory = tallies.rollout(tallies.random_policy(), 12)
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trajectory))
    assert_equal(trajectory, play(PureTally(), 12, 5, key=3))
    assert trajectory.terminated.any()
    assert trajectory.truncated.any()


def test_record_sees_one_world_and_may_keep_keys(tallies):
    def record(step):
        return step.next_obs.sum(), jax.random.key(step.t)

    tallies.reset(0)
    whole = tallies.rollout(coin, 6)
    tallies.reset(0)
    sums, keys = tallies.rollout(coin, 6, record=record)
    assert_equal(sums, np.sum(np.asarray(whole.next_obs), -1))
    np.testing.assert_array_equal(jax.random.key_data(keys)[..., 1], whole.t)


def test_new_weights_and_lengths_do_not_recompile(tallies):
    tallies.reset(0, memory=7)
    tallies.rollout(Moody(3), 1)
    compiles = count_compiles()
    tallies.rollout(Moody(2), 9)
    assert not compiles


def test_a_function_plays_with_the_weights_that_it_reads_today(tallies):
    def policy(key, obs):
        return weights["choice"][0]

    def play_both_ways():
        tallies.reset(0)
        return tallies.rollout(policy, 1).reward[0, 0], tallies.evaluate(policy, [4, 2]).returns[0]

    weights = {"choice": jax.device_put(np.int32([0]))}
    assert play_both_ways() == (0.5, 2)
    weights["choice"], compiles = jax.device_put(np.int32([1])), count_compiles()
    assert play_both_ways() == (1.5, 6)
    assert not compiles


@pytest.mark.filterwarnings("ignore:(Pool|PureTally)")
@given(seeds=st.lists(st.integers(0, 99), min_size=13, max_size=13), choices=st.integers(3, 4))
def test_an_evaluation_is_the_cores(tallies, seeds, choices):
    got = tallies.evaluate(Moody(choices), seeds, memory=7)
    assert_equal(got, jvec.evaluate(PureTally(), Moody(choices), seeds, memory=7))


def test_a_step_cap_leaves_episodes_unfinished_and_says_so(tallies):
    with pytest.warns(UserWarning, match="Pool: .*cap"):
        result = tallies.evaluate(constant(0), [4, 2], step_cap=3)
    assert result.unfinished.all()
    assert (result.lengths.tolist(), result.returns.tolist()) == ([3, 3], [1.5, 1.5])


def test_worlds_are_shared_out_evenly_and_know_their_index(nested):
    here, there = nested
    assert (here.worlds_per_worker, there.worlds_per_worker) == ((), (3, 3, 3, 3, 3, 2))
    for pool in nested:
        pool.reset(0)
    local, remote = (index(pool.rollout(pool.random_policy(), 1).info, 0) for pool in nested)
    assert local["index"].tolist() == remote["index"].tolist() == list(range(17))
    assert set(local["pid"]) == {os.getpid()}
    pids = remote["pid"].tolist()
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3, 3, 3, 3, 3, 2]
    assert os.getpid() not in pids
    assert not remote["has_jax"].any()  # so they were not forked


def test_workers_change_no_result_in_nested_spaces(nested):
    results = []
    for pool in nested:
        policy, obs = pool.random_policy(), pool.reset(1)
        trajectory = pool.rollout(policy, 10).replace(info=None)
        results.append((obs, trajectory, pool.evaluate(policy, range(40))))
    assert_equal(*results)
    assert_equal(trajectory.next_obs["echo"], trajectory.action)
    assert set(np.unique(trajectory.action["turn"])) == {-1, 0, 1}
    assert [leaf.dtype for leaf in trajectory.obs["noise"]] == [np.uint8, np.float32]
    assert len(np.unique(obs["noise"][1], axis=0)) == 17  # each world has a seed of its own


def test_neighbouring_seeds_share_no_world(nested):
    starts = [nested[0].reset(seed)["noise"][1] for seed in range(3)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 3 * 17


def test_a_choice_outside_a_shifted_range_pays_nan(nested):
    pool = nested[0]
    pool.reset(0)
    trajectory = pool.rollout(lambda key, obs: obs["echo"] | {"turn": obs["echo"]["turn"] + 1}, 1)
    is_invalid = np.asarray(trajectory.action["turn"]) == 2
    assert 0 < is_invalid.sum() < 17
    np.testing.assert_array_equal(np.isnan(trajectory.reward), is_invalid)


def test_cartpole_is_gymnasiums_own():
    seeds = np.array([5, 6, 70])
    with Pool(lambda _: gymnasium.make("CartPole-v1", max_episode_steps=20), 3) as pool:
        pool.reset(jax.vmap(jax.random.key)(seeds))
        got = jax.device_get(pool.rollout(coin, 60))
        result = pool.evaluate(coin, seeds)
        by_keys = pool.evaluate(coin, jax.vmap(jax.random.key)(seeds))
    for world, seed in enumerate(seeds.tolist()):
        env = gymnasium.make("CartPole-v1", max_episode_steps=20)
        obs, _ = env.reset(seed=seed)
        for t, action in enumerate(got.action[:, world]):
            next_obs, reward, fell, timed_out, _ = env.step(action)
            expected = obs, next_obs, np.float32(reward), fell, timed_out and not fell
            fields = got.obs, got.next_obs, got.reward, got.terminated, got.truncated
            assert_equal(index(fields, (t, world)), expected)
            obs = env.reset()[0] if fell or timed_out else next_obs
    assert result.lengths.tolist() == by_keys.lengths.tolist() == list(got.done.argmax(0) + 1)


def test_a_free_worker_takes_the_next_seed_and_each_is_played_once(tmp_path):
    log = tmp_path / "log"
    with Pool(functools.partial(Logged, log=log, waits_for=9), 2, 2) as pool:
        result = pool.evaluate(coin, range(9))  # in lockstep, seed 0 would wait for ever
    assert sorted(log.read_text().splitlines()) == ["0 0", *(f"1 {seed}" for seed in range(1, 9))]
    assert result.lengths.tolist() == [4] * 9


def test_workers_know_the_parents_ids_and_load_only_those_they_use(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec
    for id, entry_point in {"HostTally-v0": Tally, "HostUnused-v0": jvec.make}.items():
        monkeypatch.setitem(gymnasium.registry, id, spec(id, entry_point, max_episode_steps=2))

    def factory(index):
        return gymnasium.make("HostTally-v0", index=index, disable_env_checker=True)

    with Pool(factory, 1, workers=3, info=dict) as pool:
        pool.reset(0)
        trajectory = pool.rollout(coin, 2)
    assert pool.worlds_per_worker == (1,)
    assert trajectory.truncated.tolist() == [[False], [True]]
    assert not trajectory.info["has_jax"].any()


@pytest.mark.usefixtures("x64")
def test_x64_keeps_wide_values():
    with Pool(Nested, 1) as pool:
        pool.reset(jax.random.key(9)[None])
        trajectory = pool.rollout(lambda key, obs: obs["echo"], 1)
    assert_equal(trajectory.obs["noise"][1][0, 0], Nested(0).reset(seed=9)[0]["noise"][1])
    assert trajectory.reward.dtype == trajectory.episode_return.dtype == np.float64


def test_a_mistake_in_a_call_costs_neither_the_pool_nor_a_step(tallies):
    tallies.reset(3)
    mistakes = [
        (TypeError, r"action should be int32\[\]", lambda: tallies.rollout(constant(0.5), 1)),
        (TypeError, "impure", lambda: jax.jit(lambda: tallies.rollout(coin, 1))()),
        (TypeError, "impure", lambda: jax.jit(tallies.reset)(0)),
        (TypeError, "record must be a function", lambda: tallies.rollout(coin, 1, record=3)),
        (ValueError, "length must be at least 1", lambda: tallies.rollout(coin, 0)),
        (ValueError, "each of 5 worlds", lambda: tallies.reset(jax.random.key(0)[None])),
        (ValueError, "negative", lambda: tallies.evaluate(coin, [4, -1])),
        (ValueError, "no seeds", lambda: tallies.evaluate(coin, [])),
    ]
    for error, message, mistake in mistakes:
        with pytest.raises(error, match=message):
            mistake()
    assert_equal(tallies.rollout(tallies.random_policy(), 12), play(PureTally(), 12, 5, key=3))


def test_a_pool_outlives_a_failed_evaluation_or_a_trajectory_too_large(tallies):
    with pytest.raises(ZeroDivisionError):
        tallies.evaluate(lambda key, obs: 1 // 0, [4, 2])
    with pytest.raises(RuntimeError, match="call reset"):
        tallies.rollout(coin, 1)
    tallies.reset(0)
    with pytest.raises(MemoryError, match="record="):
        tallies.rollout(coin, 10**13)
    assert tallies.evaluate(coin, [4, 2]).lengths.tolist() == [4, 4]


def altered(**attributes):
    return type("Altered", (Tally,), attributes)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"factory": "CartPole-v1"}, TypeError, "factory must be a function of the world's index"),
        ({"factory": lambda: None}, TypeError, "factory must be a function of the world's index"),
        ({"factory": lambda _: PureTally()}, SimulatorError, "must return a gymnasium.Env"),
        ({"factory": lambda _, env=Tally(0): env}, SimulatorError, "a new environment"),  # noqa: B008
        ({"factory": lambda i: [Tally, Nested][i](i)}, ValueError, "and world 1 has Dict"),
        ({"factory": altered(action_space=gymnasium.spaces.Text(3))}, TypeError, "Text"),
        ({"factory": lambda _, g=(x for x in ()): g, "workers": 1}, TypeError, "cannot be sent"),
        ({"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        ({"num_envs": 10**9}, ValueError, "num_envs must be at most 65,536"),
        ({"num_envs": 2**16, "workers": 2**16}, MemoryError, "65,536 workers needs"),
        ({"workers": -1}, ValueError, "workers must be at least 0"),
        ({"timeout": float("nan")}, ValueError, "timeout must be positive"),
        ({"start_timeout": "9"}, TypeError, "start_timeout must be a number"),
        ({"info": ["index"]}, TypeError, "info must be a function"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        Pool(**{"factory": Tally, "num_envs": 2} | options)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"reset": lambda self, seed: self.obs}, r"must return \(obs, info\)"),
        ({"step": lambda self, _: (self.obs, 0, False, {})}, "step must return"),
        ({"step": lambda self, _: (1.0, 0, False, False, {})}, r"obs has shape \(\)"),
        ({"step": lambda self, _: (None, 0, False, False, {})}, "obs must be numeric"),
        (
            {
                "observation_space": gymnasium.spaces.Box(0, 2**40, (), np.int64),
                "reset": lambda self, seed: (2**40, {}),
            },
            "does not fit int32",
        ),
        (
            {"observation_space": gymnasium.spaces.Dict(a=Tally.observation_space)},
            r"obs\['a'\] is missing",
        ),
    ],
)
def test_a_simulator_that_breaks_its_word_is_named(attributes, message):
    def play_one_step(pool):
        pool.reset(0)
        pool.rollout(coin, 1)

    with pytest.raises(SimulatorError, match=f"{message}.* world 0"):
        play_one_step(Pool(altered(**attributes), 5))


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (0.5, "does not fit int32"),
        (np.zeros(2), "had shape"),
        (None, "wrong structure"),
        ("lost", "must be numeric"),
    ],
)
def test_an_info_that_changes_its_form_is_refused(later, message):
    with Pool(Tally, 5, info=lambda info: {"x": later if info["index"] == 3 else 0}) as pool:
        pool.reset(0)
        with pytest.raises((TypeError, ValueError), match=f"world 3: info.*{message}"):
            pool.rollout(coin, 1)
