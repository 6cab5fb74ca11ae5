import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import jvec
from jvec import trajectories as tools

from helpers import Counter, Squad, assert_same, count_compiles, index, play

TIME = 6
EMPTY = jvec.Step(*[None] * len(dataclasses.fields(jvec.Step)))
SEEDS = st.integers(0, 2**32 - 1)
# Equal sizes on purpose: a mixed-up axis then changes the numbers, not just the shapes.
layouts = pytest.mark.parametrize(
    ("batch", "agents"),
    [((), np.zeros(())), ((3,), np.zeros(3)), ((2, 2), {"a": np.zeros(()), "b": np.zeros(2)})],
    ids=["scalar", "alike", "groups"],
)


def stack(steps):
    return jax.tree.map(lambda *xs: np.stack(xs), *steps)


def invent(seed, batch, agents):
    """Random deaths, truncations, waits and abandoned episodes, by the rules of `Step`."""
    rng = np.random.default_rng(seed)

    def each(function, *trees):
        return jax.tree.map(function, *trees or (agents,))

    def world():
        t, episode, waiting = int(rng.integers(2)), int(rng.integers(9)), False
        dead, total = each(lambda a: a != 0), each(np.float32)
        for _ in range(TIME):
            alive = each(lambda d, waiting=waiting: ~d & (not waiting), dead)
            reward = each(lambda a: np.float32(rng.normal(size=a.shape)))
            total = each(np.add, total, reward)
            dead = each(lambda d, a: d | (a & (rng.random(d.shape) < 0.3)), dead, alive)
            over = all(d.all() for d in jax.tree.leaves(dead))
            done = waiting or over or rng.random() < 0.2
            yield EMPTY.replace(
                reward=reward,
                terminated=dead,
                truncated=done and not over,
                done=done,
                alive=alive,
                t=np.int32(t),
                episode=np.int32(episode),
                episode_return=total,
            )
            t, waiting = t + 1, done
            if rng.random() < (0.7 if done else 0.1):
                t, episode, waiting = 0, episode + 1, False
                dead, total = each(lambda a: a != 0), each(np.float32)

    worlds = [stack(world()) for _ in np.ndindex(batch)]
    traj = jax.tree.map(
        lambda *xs: np.stack(xs, 1).reshape(TIME, *batch, *xs[0].shape[1:]), *worlds
    )

    def critic(matters):
        junk = rng.choice([np.nan, np.inf, 1e6], matters.shape)
        return np.float32(np.where(matters, rng.normal(size=matters.shape), junk))

    next_values = each(lambda a, d: critic(a & ~d), traj.alive, traj.terminated)
    return traj, each(critic, traj.alive), next_values


def slow_estimates(traj, reward, terminated, alive, values, next_values, gamma, lam):
    """Advantages, targets, returns and unbootstrapped returns, summed forwards term by term."""

    def is_last(t, world):
        if traj.done[t, *world] or t == TIME - 1:
            return True
        return traj.episode[t + 1, *world] != traj.episode[t, *world]

    results = np.zeros((4, *reward.shape), np.float32)
    for start, *rest in np.argwhere(alive):
        world = rest[: traj.done.ndim - 1]
        advantage = plain = 0.0
        for t in range(start, TIME):
            at, n = (t, *rest), t - start
            future = 0.0 if terminated[at] else float(next_values[at])
            paid, last = reward[at], t
            while terminated[at] and not is_last(last, world):
                last += 1
                paid += gamma ** (last - t) * reward[last, *rest]
            advantage += (gamma * lam) ** n * (paid + gamma * future - values[at])
            plain += gamma**n * paid
            if terminated[at] or is_last(t, world):
                break
        target, full = advantage + values[start, *rest], plain + gamma ** (n + 1) * future
        results[:, start, *rest] = advantage, target, full, plain
    return results


def slow_episodes(traj):
    """The indices of each episode's steps, by world and then by time."""
    episodes = {}
    for world in np.ndindex(traj.done.shape[1:]):
        for at in ((t, *world) for t in range(len(traj.done))):
            if any(alive[at].any() for alive in jax.tree.leaves(traj.alive)):
                episodes.setdefault((world, traj.episode[at]), []).append(at)
    return list(episodes.values())


