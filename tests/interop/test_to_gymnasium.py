import collections
import copy
import multiprocessing
import os
import pickle

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import jvec
from jvec.interop import register_gymnasium, to_gymnasium, to_gymnasium_vector

from helpers import Counter, Squad, Walk, count_compiles
from view_checks import Fuse, assert_alike, scribble

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")

WORLDS = 4


@pytest.fixture(autouse=True)
def _restore_registry():
    known = dict(gymnasium.registry)
    yield
    gymnasium.registry.clear()
    gymnasium.registry.update(known)


def started(view):
    view.reset(seed=0)
    return view


def in_a_loop(env, mode):
    return SyncVectorEnv([lambda: to_gymnasium(env)] * WORLDS, autoreset_mode=mode)


@pytest.mark.parametrize("env", [Fuse(), Walk(), "CartPole-v1"], ids=str)
def test_gymnasiums_checker_passes(env):
    (name,) = register_gymnasium(env, id="test/Checked-v0")
    check_env(gymnasium.make(name).unwrapped)


def test_a_seed_names_the_world_that_jvec_plays():
    _, traj = jvec.rollout(Fuse(), lambda key, obs: 1, jvec.reset(Fuse(), 7), 9)
    view = to_gymnasium(Fuse())
    obs, _ = view.reset(seed=7)
    for t in range(9):
        np.testing.assert_allclose(obs["height"], traj.obs["height"][t], 1e-6)
        obs, reward, terminated, truncated, info = view.step(1)
        assert reward == pytest.approx(traj.reward[t]) == info["gauges"]["height"]
        assert (terminated, truncated) == (traj.terminated[t], traj.truncated[t])
        assert view.action_space.sample(info["action_mask"]) != 1
        if terminated or truncated:
            obs, _ = view.reset()
    assert traj.done.sum() >= 3


def test_starts_differ_without_a_seed_and_with_huge_ones():
    seeds = [None, None, 0, 2**32, 2**64, 2**65]
    starts = {to_gymnasium(Fuse()).reset(seed=seed)[0]["height"].item() for seed in seeds}
    assert len(starts) == len(seeds)


def test_a_finished_episode_stays_as_it_ended():
    view = started(to_gymnasium(Fuse(), max_steps=1))
    obs, *_ = view.step(0)
    with pytest.warns(UserWarning, match="the episode is over"):
        assert_alike(view.step(2)[:4], (obs, 0.0, False, True))


@pytest.mark.parametrize("mode", AutoresetMode, ids=str)
def test_the_vector_equals_gymnasiums_loop_whatever_the_caller_overwrites(mode):
    ours, theirs = to_gymnasium_vector(Fuse(), WORLDS, autoreset_mode=mode), in_a_loop(Fuse(), mode)
    assert ours.metadata["autoreset_mode"] == mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert_alike(scribble(ours.reset(seed=3)), theirs.reset(seed=3))
    ends = np.zeros(2, int)
    for actions in np.random.default_rng(0).integers(3, size=(20, WORLDS)):
        expected = theirs.step(actions)
        assert_alike(scribble(ours.step(actions)), expected)
        ends += expected[2].sum(), expected[3].sum()
        done = expected[2] | expected[3]
        if mode == AutoresetMode.DISABLED and done.any():
            with pytest.raises(gymnasium.error.ResetNeeded, match="autoreset is disabled"):
                ours.step(actions)
            got = ours.reset(options={"reset_mask": done})
            assert_alike(scribble(got), theirs.reset(options={"reset_mask": done}))
    assert ends.min() > 0
    seeds = [5, None, 5, 9]
    assert_alike(ours.reset(seed=seeds), theirs.reset(seed=seeds))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_gymnasiums_vector_wrappers_give_what_they_give_on_its_own_loop(mode):
    def play(envs):
        if mode == "NextStep":  # Gymnasium's observation wrappers refuse the other mode
            envs = wrappers.NormalizeObservation(wrappers.FlattenObservation(envs))
        envs = statistics = wrappers.RecordEpisodeStatistics(envs)
        envs = started(wrappers.DictInfoToList(wrappers.ClipReward(envs, 0, 2)))
        steps = [envs.step(np.arange(WORLDS) % 3) for _ in range(12)]
        assert len(statistics.return_queue) >= 3 * WORLDS
        keys = [[sorted(info) for info in step[4]] for step in steps]
        return keys, [[step[:4] for step in steps], list(statistics.return_queue)]

    keys, results = play(to_gymnasium_vector(Fuse(), WORLDS, autoreset_mode=mode))
    expected_keys, expected = play(in_a_loop(Fuse(), mode))
    assert keys == expected_keys
    np.testing.assert_allclose(results[1], expected[1], 1e-5)
    for got, step in zip(results[0], expected[0], strict=True):
        assert_alike(got[1:], step[1:])
        if mode == "NextStep":
            np.testing.assert_allclose(got[0], step[0], atol=1e-4)


