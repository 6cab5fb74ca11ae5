import jax
import numpy as np
import pytest
from craftax.craftax_env import make_craftax_env_from_name
from replay import count_distinct, for_each, played

import jvec
from jvec.interop import from_craftax, from_gymnax

from helpers import assert_same

NAME = "Craftax-Classic-Symbolic-v1"


def test_classic_equals_craftax_in_a_kernel_and_its_clock_truncates():
    """Zombies are everywhere, so that some players die, before the limit or on it."""
    options = {"spawn_zombie_base_chance": 1.0, "max_zombies": 9, "map_size": (32, 32)}
    env = jvec.make(f"craftax/{NAME}", max_steps=30, **options)
    assert jvec.explain(env).startswith("kernel")
    game = played(env, 64, 8)
    step, native = game.step, env.native
    params = native.default_params.replace(max_timesteps=30, spawn_zombie_base_chance=1.0)

    def replay(key, state, action):
        return native.step(jax.random.wrap_key_data(key), state, action, params)

    obs, after, reward, done, info = for_each(replay, game.key, game.before, step.action)
    assert_same((step.next_obs, step.reward, step.done, step.info), (obs, reward, done, info), 1e-3)
    goes_on = ~step.done[:-8]
    assert_same(*jax.tree.map(lambda x: x[goes_on], (game.before.map[8:], after.map[:-8])), 0)
    is_dead = after.player_health <= 0
    assert_same((step.terminated, step.truncated), (is_dead, (step.t == 29) & ~is_dead))
    assert (step.terminated.any(), step.truncated.any()) == (True, True)
    assert count_distinct(game.before.map[step.t == 0]) == np.sum(step.t == 0)


def test_an_object_that_resets_itself_is_adapted_too():
    native = make_craftax_env_from_name(NAME, auto_reset=True)
    env = from_craftax(native)
    assert (env.max_steps, env.action_space) == (10_000, jvec.Discrete(17))
    with pytest.raises(TypeError, match="use from_craftax"):
        from_gymnax(native)
    with pytest.raises(TypeError, match="Craftax environment or its name"):
        from_craftax(None)
