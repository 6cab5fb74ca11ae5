import importlib
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, render_test
from pettingzoo.utils import parallel_to_aec

import jvec
from jvec.interop import to_pettingzoo

from helpers import Squad
from view_checks import Fuse, assert_alike, scribble

SCOUTS = ["scouts_0", "scouts_1", "scouts_2"]
ORDERS = {"boss": {"aim": [0.5, -1], "push": 1.0}, "scouts_0": 1, "scouts_1": 2, "scouts_2": 1}


def started(env, **options):
    view = to_pettingzoo(env, **options)
    view.reset(seed=0)
    return view


@pytest.mark.filterwarnings("error::UserWarning", "ignore:reset has no options")
@pytest.mark.parametrize("env", [Squad(), Fuse(), "MPE/simple_speaker_listener_v4"], ids=str)
def test_pettingzoos_checkers_pass(env):
    parallel_api_test(to_pettingzoo(env), num_cycles=30)
    parallel_seed_test(lambda: to_pettingzoo(env), num_cycles=30)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_converts_to_the_turn_by_turn_interface():
    view = to_pettingzoo("MPE/simple_speaker_listener_v4", render_mode="rgb_array")
    api_test(parallel_to_aec(view), num_cycles=30)
    view.reset()
    assert view.render().shape[2:] == (3,)


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("simple_speaker_listener_v4", {}),
        ("simple_world_comm_v3", {"continuous_actions": True}),
        ("simple_spread_v4", {"N": 12}),
    ],
)
def test_names_order_and_spaces_are_the_references(scenario, options):
    theirs = importlib.import_module(f"mpe2.{scenario}").parallel_env(**options)
    ours = to_pettingzoo(jvec.Wrapper(jvec.make(f"MPE/{scenario}")), **options)
    assert ours.possible_agents == theirs.possible_agents
    for name in theirs.possible_agents:
        assert ours.action_space(name) == theirs.action_space(name)
        assert ours.observation_space(name) == theirs.observation_space(name)


def test_each_agent_gets_its_own_part_of_what_jvec_plays():
    env = jvec.make("MPE/simple_speaker_listener_v4")
    state, view = jvec.reset(env, 0), started(env)
    state, step = jvec.step(env, state, {"speaker": [2], "listener": [4]})
    obs, rewards, *_ = view.step({"listener_0": 4, "speaker_0": 2})
    for group in ("speaker", "listener"):
        assert_alike(obs[f"{group}_0"], np.array(step.next_obs[group][0]))
        assert rewards[f"{group}_0"] == pytest.approx(step.reward[group][0])
    assert_alike(view.state(), np.concatenate([obs["speaker_0"], obs["listener_0"]]))
    assert view.state() in view.state_space


def test_an_agent_is_told_of_its_death_once_and_then_leaves():
    view = started(Squad())
    assert view.possible_agents == ["boss", *SCOUTS]
    assert view.action_space("scouts_1") == spaces.Discrete(3)
    for dying, moves in zip([*SCOUTS, "boss"], [1, 4, 3, None], strict=True):
        live = list(view.agents)
        unheard = {name: "ignored" for name in ORDERS if name not in live}
        obs, rewards, terminated, truncated, infos = scribble(view.step(ORDERS | unheard))
        assert list(obs) == list(infos) == live
        assert all(obs[name] in view.observation_space(name) for name in live)
        assert moves is None or obs[dying] == moves
        assert rewards == dict.fromkeys(live, 1.0)
        assert terminated == {name: name == dying for name in live}
        assert not any(truncated.values())
        assert view.agents == [name for name in live if name != dying]
    np.testing.assert_array_equal(obs["boss"][0], [2, -4])
    with pytest.warns(UserWarning, match="the episode is over"):
        assert view.step({}) == ({},) * 5
    assert list(view.reset()[0]) == view.agents == view.possible_agents


def test_time_truncates_only_those_who_live():
    view = started(Squad(max_steps=1))
    _, _, terminated, truncated, _ = view.step(ORDERS)
    assert terminated == {name: name == "scouts_0" for name in ORDERS}
    assert truncated == {name: name != "scouts_0" for name in ORDERS}
    assert view.agents == []


def test_each_agent_gets_its_own_mask():
    class Terse(Squad):
        def action_mask(self, world):
            return super().action_mask(world) | {"boss": None}

    _, infos = to_pettingzoo(Terse()).reset()
    masks = [{"action_mask": row} for row in 1 - np.eye(3, dtype=np.int8)]
    assert_alike(infos, dict(zip(ORDERS, [{}, *masks], strict=True)))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (ORDERS | {"scouts_1": 3}, "invalid action"),
        (ORDERS | {"scouts_1": 0.5}, r"actions\['scouts_1'\] should be int32\[\]"),
        (ORDERS | {"boss": {"aim": [np.nan, 0], "push": 1.0}}, "invalid action"),
        (ORDERS | {"boss": {"aim": [0, 0]}}, r"should be a dict of \['aim', 'push'\]"),
        (ORDERS | {"scout_1": 0}, "no agent 'scout_1'. Did you mean 'scouts_1'"),
        (dict.fromkeys(SCOUTS, 0), r"\['boss'\] got none"),
        ([0, 0, 0, 0], "must be a dict"),
    ],
)
def test_bad_actions_raise_and_change_nothing(actions, message):
    view = started(Squad())
    twin = pickle.loads(pickle.dumps(view))
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        view.step(actions)
    assert_alike(view.step(ORDERS), twin.step(ORDERS))


def test_environments_that_do_not_fit_are_explained():
    class Misnamed(Squad):
        @property
        def agent_names(self):
            return {"boss": "ann", "scouts": ("bo", "cy", "ann")}

    class Shared(Squad):
        def observe(self, world):
            return jnp.zeros(5)

    with pytest.raises(ValueError, match="a different name for each agent"):
        to_pettingzoo(Misnamed())
    with pytest.raises(ValueError, match="an observation for each agent"):
        to_pettingzoo(Shared())
    with pytest.raises(RuntimeError, match=r"call reset\(\) first"):
        to_pettingzoo(Squad()).step(ORDERS)
    with pytest.warns(UserWarning, match=r"ignores \['level'\]"):
        to_pettingzoo(Squad()).reset(options={"level": 1})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("id", "fps"), [("Taxi-v4", 4), ("MPE/simple_v3", 10)])
def test_pettingzoos_turn_by_turn_and_render_tests_pass(id, fps, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    api_test(parallel_to_aec(to_pettingzoo(id)), num_cycles=10)
    render_test(lambda render_mode: parallel_to_aec(to_pettingzoo(id, render_mode=render_mode)))
    assert to_pettingzoo(id).metadata["render_fps"] == fps