def test_a_batch_large_enough_for_threads_holds_the_same_worlds():
    few, many = (started(to_gymnasium_vector(Fuse(), count)) for count in (WORLDS, 40_000))
    for _ in range(5):
        rewards = [view.step(np.ones(view.num_envs, int))[1][:WORLDS] for view in (few, many)]
        assert_alike(*rewards)


def test_a_view_runs_whatever_devices_the_caller_uses():
    offset = jax.device_put(np.int32(5), jax.devices()[-1])

    class Keyed(Counter):
        def reset(self, key):
            return key, super().reset(key) + offset

        def step(self, key, world, action):
            return (key, world[1] + 1), 1.0, False

        def observe(self, world):
            return world[1]

        def render(self, world):
            return np.full((1, 1, 3), world[1], np.uint8)

    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("x",))):
        view = started(to_gymnasium(Keyed(), render_mode="rgb_array"))
        assert view.step(0)[0] == 6
    assert view.step(0)[0] == view.render()[0, 0, 0] == 7


def test_new_views_parameters_and_action_dtypes_compile_nothing():
    started(to_gymnasium_vector(Fuse(), WORLDS)).step([0] * WORLDS)
    compiles = count_compiles()
    view = started(to_gymnasium_vector(Fuse(), WORLDS, top=7))
    for dtype in (np.uint8, np.int32, np.int64):
        view.step(np.ones(WORLDS, dtype))
        view.reset()
    assert not compiles


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda view: pickle.loads(pickle.dumps(view))])
def test_a_copy_goes_on_alike(clone):
    view = started(to_gymnasium(Fuse()))
    twin = clone(view)
    assert_alike(scribble(twin.step(2)), view.step(2))


@pytest.mark.parametrize(
    ("env", "good", "bad", "message"),
    [
        *((Fuse(), 1, bad, "invalid action") for bad in (3, -1, 2**32, np.uint64(2**63))),
        *((Fuse(), 1, bad, r"should be int32\[\]") for bad in (0.5, np.nan, [0, 1, 0], None, "1")),
        *((Walk(), [0, 0, 1], [0, x, 0], "invalid action") for x in (np.nan, np.inf)),
        (Walk(), [0, 0, 1], 0.5, r"should be float32\[3\]"),
    ],
)
def test_a_bad_action_raises_and_changes_nothing(env, good, bad, message):
    view, twin = started(to_gymnasium(env)), started(to_gymnasium(env))
    with pytest.raises((TypeError, ValueError), match=message):
        view.step(bad)
    assert_alike(view.step(good), twin.step(good))


def test_one_bad_action_stops_every_world_and_is_named():
    view, twin = (started(to_gymnasium_vector(Fuse(), WORLDS)) for _ in range(2))
    with pytest.raises(ValueError, match=r"Fuse: invalid action .* in world 2: 7\."):
        view.step([0, 1, 7, 1])
    with pytest.raises(ValueError, match=r"actions should be int32\[4\]"):
        view.step(1)
    assert_alike(view.step([1] * WORLDS), twin.step([1] * WORLDS))


