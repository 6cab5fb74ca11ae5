import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers.purerl import FlattenObservationWrapper, LogWrapper

import jvec
from jvec.interop import to_gymnax

from helpers import Counter, Squad, assert_same, count_compiles
from view_checks import Fuse


class Slide(jvec.Env):
    """Moves by `scale` times the action, plus noise, from a uniform start. Pays 1 a step."""

    scale: float = 0.5

    @property
    def action_space(self):
        return jvec.Box(-1, 1, ())

    def reset(self, key):
        return jvec.random.uniform(key)

    def step(self, key, world, action):
        return world + self.scale * action + jvec.random.uniform(key), 1.0, False

    def observe(self, world):
        return jnp.full((2, 2), world)


def play(env, params, actions):
    """What each step returns, less the state: `[time, world, ...]`. Written as PureJaxRL does."""

    def step(state, turn):
        keys = jax.random.split(turn[0], actions.shape[1])
        obs, state, *rest = jax.vmap(env.step, (0, 0, 0, None))(keys, state, turn[1], params)
        return state, (obs, *rest)

    starts, steps = jax.random.split(jax.random.PRNGKey(0))
    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(starts, actions.shape[1]), params)
    return jax.lax.scan(step, state, (jax.random.split(steps, len(actions)), actions))[1]


def test_a_step_equals_gymnaxs_own_cartpole():
    (ours, our_params), (theirs, params) = to_gymnax("CartPole-v1"), gymnax.make("CartPole-v1")
    assert isinstance(ours, gymnax.environments.environment.Environment)
    assert our_params.max_steps_in_episode == params.max_steps_in_episode
    assert ours.num_actions == ours.action_space(our_params).n == theirs.num_actions
    key = jax.random.key(0)
    our_state, state = ours.reset(key, our_params)[1], theirs.reset(key, params)[1]
    # Going on, falling, out of time, and both at once.
    for theta, time in [(0.1, 0), (0.208, 0), (0.1, 499), (0.208, 499)]:
        start = dict(zip(our_state.world._fields, jnp.array([0.5, -1, theta, 0.2]), strict=True))
        world, time = our_state.world._replace(**start), jnp.int32(time)
        _, after, *got = ours.step(key, our_state.replace(world=world, time=time), 1, our_params)
        _, their_after, *expected = theirs.step(key, state.replace(**start, time=time), 1, params)
        assert_same((after.time, got), (their_after.time, expected))


@pytest.mark.parametrize("step_values", [5, 6])
def test_episodes_restart_in_the_same_step(step_values):
    obs, reward, *ends, info = play(
        *to_gymnax(Counter(), step_values=step_values), jnp.zeros((4, 1), int)
    )
    assert obs.ravel().tolist() == [1, 2, 0, 1]
    assert info["final_observation"].ravel().tolist() == [1, 2, 3, 1]
    assert reward.ravel().tolist() == info["discount"].ravel().tolist() == [1] * 4
    expected = [[False] * 4, [False, False, True, False]]
    assert [flag.ravel().tolist() for flag in ends] == expected[6 - step_values :]


def test_gymnaxs_wrappers_work_and_every_start_is_fresh():
    env, params = to_gymnax(Slide(), max_steps=2)
    env = LogWrapper(FlattenObservationWrapper(env))
    obs, _, _, truncated, info = play(env, params, jnp.ones((6, 8)))
    assert obs.shape[2:] == env.observation_space(params).shape == (4,)
    assert info["returned_episode_returns"][truncated].tolist() == [2] * 24
    assert len(np.unique(obs[truncated][:, 0])) == 24


def test_the_key_of_each_call_decides_its_noise():
    env, params = to_gymnax(Slide())
    _, state = env.reset(jax.random.key(0), params)
    worlds = [env.step(jax.random.key(seed), state, 0.0)[1].world for seed in (1, 1, 2)]
    assert worlds[0] == worlds[1] != worlds[2]


def test_parameters_are_replaced_without_a_recompile_and_can_be_swept():
    env, params = to_gymnax(Fuse())
    key = jax.random.key(0)
    _, state = env.reset(key, params)
    assert [bool(flag) for flag in env.step(key, state, 1, params)[3:5]] == [False, False]
    compiles = count_compiles()
    changed = params.replace(top=0, max_steps_in_episode=1)
    flags = env.step(key, state, 1, changed)[3:5]
    assert not compiles
    assert (changed.top, *flags) == (0, True, True)
    sweep = jax.vmap(lambda top: env.step(key, state, 1, params.replace(top=top))[3])
    assert sweep(jnp.array([0.0, 9.0])).tolist() == [True, False]


def test_gradients_flow_only_on_request():
    def slope(env):
        return jax.jit(jax.grad(lambda x: env.step(key, env.reset(key)[1], x)[0][0, 0]))(0.0)

    (env, _), key = to_gymnax(Slide()), jax.random.key(0)
    assert (slope(env), slope(env.with_transition_gradients())) == (0, 0.5)


def test_nested_spaces_sample_what_step_takes():
    class Console(Counter):
        @property
        def action_space(self):
            return {
                "keys": jvec.Discrete(2, 64),
                "rest": (jvec.Box(0, np.inf, 2), jvec.Discrete(3)),
            }

    env, params = to_gymnax(Console())
    space, key = env.action_space(params), jax.random.key(0)
    assert isinstance(space.spaces["rest"].spaces[0], spaces.Box)
    action = jax.jit(space.sample)(key)
    assert jax.jit(space.contains)(action)
    assert set(action["keys"].tolist()) == {0, 1}
    assert env.step(key, env.reset(key)[1], action)[2] == 1


def test_a_bad_action_pays_nan_or_raises():
    env, _ = to_gymnax(Counter())
    key = jax.random.key(0)
    _, state = env.reset(key)
    for action in (2, -1, np.int64(2**32)):
        assert np.isnan(env.step(key, state, action)[2])
    for action in (0.5, [0, 1]):
        with pytest.raises((TypeError, ValueError), match=r"action should be int32\[\]"):
            env.step(key, state, action)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: to_gymnax(Squad()), "to_pettingzoo"),
        (lambda: to_gymnax(Fuse(), step_values=4), "must be 5 or 6"),
        (lambda: to_gymnax(Fuse())[1].replace(tpo=1.0), "Did you mean 'top'"),
        (lambda: to_gymnax(Fuse())[1].tpo, "no parameter 'tpo'"),
        (lambda: to_gymnax(Fuse())[0].reset(0, to_gymnax(Slide())[1]), "params must be those"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        mistake()


def test_a_vmapped_step_is_a_kernel():
    def run(backend):
        view = to_gymnax(Slide(max_steps=3), backend=backend)
        return jax.jit(lambda: play(*view, jnp.ones((7, 19))))

    assert ["jvec_kernel" in run(b).lower().as_text() for b in ("auto", "xla")] == [True, False]
    assert_same(run("kernel")(), run("xla")())
