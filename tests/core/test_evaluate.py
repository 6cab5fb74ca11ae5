import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jvec

from helpers import Counter, Squad, Walk, assert_same, constant, count_compiles, index, play

ZERO = constant(0)


class ShortOrLong(Counter):
    """Lasts 1 step or 9, at even odds."""

    max_steps: int | None = None

    def reset(self, key):
        return jnp.where(jvec.random.bernoulli(key), 1, 9)

    def step(self, key, world, action):
        return world - 1, 1.0, world == 1


class Drift(jvec.Policy):
    """Pushes harder with every step that it remembers."""

    gain: float

    def act(self, key, obs, memory):
        return self.gain * memory * jvec.random.uniform(key, 3), memory + 1, None


def test_short_episodes_are_not_favoured():
    results = [jvec.evaluate(ShortOrLong(), ZERO, range(4096), num_envs=n) for n in (None, 1, 100)]
    assert results[0].lengths.mean() == pytest.approx(5, abs=0.25)
    assert_same(results[1], results[0], tolerance=0)
    assert_same(results[2], results[0], tolerance=0)


@settings(max_examples=6)
@given(st.lists(st.integers(-(2**31), 2**31 - 1), min_size=11, max_size=11), st.integers(1, 13))
def test_each_result_is_the_first_episode_of_its_seed(seeds, num_envs):
    env, policy = Walk(max_steps=6), Drift(0.2)
    result = jvec.evaluate(env, policy, seeds, num_envs=num_envs, memory=0.0)
    assert result.seeds.tolist() == seeds
    for i, seed in enumerate(seeds):
        traj = play(env, 6, policy=policy, key=jax.random.key(seed), memory=0.0)
        last = index(traj, traj.done.argmax())
        got = index((result.returns, result.lengths, result.terminated, result.truncated), i)
        assert_same(got, (last.episode_return, last.t + 1, last.terminated, last.truncated))
    assert not result.unfinished.any()


def test_every_form_of_seeds():
    env, seeds = Walk(), [3, 4, 5]
    expected = jvec.evaluate(env, jvec.random_policy(env), seeds).returns
    keys, legacy = ([make(seed) for seed in seeds] for make in (jax.random.key, jax.random.PRNGKey))
    arrays = np.array(seeds), jnp.array(seeds, jnp.uint32), jnp.stack(keys), jnp.stack(legacy)
    for form in (range(3, 6), tuple(seeds), keys, legacy, *arrays):
        assert_same(jvec.evaluate(env, jvec.random_policy(env), form).returns, expected)
    large = jvec.evaluate(env, jvec.random_policy(env), [2**32 - 1])
    assert large.seeds.tolist() == [2**32 - 1]
    assert_same(large.returns[0], play(env, 5, key=2**32 - 1).episode_return[large.lengths[0] - 1])


def test_agents_have_their_own_returns_lengths_and_ends():
    env = Squad(max_steps=3)
    result = index(jvec.evaluate(env, jvec.random_policy(env), range(5), num_envs=2), 4)
    assert result.returns["scouts"].tolist() == [3, 3, 3]
    assert result.agent_lengths["scouts"].tolist() == [1, 2, 3]
    assert result.terminated["scouts"].all()
    assert (result.lengths, result.terminated["boss"], result.truncated) == (3, False, True)


def test_explicit_start_worlds():
    result = jvec.evaluate(ShortOrLong(), ZERO, [0] * 4, worlds=np.array([7, 2, 30, 4]), num_envs=2)
    assert result.lengths.tolist() == [7, 2, 30, 4]


def test_inside_jit_and_under_vmap_over_policies():
    def run(policy, seeds):
        return jvec.evaluate(Walk(max_steps=20), policy, seeds, num_envs=3, memory=0.0)

    gains = [0.0, 0.1, 1.0]
    together = jax.jit(jax.vmap(run, (0, None)))(Drift(jnp.array(gains)), jnp.arange(8))
    for i, gain in enumerate(gains):
        assert_same(index(together, i), run(Drift(gain), range(8)))
    with pytest.raises(ValueError, match="from a vmapped one"):
        together.summary()