def test_rendering_shows_each_world():
    view = started(to_gymnasium_vector(Fuse(), WORLDS, render_mode="rgb_array"))
    view.step([2, 0, 1, 2])
    assert [picture[0, 0, 0] for picture in view.render()] == [2, 0, 1, 2]
    with pytest.warns(UserWarning, match="render_mode='rgb_array'"):
        assert started(to_gymnasium(Fuse())).render() is None


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: to_gymnasium(Squad()), "Use jvec.interop.to_pettingzoo"),
        (lambda: to_gymnasium("CartPole-v1", gravty=1), "Did you mean 'gravity'"),
        (lambda: to_gymnasium(Fuse(), render_mode="ansi"), "None or 'rgb_array'"),
        (lambda: to_gymnasium(Counter(), render_mode="rgb_array"), "does not define render"),
        (lambda: to_gymnasium(Fuse()).step(0), r"call reset\(\) first"),
        (lambda: to_gymnasium(Fuse()).reset(seed=-1), "must not be negative"),
        (lambda: to_gymnasium(Fuse()).reset(seed=0.5), "must be an integer"),
        (lambda: to_gymnasium(Fuse()).reset(options={"low": 0}), r"no options \['low'\]"),
        (lambda: to_gymnasium_vector(Fuse(), 0), "num_envs must be at least 1"),
        (lambda: to_gymnasium_vector(Fuse(), 2, autoreset_mode="same"), "'SameStep'"),
        (lambda: to_gymnasium_vector(Fuse(), 2).reset(seed=[1]), "a list of 2"),
        (lambda: to_gymnasium_vector(Fuse(), 2).reset(options={"reset_mask": [0, 1]}), "booleans"),
        (
            lambda: to_gymnasium_vector(Fuse(), 2).reset(options={"reset_mask": [True, False]}),
            "reset every world once",
        ),
        (lambda: register_gymnasium(Fuse()), "Fuse needs an id"),
        (lambda: register_gymnasium(id="test/A-v0"), "none was given"),
        (lambda: register_gymnasium(Squad(), id="test/A-v0"), "to_pettingzoo"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    errors = TypeError, ValueError, RuntimeError, gymnasium.error.ResetNeeded
    with pytest.raises(errors, match=message):
        mistake()


def test_every_single_agent_id_is_registered(recwarn):
    names = register_gymnasium()
    assert {"jvec/CartPole-v1", "jvec/MinAtar-Breakout-v1"} <= set(names)
    assert not [name for name in names if "MPE" in name or "Battle" in name]
    assert register_gymnasium("CartPole-v1") == ["jvec/CartPole-v1"]
    assert not [warning for warning in recwarn if "Overriding" in str(warning.message)]
    assert gymnasium.spec("jvec/CartPole-v1").max_episode_steps == 500
    assert gymnasium.make("jvec/CartPole-v1", x_threshold=1).observation_space.high[0] == 2
    # Its limit follows from its size, so the spec cannot hold it.
    assert gymnasium.make("jvec/MiniGrid-Empty-v0", size=16).spec.max_episode_steps is None


@pytest.mark.parametrize(
    "wrap", [lambda env: env, jvec.wrappers.ClipReward], ids=["bare", "wrapped"]
)
@pytest.mark.parametrize(("limit", "expected"), [(None, 3), (2, 2), (5, 5), (-1, None)])
def test_max_episode_steps_replaces_the_limit(limit, expected, wrap):
    (name,) = register_gymnasium(wrap(Fuse(top=100.0)), id="test/Fuse-v0")
    options = {} if limit is None else {"max_episode_steps": limit}
    one = started(gymnasium.make(name, **options))
    many = started(gymnasium.make_vec(name, 2, autoreset_mode="SameStep", **options))
    assert not isinstance(many, SyncVectorEnv)
    assert next((t for t in range(1, 9) if one.step(0)[3]), None) == expected
    assert next((t for t in range(1, 9) if many.step([0, 0])[3].all()), None) == expected
    with pytest.raises(ValueError, match="max_episode_steps=9"):
        gymnasium.make(name, max_steps=9)


@pytest.mark.parametrize(
    ("env", "own"),
    [
        ("MiniGrid/Empty-v0", 256),
        (jvec.wrappers.ActionRepeat(Fuse(max_steps=5), 2), 3),
        (jvec.Randomize(Fuse(), lambda key: {"max_steps": 7}), 7),
    ],
    ids=["derived", "repeated", "drawn"],
)
def test_a_limit_that_the_environment_keeps_is_not_silently_left_short(env, own):
    (name,) = register_gymnasium(env, id=f"test/Own{own}-v0")
    for make in (gymnasium.make, gymnasium.make_vec):
        for limit in (own + 1, -1):
            with pytest.raises(ValueError, match=f"own limit of {own} steps.*set max_steps"):
                make(name, max_episode_steps=limit)
    assert gymnasium.make(name, max_episode_steps=own).spec.max_episode_steps == own
    if own != 7:
        longer = gymnasium.make(name, max_steps=2000, max_episode_steps=1000)
        assert longer.spec.max_episode_steps == 1000


class Switchboard(Fuse):
    """Its masks are tuples, and one of its diagnostics is a flag."""

    space: object = jvec.parameter(None, static=True)

    @property
    def action_space(self):
        return self.space

    def step(self, key, world, action):
        return super().step(key, world, jax.tree.leaves(action)[0].ravel()[0])

    def info(self, world):
        return {"is_high": world["height"][0] > 1}

    def action_mask(self, world):
        def mask(part):
            legal = jnp.arange(3) != world["last"]
            return jnp.broadcast_to(legal, (*part.shape, 3)) if hasattr(part, "n") else None

        return jax.tree.map(mask, self.space)


@pytest.mark.parametrize(
    "space",
    [
        jvec.Discrete(3, (2,)),
        (jvec.Discrete(3), jvec.Box(0, 1, (1,))),
        {"a": jvec.Discrete(3), "b": jvec.Discrete(3, (2, 2)), "c": jvec.Box(0, 1, (1,))},
    ],
    ids=["MultiDiscrete", "Tuple", "Dict"],
)
def test_masks_and_flags_are_laid_out_as_in_gymnasiums_loop(space):
    env, mode = Switchboard(space=space), AutoresetMode.SAME_STEP
    ours, theirs = to_gymnasium_vector(env, WORLDS, autoreset_mode=mode), in_a_loop(env, mode)
    assert_alike(ours.reset(seed=0), theirs.reset(seed=0))
    ours.action_space.seed(0)
    for _ in range(5):
        actions = ours.action_space.sample()
        assert_alike(got := ours.step(actions), theirs.step(actions))
    if not isinstance(space, dict):
        assert ours.single_action_space.sample(got[4]["action_mask"][0])[0] != got[0]["last"][0]


def test_observations_are_matched_by_key():
    class Shuffled(Fuse):
        def observe(self, world):
            return collections.OrderedDict(last=world["last"], height=world["height"] + 7)

    class Renamed(Fuse):
        def observe(self, world):
            return {"altitude": world["height"], "last": world["last"]}

    obs, _ = to_gymnasium(Shuffled()).reset(seed=0)
    assert (obs["last"], int(obs["height"][0])) == (0, 7)
    with pytest.raises(TypeError, match=r"observation should be a dict of \['height', 'last'\]"):
        to_gymnasium(Renamed()).reset(seed=0)


def test_frame_rates_and_thresholds_are_the_references():
    ids = [id for id in jvec.list_envs() if id in gymnasium.registry]
    assert len(ids) == 21
    for id in ids:
        ours, theirs = gymnasium.make(*register_gymnasium(id)), gymnasium.make(id)
        assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
        assert ours.spec.reward_threshold == theirs.spec.reward_threshold


def test_only_gymnasiums_own_limit_truncates_an_episode_that_terminated():
    (id,) = register_gymnasium(Fuse(top=0.0, max_steps=1), id="test/Brief-v0")
    for mode, is_truncated in {"vector_entry_point": False, "sync": True}.items():
        envs = started(gymnasium.make_vec(id, 1, vectorization_mode=mode))
        assert np.ravel(envs.step(np.zeros(1, int))[2:4]).tolist() == [True, is_truncated]


def test_a_worker_does_not_claim_the_gpu(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    to_gymnasium(Fuse())
    assert not os.environ
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    to_gymnasium(Fuse())
    assert os.environ == {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