@layouts
@given(seed=SEEDS, gamma=st.sampled_from([0.9, 0, 1]), lam=st.sampled_from([0.7, 0, 1]))
def test_advantages_and_returns_match_plain_python(batch, agents, seed, gamma, lam):
    traj, values, next_values = invent(seed, batch, agents)
    slow = functools.partial(slow_estimates, traj, gamma=gamma, lam=lam)
    expected = jax.tree.map(slow, traj.reward, traj.terminated, traj.alive, values, next_values)
    got = [
        *tools.gae(traj, values, next_values, gamma=gamma, lam=lam),
        tools.discounted_returns(traj, next_values, gamma=gamma),
        tools.discounted_returns(traj, gamma=gamma),
    ]
    assert_same(stack(got), expected)


@pytest.mark.parametrize("length", [1, 2], ids=["last step", "before a fresh start"])
@pytest.mark.parametrize(("terminates", "advantage"), [(False, 8), (True, -1)])
def test_gae_at_a_boundary(length, terminates, advantage):
    traj = play(Counter(max_steps=1), length)
    if terminates:
        traj = traj.replace(terminated=traj.done, truncated=~traj.done)
    values, next_values = np.array([2.0, 100.0])[:length], np.full(length, 10.0)
    advantages, targets = tools.gae(traj, values, next_values, gamma=0.9)
    assert (advantages[0], targets[0]) == pytest.approx((advantage, advantage + 2))


def test_garbage_stays_out_of_gradients_and_other_episodes():
    traj, values, next_values = invent(0, (3,), np.zeros(3))

    def loss(values, gamma):
        return (tools.gae(traj, values, next_values, gamma=gamma)[0] ** 2).sum()

    by_value, by_gamma = jax.jit(jax.grad(loss, (0, 1)))(values, 0.9)
    assert np.isfinite(by_gamma)
    np.testing.assert_array_equal(np.sign(np.abs(by_value)), traj.alive)
    traj = play(Counter(max_steps=1), 2).replace(reward=np.array([1, np.nan]))
    np.testing.assert_array_equal(tools.discounted_returns(traj), [1, np.nan])


def test_new_rates_do_not_recompile():
    traj, values, next_values = invent(0, (3,), np.zeros(3))
    tools.gae(traj, values, next_values)
    compiles = count_compiles()
    tools.gae(traj, values, next_values, gamma=1, lam=np.float32(0.5))
    assert compiles == []


@layouts
@given(seed=SEEDS)
def test_statistics_match_plain_python_whole_or_in_parts(batch, agents, seed):
    traj = invent(seed, batch, agents)[0]
    ends = [steps[-1] for steps in slow_episodes(traj) if traj.done[steps[-1]]]
    parts = [tools.episode_stats(index(traj, slice(t, t + 2))) for t in range(0, TIME, 2)]
    for stats in (tools.episode_stats(traj), sum(parts), stack(parts).pooled()):
        assert stats.count == len(ends)
        if ends:
            last = stack([index(traj, at) for at in ends])
            for name in ("mean", "std", "min", "max"):
                reduce = functools.partial(getattr(np, name), axis=0)
                expected = jax.tree.map(reduce, last.episode_return)
                assert_same(getattr(stats, f"{name}_return"), expected)
            assert stats.mean_length == pytest.approx(np.mean(last.t + 1))
            assert stats.truncated_fraction == pytest.approx(last.truncated.mean())


def test_no_episode_ended():
    env = Counter(max_steps=10)
    state, found = jvec.reset(env, 0, 2), []
    for _ in range(3):
        state, traj = jvec.rollout(env, jvec.random_policy(env), state, 4)
        found.append(tools.episode_stats(traj))
    for none in (found[0], found[0] + found[1]):
        assert (none.count, str(none)) == (0, "0 episodes")
        assert np.isnan([none.mean_return, none.std_return, none.min_return]).all()
        assert np.isnan([none.max_return, none.mean_length, none.truncated_fraction]).all()
    assert str(sum(found)) == "2 episodes: mean return 10, mean length 10, 100% truncated"


def test_the_info_of_no_episode_is_nan():
    traj = play(Counter(), 3, 2)
    traj = traj.replace(info={"steps": traj.next_obs})
    assert tools.episode_info(traj) == {"steps": 3}
    assert np.isnan(tools.episode_info(index(traj, slice(2)))["steps"])
    vector = traj.replace(info={"goals": traj.info["steps"][..., None] * np.array([1, 3])})
    assert tools.episode_info(vector) == {"goals": 6, "goals/0": 3, "goals/1": 9}


