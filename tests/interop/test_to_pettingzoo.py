import importlib
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, render_test
from pettingzoo.utils import parallel_to_aec

import jvec
from jvec.interop import to_pettingzoo, to_pettingzoo_aec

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


def test_the_dead_stay_and_are_paid_until_the_episode_ends():
    view = started(Squad())
    assert view.possible_agents == ["boss", *SCOUTS]
    assert view.action_space("scouts_1") == spaces.Discrete(3)
    live = list(ORDERS)
    for dying, moves in zip([*SCOUTS, "boss"], [1, 4, 3, None], strict=True):
        assert view.agents == list(ORDERS)
        # The dead need no action, and any that they are given is ignored.
        given = {"scouts_0": "ignored"} | {name: ORDERS[name] for name in live}
        obs, rewards, terminated, truncated, infos = scribble(view.step(given))
        live.remove(dying)
        assert [name for name in ORDERS if infos[name]["alive"]] == live
        assert all(obs[name] in view.observation_space(name) for name in ORDERS)
        assert moves is None or obs[dying] == moves
        assert rewards == dict.fromkeys(ORDERS, 1.0)
        assert terminated == dict.fromkeys(ORDERS, not live)
        assert not any(truncated.values())
    np.testing.assert_array_equal(obs["boss"][0], [2, -4])
    with pytest.warns(UserWarning, match="the episode is over"):
        assert view.step({}) == ({},) * 5
    assert list(view.reset()[0]) == view.agents == view.possible_agents


@pytest.mark.slow
def test_both_views_give_battle_the_returns_of_evaluate():
    env = jvec.make("Battle-v0", num_archers=0, num_healers=0, size=4, knight_health=6.0)

    def choose(obs):  # strike the first enemy in reach, or else go forward
        in_reach = obs[..., -2:] > 0
        return in_reach.any(-1) * (4 + in_reach.argmax(-1)) + 1

    seeds, paid_when_dead = range(4), 0
    expected = jvec.evaluate(env, lambda key, obs: jax.tree.map(choose, obs), seeds).returns
    view, in_turns = to_pettingzoo(env), to_pettingzoo_aec(env)
    for seed in seeds:
        (obs, infos), returns = view.reset(seed), dict.fromkeys(view.possible_agents, 0.0)
        while view.agents:
            dead = [name for name in view.agents if not infos[name]["alive"]]
            obs, rewards, *_, infos = view.step({name: choose(obs[name]) for name in view.agents})
            returns = {name: total + rewards[name] for name, total in returns.items()}
            paid_when_dead += sum(abs(rewards[name]) for name in dead)
        np.testing.assert_allclose(list(returns.values()), expected["knights"][seed], atol=1e-5)

        in_turns.reset(seed)
        for name in in_turns.agent_iter():
            seen, reward, terminated, truncated, _ = in_turns.last()
            returns[name] -= reward
            in_turns.step(None if terminated or truncated else choose(seen["observation"]))
        np.testing.assert_allclose(list(returns.values()), 0, atol=1e-6)
    assert paid_when_dead > 0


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
    masks = [{"action_mask": row, "alive": True} for row in 1 - np.eye(3, dtype=np.int8)]
    assert_alike(infos, dict(zip(ORDERS, [{"alive": True}, *masks], strict=True)))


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