def test_new_seeds_and_weights_do_not_recompile():
    jvec.evaluate(Walk(), Drift(0.1), range(4), memory=0.0)
    compiles = count_compiles()
    jvec.evaluate(Walk(scale=2), Drift(0.2), range(4, 8), memory=0.0)
    assert compiles == []


def test_memory_does_not_follow_episode_length():
    def scratch_bytes(steps):
        def run(seeds):
            return jvec.evaluate(Walk(max_steps=steps), Drift(0.0), seeds, num_envs=8, memory=0.0)

        return jax.jit(run).lower(jnp.arange(64)).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(10**6) == scratch_bytes(10)


def test_episodes_at_the_cap_are_reported_as_unfinished():
    with pytest.warns(
        UserWarning, match=r"2 of 2 .* unfinished at the cap of 10,000 steps \(seeds 7, 8"
    ):
        result = jvec.evaluate(Counter(None), ZERO, [7, 8])
    assert result.lengths.tolist() == [10_000] * 2
    assert not (result.truncated | result.terminated).any()
    assert "unfinished" in str(result.summary())

    with pytest.warns(UserWarning, match=r"1 of 3 .* \(seeds 2\)"):
        result = jvec.evaluate(ShortOrLong(), ZERO, range(3), worlds=np.arange(4, 7), step_cap=5)
    assert result.unfinished.tolist() == [False, False, True]
    assert result.returns.tolist() == [4, 5, 5]


@pytest.mark.filterwarnings("error")
def test_a_long_time_limit_is_not_capped():
    env = jvec.Randomize(Counter(), lambda key: {"max_steps": 10_001})
    assert jvec.evaluate(env, ZERO, [0]).truncated.all()


def test_nan_returns_are_reported_with_their_seeds():
    def careless(key, obs):
        return jnp.where(obs == 3, 7, 0)

    with pytest.warns(UserWarning, match=r"1 of 3 returns are NaN \(seeds 11\)"):
        result = jvec.evaluate(ShortOrLong(), careless, [10, 11, 12], worlds=np.array([1, 4, 2]))
    assert result.nan_seeds.tolist() == [11]
    summary = result.summary()
    assert np.isnan([summary.mean, summary.interquartile_mean, *summary.interval]).all()


@pytest.mark.parametrize(
    ("seeds", "options", "message"),
    [
        ([], {}, "no seeds"),
        (range(0), {}, "no seeds"),
        (100, {}, r"such as range\(100\)"),
        ([0.5], {}, "integers"),
        ([[1, 2], [3, 4]], {}, "flat list"),
        ([0, 2**32], {}, "another seed"),
        ([0], {"num_envs": 0}, "num_envs must be at least 1"),
        ([0], {"step_cap": 0}, "step_cap must be at least 1"),
        ([0], {"worlds": np.zeros(2, int)}, "one world for each seed"),
    ],
)
def test_bad_arguments(seeds, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jvec.evaluate(Counter(), ZERO, seeds, **options)


def test_compare_is_paired():
    """Starts differ far more than these two policies do, so only pairing can tell them apart."""
    env = Walk(fence=np.inf)
    comparison = jvec.compare(env, constant(jnp.full(3, 1e-3)), constant(jnp.zeros(3)), range(50))
    np.testing.assert_allclose(comparison.difference.interval, 0.045, rtol=1e-3)
    assert comparison.policy.interval[0] < comparison.baseline.mean


def test_levels_of_weight_0_are_padding():
    env = jvec.wrappers.Levels(Counter(), parameters={"max_steps": [1, 9, 3]}, weights=[1, 0, 2])
    result = jvec.evaluate(env, constant(0))
    assert (result.seeds.tolist(), result.returns.tolist()) == ([0, 2], [1, 3])
    with pytest.raises(TypeError, match="pass levels="):
        jax.jit(lambda env: jvec.evaluate(env, constant(0)))(env)