def test_a_waiting_world_ends_once():
    env, steps = Counter(), []
    state = jvec.reset(env, 0)
    for _ in range(6):
        state, step = jvec.step(env, state, 0, auto_reset=False)
        steps.append(step)
    assert tools.episode_stats(stack(steps)).count == 1
    assert tools.split_episodes(stack(steps)).lengths.tolist() == [3]


def test_episode_counts_pass_32_bits():
    stats = one = jax.jit(tools.episode_stats)(play(Squad(), 4))
    assert str(one) == "1 episode: mean return boss 4, scouts [4 4 4], mean length 4, 0% truncated"
    for _ in range(33):
        stats += stats
    assert (stats + one).count == 2**33 + 1
    assert jax.jit(lambda stats: stats.count)(stats) == 2.0**33
    assert_same(stats.mean_return, one.mean_return)


@pytest.mark.parametrize("first", [0, 2**30 - 1, 2**31 - 2])
def test_ids_are_unique_across_worlds_and_calls(first):
    env, ids = Counter(), []
    state = jvec.reset(env, 0, (2, 2))
    state = state.replace(episode=state.episode + first)
    for _ in range(3):
        state, traj = jvec.rollout(env, jvec.random_policy(env), state, 4)
        ids.append(jax.jit(tools.episode_ids)(traj))
    expected = [[[world, first + t // 3] for world in range(4)] for t in range(12)]
    assert np.concatenate(ids).reshape(12, 4, 2).tolist() == expected


@layouts
@given(seed=SEEDS)
def test_split_and_join_match_plain_python(batch, agents, seed):
    traj = invent(seed, batch, agents)[0]
    tags = np.arange(1, traj.num_frames + 1, dtype=np.int32).reshape(traj.done.shape)
    episodes = jax.jit(tools.split_episodes)((traj, tags))
    expected, complete = np.zeros((TIME, tags.size), np.int32), np.zeros(tags.size, bool)
    for column, steps in enumerate(slow_episodes(traj)):
        expected[: len(steps), column] = [tags[at] for at in steps]
        complete[column] = traj.t[steps[0]] == 0 and traj.done[steps[-1]]
    assert_same(
        (episodes.steps[1], episodes.mask, episodes.complete), (expected, expected > 0, complete)
    )
    assert episodes.dropped == 0
    kept = np.isin(tags, expected)
    assert_same(index(episodes.join()[0], kept), index(traj, kept))
    assert_same(episodes.join(episodes.mask), kept)


def test_split_sizes_are_tight_and_never_drop_silently():
    traj = play(Counter(), 7, 2)
    keys = jax.random.split(jax.random.key(0), (7, 2))
    episodes = tools.split_episodes((traj, keys))
    assert episodes.mask.shape == (3, 6)
    assert episodes.lengths.tolist() == [3, 3, 1] * 2
    assert_same(episodes.join()[0], traj)
    assert (episodes.join()[1] == keys).all()
    for name, size, dropped in [("max_episodes", 4, 4), ("max_length", 2, 4)]:
        split = functools.partial(tools.split_episodes, **{name: size})
        with pytest.raises(ValueError, match=f"{name}={size} would drop steps"):
            split(traj)
        short = jax.jit(split)(traj)
        assert short.dropped == dropped == (short.join().reward == 0).sum()


def tagged(batch):
    """A trajectory of 3 agents, whose every field says which frame and agent it belongs to."""
    frame = np.arange(TIME * np.prod(batch, dtype=int), dtype=np.int32).reshape(TIME, *batch)
    agent = frame[..., None] * 3 + np.arange(3, dtype=np.int32)
    obs = {"near": np.stack([agent] * 3, -1)}
    return EMPTY.replace(obs=obs, reward=agent, done=frame % 2 == 0, t=frame), -agent


@pytest.mark.parametrize("batch", [(), (3,), (3, 3)])
@pytest.mark.parametrize("length", [None, 2], ids=["steps", "sequences"])
def test_minibatches_keep_agents_together_and_lose_nothing(batch, length):
    tree, worlds = tagged(batch), int(np.prod(batch))
    shuffle = functools.partial(tools.sequence_minibatches, length=length)
    shuffle = shuffle if length else tools.minibatches
    got = jax.jit(lambda key, tree: shuffle(key, tree, 3))(0, tree)
    frame = np.asarray(got[0].t)
    assert frame.shape == ((3, 2, worlds) if length else (3, 2 * worlds))
    assert sorted(frame.ravel()) == list(range(TIME * worlds))
    assert_same(got, index(tools.flatten(tree), frame))
    if length:
        assert (np.diff(frame, axis=1) == worlds).all()
    recorded = {"advantage": tree[1]}
    assert_same(shuffle(0, recorded, 3, batch_shape=batch), {"advantage": got[1]})
    others = [shuffle(key, recorded, 3, batch_shape=batch)["advantage"] for key in (1, 2, 3)]
    assert any((other != got[1]).any() for other in others)


def test_a_key_draws_the_same_shuffle_in_every_release():
    shuffled = tools.minibatches(0, jnp.arange(8192), 1, batch_shape=())
    assert shuffled[0, :5].tolist() == [3047, 4688, 2539, 6954, 5471]


def test_shuffles_are_uniform():
    def shuffles(frames, count):
        shuffle = functools.partial(tools.minibatches, num_minibatches=1, batch_shape=())
        keys = jax.random.split(jax.random.key(0), count)
        return np.asarray(jax.vmap(shuffle, (0, None))(keys, jnp.arange(frames)))[:, 0]

    orders, counts = np.unique(shuffles(4, 24_000), axis=0, return_counts=True)
    assert len(orders) == 24
    assert chisquare(counts).pvalue > 1e-3
    # With so many frames, the random bits of one round tie often, and ties keep their order.
    (order,) = shuffles(2**19, 1)
    assert (np.sort(order) == np.arange(2**19)).all()
    assert (np.diff(order) > 0).mean() == pytest.approx(0.5, abs=0.002)


def test_sequences_are_whole_rollouts_by_default():
    traj = tagged((3,))[0]
    frames = tools.sequence_minibatches(0, traj, 3).t
    assert sorted(frames[..., 0].tolist()) == traj.t.T.tolist()


def test_flatten_and_batch_major():
    traj = tagged((3, 3))[0]
    assert_same(jax.jit(tools.flatten)(traj).reward, np.arange(162, dtype=np.int32).reshape(54, 3))
    major = jax.jit(tools.batch_major)(traj)
    for t in range(TIME):
        assert_same(index(major, np.s_[:, :, t]), index(traj, t))
    assert_same(tools.batch_major(traj.reward, batch_shape=(3, 3)), major.reward)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, v: tools.gae((None, x), v, v), TypeError, "must be a jvec.Step"),
        (lambda x, v: tools.gae(x, v[..., 0], v), ValueError, r"like traj.reward, \(6, 3, 3\)"),
        (lambda x, v: tools.gae(x, v, {"a": v}), ValueError, "next_values must be shaped"),
        (lambda x, v: tools.gae(x, v, v, lam=95), ValueError, "lam must be between 0 and 1"),
        (lambda x, v: tools.gae(x, v, v, gamma=v), ValueError, "gamma must be a scalar"),
        (lambda x, v: tools.discounted_returns(x, 0.9), ValueError, "next_values must be"),
        (lambda x, v: tools.episode_stats(x.replace(t=None)), ValueError, "traj.t is needed"),
        (lambda x, v: tools.episode_ids(index(x, (0, 0))), ValueError, "must have a time axis"),
        (lambda x, v: tools.split_episodes(v), TypeError, "must be a jvec.Step"),
        (lambda x, v: tools.flatten(v), TypeError, "pass batch_shape="),
        (lambda x, v: tools.flatten(x, batch_shape=(3, 3)), ValueError, r"trajectory's is \(3,\)"),
        (lambda x, v: tools.flatten((x, v[1:])), ValueError, r"tree\[1\] must start with"),
        (lambda x, v: tools.minibatches(0, x, 4), ValueError, "the 18 frames.*try 2 or 3"),
        (lambda x, v: tools.sequence_minibatches(0, x, 2), ValueError, "the 3 sequences"),
        (lambda x, v: tools.sequence_minibatches(0, x, 1, length=4), ValueError, "6 time steps"),
        (lambda x, v: tools.minibatches(jnp.zeros((2, 2), "uint32"), x, 3), ValueError, "one key"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(*invent(0, (3,), np.zeros(3))[:2])
