import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.environments.classic_control import CartPole
from gymnax.wrappers.purerl import FlattenObservationWrapper
from replay import count_distinct, for_each, play_once, played, run_once

import jvec
from jvec.interop import from_gymnax
from jvec.testing import check_env

from helpers import assert_same, constant, count_compiles, play


def test_cartpole_equals_the_native_step_and_falls_on_the_limit_step_terminate():
    native, params = gymnax.make("CartPole-v1")
    params = params.replace(max_steps_in_episode=12, gravity=12.0)
    game = played(from_gymnax(native, params), 40, 32)
    step = game.step

    _, _, reward, terminated, out_of_time, info = for_each(
        lambda *row: native.step(*row, params), game.key, game.before, step.action
    )
    assert_same(step.next_obs, info["final_observation"])
    assert_same((step.reward, step.terminated), (reward, terminated))
    assert_same(step.truncated, out_of_time & ~terminated)
    assert_same(step.info, {"discount": info["discount"]})
    assert (terminated & out_of_time).any()
    assert set(step.t[step.truncated]) == {11}
    starts = step.obs[step.t == 0]
    assert count_distinct(starts) == len(starts) > 100
    assert np.abs(starts).max() <= 0.05


@pytest.mark.parametrize(
    "id", ["Pendulum-v1", "FrozenLake-misc", "BernoulliBandit-misc", "DiscountingChain-bsuite"]
)
def test_equal_to_the_native_transition(id):
    """Continuous; noisy with a discrete observation; a float limit; a limit that is observed."""
    native, params = gymnax.make(id)
    params = params.replace(max_steps_in_episode=type(params.max_steps_in_episode)(4))
    game = played(from_gymnax(id).replace(max_steps=4), 9, 4)
    step = game.step

    obs, _, reward, terminated, _ = for_each(
        lambda *row: native.step_env(*row, params), game.key, game.before, step.action
    )
    assert_same((step.next_obs, step.reward), (obs, reward.astype(np.float32)))
    assert_same(step.terminated, terminated)
    assert_same(step.truncated, (step.t == 3) & ~terminated)


def test_spaces():
    assert from_gymnax("FrozenLake-misc").observation_space == jvec.Discrete(16)
    assert from_gymnax("Pendulum-v1").replace(max_torque=3).action_space == jvec.Box(-3, 3, 1)


def test_keeps_the_contract():
    env = from_gymnax("MemoryChain-bsuite")  # it breaks the bounds that it declares
    check_env(env, steps=8, skip=["purity", "jit", "vmap", "x64"])  # the slowest to compile


def test_nested_actions_and_a_truncation_of_its_own():
    class Steered(CartPole):
        def action_space(self, params):
            return spaces.Dict({"push": spaces.Tuple([spaces.Discrete(2)])})

        def step_env(self, key, state, action, params):
            return super().step_env(key, state, action["push"][0], params)

        def is_truncated(self, state, params):
            return state.time == 2

    env = from_gymnax(Steered())
    assert env.action_space == {"push": (jvec.Discrete(2),)}
    assert play_once(env, 4).truncated.tolist() == [False, True, False, True]


def test_new_adapters_and_parameters_do_not_recompile():
    policy = constant(1)
    first = play(from_gymnax("CartPole-v1"), 3, 2, policy)
    others = [
        from_gymnax(*gymnax.make("CartPole-v1")),
        from_gymnax("CartPole-v1").replace(force_mag=5, max_steps=2),
    ]
    compiles = count_compiles()
    same, weaker = (play(env, 3, 2, policy) for env in others)
    assert not compiles
    assert_same(same, first)
    assert (np.asarray(weaker.next_obs)[0, :, 1] < np.asarray(first.next_obs)[0, :, 1]).all()
    assert np.asarray(weaker.truncated)[1].all()


def test_parameters_can_be_randomised():
    def draw(key):
        return {"max_steps_in_episode": jvec.random.randint(key, (), 1, 4), "g": 0.0}

    step = play_once(jvec.Randomize(from_gymnax("Pendulum-v1"), draw), 9, 8, constant(jnp.zeros(1)))
    assert set(step.t[step.done]) == {0, 1, 2}
    assert_same(step.next_obs[..., 2], step.obs[..., 2])  # no gravity, so a constant speed


def test_the_limit_stays_in_step_with_the_params():
    env = from_gymnax("CartPole-v1")
    assert env.max_steps == 500
    shorter = env.replace(max_steps=7)
    assert shorter.replace(params=shorter.params.replace(gravity=1.0)).max_steps == 7
    assert shorter.replace(params=env.params).max_steps == 500

    endless = from_gymnax("Pendulum-v1").replace(max_steps=None)
    assert not play_once(endless, 201).done.any()


def test_gradients_flow_where_gymnax_allows_them():
    native, params = gymnax.make("Pendulum-v1")
    env = from_gymnax(native.with_transition_gradients())

    def speed(torque):
        return jvec.step(env, jvec.reset(env, 0), torque)[1].next_obs[2]

    slope = 3 / (params.m * params.l**2) * params.dt
    np.testing.assert_allclose(run_once(jax.grad(speed), np.zeros(1)), [slope], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: from_gymnax("Cartpol-v1"), ValueError, "Did you mean 'CartPole-v1'"),
        (lambda: from_gymnax("CartPole-v1", gravity=1.0), TypeError, "call replace"),
        (lambda: from_gymnax(CartPole(), size=3), TypeError, "need an id"),
        (lambda: from_gymnax(gymnax.make("CartPole-v1")), TypeError, "params apart"),
        (lambda: from_gymnax(CartPole), TypeError, "gymnax environment or its id"),
        (lambda: from_gymnax(jvec.make("CartPole-v1")), TypeError, "gymnax environment or its id"),
        (lambda: from_gymnax(FlattenObservationWrapper(CartPole())), TypeError, "jvec.wrappers"),
        (lambda: from_gymnax(CartPole(), gymnax.make("Pendulum-v1")[1]), TypeError, "params must"),
        (lambda: from_gymnax(CartPole()).replace(gravty=1.0), TypeError, "mean 'gravity'"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "id", ["Acrobot-v1", "Pendulum-v1", "FourRooms-misc", "Catch-bsuite", "Asterix-MinAtar"]
)
def test_it_runs_in_a_kernel_as_on_xla(id):
    env = from_gymnax(id).replace(max_steps=12)
    policy, state = jvec.random_policy(env), jvec.reset(env, 0, 19)
    for _ in range(30):
        expected = jvec.rollout(env, policy, state, 1, backend="xla")
        state, _ = got = jvec.rollout(env, policy, state, 1, backend="kernel")
        assert_same(got, expected)
