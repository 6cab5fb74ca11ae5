"""Datasets: whole episodes, their files, and replay buffers that start from them."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import minari
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.learn import datasets, replay

from helpers import Counter, CountingPolicy, Squad, Walk, assert_same, constant, index, play


class Uneven(Counter):
    """It lasts 1 step or 70, at even odds, and shows the steps that are left."""

    max_steps: int | None = None

    def reset(self, key):
        return jnp.where(jvec.random.bernoulli(key), 1, 70)

    def step(self, key, world, action):
        return world - 1, 1.0, world == 1


@pytest.fixture(scope="module")
def walks():
    return datasets.collect(Walk(), jvec.random_policy(Walk()), range(20))


def test_the_episodes_are_those_of_evaluate_in_order():
    seeds = np.random.default_rng(0).permutation(700)  # more than play at a time
    data = datasets.collect(Uneven(), constant(0), seeds)
    result = jvec.evaluate(Uneven(), constant(0), seeds)
    assert data.lengths.tolist() == result.lengths.tolist() == data.returns.tolist()
    assert data.observations.tolist() == [left for n in data.lengths for left in range(n, 0, -1)]
    assert_same(data.next_observations, data.observations - 1)
    assert_same((data.terminals, data.seeds), (data.observations == 1, result.seeds))
    assert not data.timeouts.any()


def test_an_episode_has_its_seeds_noise_and_a_fresh_memory(walks):
    traj, start = play(Walk(), 5, key=7), walks.lengths[:7].sum()
    own = np.s_[start : start + walks.lengths[7]]
    got = index((walks.next_observations, walks.actions, walks.timeouts), own)
    assert_same(got, index((traj.next_obs, traj.action, traj.truncated), np.s_[: len(got[1])]))

    class Alternating(CountingPolicy):
        def act(self, key, obs, memory):
            return memory % 2, memory + 1, None

    data = datasets.collect(Counter(), Alternating(), range(300), memory=jnp.int32(0))
    assert data.actions.tolist() == [0, 1, 0] * 300


def test_an_endless_episode_is_cut_off_with_a_timeout():
    with pytest.warns(UserWarning, match="2 episodes were cut off after 40 steps"):
        data = datasets.collect(Counter(max_steps=None), constant(0), range(2), step_cap=40)
    assert np.flatnonzero(data.timeouts).tolist() == [39, 79]


@pytest.mark.parametrize("env", [Squad(), jvec.make("TicTacToe-v0")], ids=["deaths", "turns"])
def test_a_file_gives_back_the_steps_of_several_agents(env, tmp_path):
    policy = jvec.random_policy(env, legal=True)
    datasets.save(datasets.collect(env, policy, [3, 4]), tmp_path / "data.npz")
    got = datasets.load(tmp_path / "data.npz").as_trajectory(env)
    own = np.s_[: int((got.episode == 0).sum())]
    traj = index(play(env, 9, policy=policy, key=3), own)
    for name in (
        "obs",
        "action",
        "reward",
        "next_obs",
        "terminated",
        "alive",
        "acting",
        "done",
        "t",
    ):
        assert_same(index(getattr(got, name), np.s_[own, 0]), getattr(traj, name))


def test_a_file_has_the_usual_names_and_replaces_nothing(walks, tmp_path):
    datasets.save(walks, path := tmp_path / "data.npz")
    parts = [f"{x}observations/{part}" for x in ("", "next_") for part in ("noise", "position")]
    assert set(np.load(path)) == {*parts, "actions", "rewards", "terminals", "timeouts", "seeds"}
    with pytest.raises(FileExistsError):
        datasets.save(walks, path)
    assert_same(datasets.load(path).arrays(), walks.arrays(), 0)


def test_any_damage_is_refused_or_changes_nothing(walks, tmp_path):
    datasets.save(walks, path := tmp_path / "data.npz")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial, at in enumerate([0, *rng.integers(len(whole), size=150)]):
        rest = bytes([whole[at] ^ 1 << trial % 8]) + whole[at + 1 :] if trial % 3 else b""
        path.write_bytes(whole[:at] + rest)
        try:
            found = datasets.load(path).arrays()
        except ValueError as error:
            refused += str(path) in str(error)
        else:
            assert_same(found, walks.arrays(), 0)
    assert refused > 120


def counted(**changes):
    """As another program may write two episodes of `Counter`, of which the last is unfinished."""
    steps = np.array([0.0, 1, 2, 0, 1])
    arrays = {"observations": steps, "next_observations": steps + 1, "timeouts": 1.0 * (steps == 2)}
    arrays |= {"actions": np.ones((5, 1)), "rewards": np.ones((5, 1)), "terminals": np.zeros(5)}
    return {name: x for name, x in (arrays | changes).items() if x is not None}


def test_another_programs_file_reads_like_ours(tmp_path):
    np.savez_compressed(tmp_path / "data.npz", **counted(), **{"infos/goal": np.array([None])})
    traj = datasets.load(tmp_path / "data.npz").as_trajectory(Counter())
    expected = play(Counter(), 5, 1, constant(1))
    for name in ("obs", "action", "reward", "next_obs", "truncated", "done", "t", "episode"):
        assert_same(getattr(traj, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"next_observations": None}, "it has no next_observations"),
        ({"rewards": np.ones(4)}, r"rewards has the shape \(4,\), but there are 5 frames"),
        ({"rewards": np.array(["1"] * 5)}, "rewards must hold numbers"),
        ({"rewards": np.array([None] * 5)}, "damaged, or is not an .npz"),
        ({"terminals": np.arange(5)}, "terminals must hold only flags"),
        ({"observations": np.ones((5, 4))}, r"observations has frames of \(4,\), not \(\)"),
        ({"actions": np.full(5, 0.5)}, "actions has values that are not int32"),
        ({"actions": np.arange(5)}, "frame 2 of the data has an action that is not valid"),
        ({"rewards": np.r_[1, np.nan, 1, 1, 1]}, "frame 1 of the data has a reward that is not"),
    ],
)
def test_bad_data_is_refused_by_name(changes, cause, tmp_path):
    np.savez(tmp_path / "data.npz", **counted(**changes))
    with pytest.raises(ValueError, match=cause):
        datasets.load(tmp_path / "data.npz").as_trajectory(Counter())


def test_a_buffer_holds_every_frame_and_joins_no_two_episodes():
    data = datasets.collect(Counter(), constant(1), range(7))
    learner = learn.DQN(Counter(), num_envs=4, rollout_length=2, buffer_size=32, hidden=())
    for buffer in (data.as_buffer(), learner.add_data(learner.init(0), data).buffer):
        frames = jnp.arange(buffer.size)
        stored = zip(
            buffer.steps.episode[frames].tolist(), buffer.steps.t[frames].tolist(), strict=True
        )
        assert set(stored) == {(episode, t) for episode in range(7) for t in range(3)}
        drawn = replay.transitions_at(buffer, frames, n_steps=2, gamma=1.0)
        (obs,), (next_obs,) = map(jax.tree.leaves, (drawn.obs, drawn.next_obs))
        assert (next_obs - obs).tolist() == drawn.reward.tolist() == drawn.span.tolist()
    with pytest.raises(ValueError, match="21 frames, but buffer_size=16"):
        learner.replace(buffer_size=16).add_data(learner.init(0), data)


def test_a_learner_stores_data_as_it_stores_its_own_steps():
    """With masks, the credit of the dead, and actions in the network's units."""

    class Scouts(Squad):
        @property
        def action_space(self):
            return {"boss": jvec.Box(0, 4, (2,)), "scouts": jvec.Box(1, 2, (3,))}

        def step(self, key, world, action):
            own = {"boss": {"aim": action["boss"]}, "scouts": jnp.ones(3, jnp.int32)}
            return super().step(key, world, own)

        def action_mask(self, world):
            return None

    sizes = {"num_envs": 1, "rollout_length": 4, "buffer_size": 4, "hidden": (), "backend": "xla"}
    for learner in (learn.TD3(Scouts(), **sizes), learn.DQN(jvec.make("Taxi-v4"), **sizes)):
        state, traj = learner.collect(learner.init(0))
        masks = [
            getattr(traj.extras, x, {}).get("action_mask") for x in ("context", "next_context")
        ]
        steps = traj.obs, traj.action, traj.reward, traj.next_obs, traj.terminated, traj.truncated
        data = datasets.Dataset(*index((*steps, *masks), np.s_[:, 0]))
        own = learner.learn(state, traj)[0].buffer
        assert_same(learner.add_data(state, data).buffer, own)
    with pytest.raises(ValueError, match=r"needs \['action_masks'\], and has none"):
        learner.add_data(state, dataclasses.replace(data, action_masks=None))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "env",
    [
        jvec.wrappers.FrameStack(jvec.make("CartPole-v1", masscart=2.0), 2),
        jvec.make("Taxi-v4", max_steps=7),
        jvec.make("Blackjack-v1"),
    ],
    ids=["wrapped", "masks", "tuples"],
)
def test_minari_loads_the_episodes_and_recovers_the_environment(env, store):
    data = datasets.collect(env, jvec.random_policy(env), range(5, 9))
    datasets.to_minari(data, "own/random-v0", env)
    again = datasets.from_minari("own/random-v0")
    assert_same(again.as_trajectory(env), data.as_trajectory(env), 0)

    found = minari.load_dataset("own/random-v0")
    view, episode = found.recover_environment(), found[2]
    view.reset(seed=next(iter(found.storage.get_episode_metadata([2])))["seed"])
    for t, action in enumerate(episode.actions):
        obs, *outcome, _ = view.step(action)
        assert outcome == [episode.rewards[t], episode.terminations[t], episode.truncations[t]]
        stored = jax.tree.leaves(index(episode.observations, t + 1))
        np.testing.assert_allclose(jax.tree.leaves(obs), stored, atol=1e-5)
    with pytest.raises(FileExistsError, match="already has"):
        datasets.to_minari(data, "own/random-v0", env)


def test_minari_imports_no_code_unasked(walks, store, monkeypatch):
    monkeypatch.setattr(learn._own_code, "_ALLOWED", set())
    found = datasets.to_minari(walks, "walk-v0", Walk(scale=3.0))
    with pytest.raises(ValueError, match=r"pass imports=\['helpers'\]"):
        found.recover_environment()
    assert isinstance(found.recover_environment(imports="helpers"), gymnasium.Env)


def test_minaris_mistakes_are_named(walks, store):
    with pytest.raises(FileNotFoundError, match="no local dataset walk-v0"):
        datasets.from_minari("walk-v0")
    with pytest.raises(ValueError, match="Squad has several"):
        datasets.to_minari(walks, "walk-v0", Squad())
    with pytest.raises(ValueError, match="a Minari id is like"):
        datasets.to_minari(walks, "../walk-v0", Walk())
    datasets.to_minari(walks, "walk-v0", Walk())
    (file,) = store.rglob("*.hdf5")
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(ValueError, match="walk-v0 is damaged"):
        datasets.from_minari("walk-v0")
