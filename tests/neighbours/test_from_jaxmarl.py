import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
import pytest
from jaxmarl.environments import SwitchRiddle, spaces
from jaxmarl.environments.mabrax.mabrax_env import MABraxEnv
from jaxmarl.wrappers.baselines import LogWrapper
from replay import for_each, play_once, played

import jvec
from jvec.interop import from_jaxmarl

from helpers import assert_same


def by_name(env, grouped):
    """Arrays of `[rows, agent, ...]` for each group, as JaxMARL's dict."""
    names = env.agent_names
    if not isinstance(names, dict):
        names, grouped = {"all": names}, {"all": grouped}
    return {name: grouped[g][:, i] for g in names for i, name in enumerate(names[g])}


def replay(native, env, game):
    """Check the steps against JaxMARL's. Return its observations, states and end flags."""
    step = game.step
    obs, state, rewards, dones, info = for_each(
        native.step_env, game.key, game.before, by_name(env, step.action)
    )
    assert_same(by_name(env, step.next_obs), {name: obs[name] for name in native.agents})
    rewards = {name: rewards[name].astype(np.float32) for name in native.agents}
    assert_same(by_name(env, step.reward), rewards)
    theirs = {name: x for name, x in step.info.items() if name != "won"}  # SMAX has no such entry
    assert_same((step.done, theirs), (dones["__all__"], info))
    return obs, state, dones


def test_unlike_agents_become_groups_and_the_clock_truncates():
    native = jaxmarl.make("MPE_simple_tag_v3", max_steps=3)
    env = from_jaxmarl(native)
    assert env.action_space == {"adversary": jvec.Discrete(5, 3), "agent": jvec.Discrete(5, 1)}
    game = played(env, 9, 2)
    replay(native, env, game)

    step = game.step
    assert env.max_steps == 4  # JaxMARL's particles take a step more than they say
    assert_same(step.truncated, step.t == 3)
    assert not any(flags.any() for flags in step.terminated.values())
    assert game.mask is None
    seen = by_name(env, step.obs)
    assert_same(game.global_state, np.concatenate([seen[name] for name in native.agents], 1))


def test_smax_has_deaths_masks_and_a_world_state():
    options = {"num_allies": 2, "num_enemies": 2, "map_width": 8, "map_height": 8, "max_steps": 7}
    native = jaxmarl.make("HeuristicEnemySMAX", **options)
    env = from_jaxmarl(native)
    game = played(env, 16, 16)
    obs, after, _ = replay(native, env, game)

    step, alive = game.step, after.state.unit_alive
    is_decided = ~alive[:, :2].any(1) | ~alive[:, 2:].any(1)
    assert_same(step.terminated, ~alive[:, :2] | is_decided[:, None])
    assert_same(step.truncated, (step.t == 7) & ~is_decided)
    assert_same(step.alive, game.before.state.unit_alive[:, :2])
    assert_same(step.info["won"], is_decided & alive[:, :2].any(1))
    assert step.truncated.any()
    assert is_decided[step.t == 7].any()
    assert not step.alive.all()
    assert_same(step.info["won"], step.reward[:, 0] >= 1)  # as JaxMARL's baselines count it

    legal = for_each(native.get_avail_actions, game.before)
    assert_same(by_name(env, game.mask), {name: mask == 1 for name, mask in legal.items()})
    goes_on = ~step.done[:-16]
    assert_same(game.global_state[16:][goes_on], obs["world_state"][:-16][goes_on])


def test_an_ending_on_the_limit_step_terminates():
    native = jaxmarl.make("switch_riddle")
    env = from_jaxmarl(native)
    game = played(env, 24, 64)
    replay(native, env, game)

    step = game.step
    told = step.action[np.arange(len(step.t)), game.before.agent_in_room] == 2
    assert_same((step.terminated.all(1), step.truncated), (told, (step.t == 5) & ~told))
    assert told[step.t == 5].any()
    assert step.truncated.any()


def test_another_packages_environment_keeps_its_own_clock_and_what_depends_on_it():
    class Hurried(SwitchRiddle):
        def action_space(self, agent):
            return spaces.MultiDiscrete([2, 3])

        def step_env(self, key, state, actions):
            moves = {name: action[0] for name, action in actions.items()}
            obs, state, _, dones, info = super().step_env(key, state, moves)
            return obs, state, dict.fromkeys(self.agents, self.max_steps - state.step), dones, info

    env = from_jaxmarl(Hurried())
    assert (env.max_steps, env.action_space) == (None, (jvec.Discrete(2, 3), jvec.Discrete(3, 3)))
    step = play_once(env, 6)
    assert step.reward[:, 0].tolist() == [5, 4, 3, 2, 1, 0]
    assert step.truncated.tolist() == [False] * 5 + [True]


def test_a_repeated_game_is_truncated():
    env = from_jaxmarl("coin_game", num_inner_steps=2, num_outer_steps=2)
    assert (env.max_steps, env.agent_names) == (4, ("0", "1"))
    step = play_once(env, 4)
    assert step.truncated.tolist() == [False, False, False, True]
    assert not step.terminated.any()


def test_the_auto_reset_inside_mabrax_is_bypassed():
    with pytest.warns(DeprecationWarning, match="MABrax"):
        native = MABraxEnv(
            "fast",
            episode_length=3,
            agent_obs_mapping={"agent_0": jnp.array([0, 1]), "agent_1": jnp.array([1])},
            agent_action_mapping={"agent_0": jnp.array([0]), "agent_1": jnp.array([0])},
        )
    env = from_jaxmarl(native)
    assert env.agent_names == {"agent_0": ("agent_0",), "agent_1": ("agent_1",)}  # unlike sights

    step = play_once(env, 3, policy=lambda key, obs: dict.fromkeys(obs, jnp.ones((1, 1))))
    assert step.truncated.tolist() == [False, False, True]
    assert (np.diff(step.next_obs["agent_1"][:, 0, 0]) > 0).all()  # ever faster


def test_agents_keep_their_order():
    env = from_jaxmarl("switch_riddle", num_agents=12)
    assert env.agent_names == tuple(f"agent_{i}" for i in range(12))
    game = played(env, 1, 32)
    assert_same(game.step.obs[..., 0].argmax(1).astype(np.int32), game.before.agent_in_room)


def test_hanabis_legal_moves_are_its_mask():
    env = from_jaxmarl("hanabi")
    mask = jax.eval_shape(lambda key: env.action_mask(env.reset(key)), jax.random.key(0))
    assert (mask.shape, mask.dtype) == ((2, 21), bool)


def test_bad_input():
    with pytest.raises(ValueError, match="Did you mean 'SMAX'"):
        from_jaxmarl("smax")
    with pytest.raises(TypeError, match="LogWrapper defines no step_env"):
        from_jaxmarl(LogWrapper(SwitchRiddle()))
    with pytest.raises(TypeError, match="does not keep to JaxMARL's interface"):
        from_jaxmarl("storm_2p")
    with pytest.raises(ValueError, match="stops by itself after 26 steps"):
        from_jaxmarl("MPE_simple_v3").replace(max_steps=100)
