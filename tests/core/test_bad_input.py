"""Mistakes give errors that name the cause, or a NaN reward; never a score."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jvec

from helpers import Counter, CountingPolicy, Squad, Walk, constant, play

CARTPOLE, PENDULUM = jvec.make("CartPole-v1"), jvec.make("Pendulum-v1")


@pytest.mark.parametrize(
    ("env", "action", "error", "message"),
    [
        (CARTPOLE, 0.5, TypeError, r"CartPole: action should be int32\[\], got float32\[\]"),
        (CARTPOLE, np.nan, TypeError, "got float32"),
        (CARTPOLE, [0, 1], ValueError, r"got int32\[2\]"),
        (jvec.make("Acrobot-v1"), True, TypeError, "got bool"),
        (PENDULUM, 1.0, ValueError, r"should be float32\[1\], got float32\[\]"),
        (PENDULUM, [1], TypeError, r"got int32\[1\]"),
        (Squad(), {"scouts": jnp.zeros(3, int)}, TypeError, "wrong structure: expected {boss"),
        (
            Squad(),
            {"boss": {"aim": [0.0], "push": 1.0}, "scouts": [0, 0, 0]},
            ValueError,
            r"Squad: action\['boss'\]\['aim'\] should be float32\[2\], got float32\[1\]",
        ),
    ],
)
def test_malformed_actions(env, action, error, message):
    with pytest.raises(error, match=message):
        jvec.step(env, jvec.reset(env, 0), action)


def test_one_action_is_not_broadcast_to_a_batch():
    with pytest.raises(ValueError, match=r"int32\[4\], got int32\[\].*batch shape is \(4,\)"):
        jvec.step(CARTPOLE, jvec.reset(CARTPOLE, 0, 4), 1)


@pytest.mark.parametrize(
    ("env", "good", "bad"),
    [(CARTPOLE, 1, bad) for bad in (7, 2, -1, 2**32, 2**32 + 1)]
    + [(PENDULUM, [9.0], [bad]) for bad in (np.nan, np.inf, -np.inf)],
)
def test_an_invalid_action_makes_that_reward_nan_in_that_world_alone(env, good, bad):
    state, step = jvec.step(env, jvec.reset(env, 0, 3), np.array([good, bad, good]))
    assert np.isnan(step.reward).tolist() == [False, True, False]
    _, step = jvec.step(env, state, np.array([good] * 3))
    assert np.isfinite(step.reward).all()
    assert np.isnan(step.episode_return).tolist() == [False, True, False]


def test_a_nan_return_ends_with_its_episode():
    traj = play(Counter(2), 4, policy=lambda key, obs: 5 * obs)
    assert np.isnan(traj.episode_return).tolist() == [False, True, False, True]


def test_booleans_are_choices_where_there_are_two():
    traj = play(CARTPOLE, 3, policy=lambda key, obs: obs[2] > 0)
    assert traj.action.dtype == jnp.int32
    assert traj.reward.tolist() == [1, 1, 1]


def test_checked_mode_names_the_world_and_the_step():
    env = Counter(9)
    state = jvec.reset(env, 0, (2, 3)).replace(world=jnp.array([[0, 0, 0], [0, 0, 3]]))

    def run(state, length):
        return jvec.rollout(env, lambda key, obs: 7 * (obs == 5), state, length, checked=True)

    run(state, 2)
    with pytest.raises(ValueError, match=r"Counter: invalid action .* world \[1, 2\] at step 2"):
        run(state, 4)
    error, _ = jax.jit(checkify.checkify(lambda state: run(state, 4)))(state)
    assert "world [1, 2] at step 2" in error.get()
    with pytest.raises(ValueError, match=r"world \[0, 1\]"):
        jvec.step(env, state, [[0, 2, 0], [0, 0, 0]], checked=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jvec.reset(Counter(), 0, 0), ValueError, "batch_shape must be at least 1, got 0"),
        (lambda: jvec.reset(Counter(), 0, (2, -1)), ValueError, "batch_shape must be at least 1"),
        (lambda: jvec.reset(Counter(), 0, 2.0), TypeError, "batch_shape must be an integer"),
        (lambda: jvec.reset(Counter(), 0.5), TypeError, "key must be"),
        (lambda: jvec.reset(Counter(), jnp.arange(3)), TypeError, "For several seeds"),
        (lambda: jvec.reset(Counter(), 2**32), ValueError, "another seed"),
        (
            lambda: jvec.reset(Counter(), jax.random.split(jax.random.key(0)), 2),
            ValueError,
            "one key",
        ),
        (
            lambda: jvec.reset(Counter(), jax.random.split(jax.random.key(0), 0)),
            ValueError,
            "no worlds",
        ),
        (lambda: jvec.reset(Counter, 0), TypeError, r"make an instance with Counter\(\)"),
        (lambda: jvec.reset("CartPole-v1", 0), TypeError, "use jvec.make"),
        (lambda: jvec.reset(Counter(0), 0), ValueError, "max_steps must be at least 1"),
        (lambda: jvec.reset(Walk(scale=jnp.ones(3)), 0), ValueError, "scale must be a scalar"),
        (lambda: play(Counter(), 0), ValueError, "length must be at least 1"),
        (lambda: jax.jit(lambda n: play(Counter(), n))(3), TypeError, "length sets a shape"),
        (lambda: play(Counter(), 1, record="reward"), TypeError, "record must be a function"),
        (lambda: jvec.observe(Counter(), (1, 2)), TypeError, "state must be the State"),
        (
            lambda: jvec.reset_where(Counter(), jvec.reset(Counter(), 0, 3), jnp.array([0, 2, 1])),
            TypeError,
            r"mask should be bool\[3\], got int32\[3\]",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_state_from_another_environment():
    state = jvec.reset(jvec.make("MountainCarContinuous-v0"), 0)  # its worlds look the same
    with pytest.raises(ValueError, match="made for MountainCarContinuous, not MountainCar"):
        jvec.step(jvec.make("MountainCar-v0"), state, 0)
    state = jvec.reset(jvec.make("MPE/simple_spread_v4", N=2), 0)
    with pytest.raises(ValueError, match=r"state.world.position should be float32\[3, 2\]"):
        jvec.observe(jvec.make("MPE/simple_spread_v4"), state)


class Forgetful(jvec.Policy):
    def act(self, key, obs):
        return 0


class Terse(jvec.Policy):
    name: str | None = None

    def act(self, key, obs, memory):
        return 0


class Hoarder(jvec.Policy):
    def act(self, key, obs, memory):
        return 0, obs, None


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: 0, r"must take \(key, obs\), but it takes \(obs\)"),
        (lambda obs, key: 0, r"must take \(key, obs\), but it takes \(obs, key\)"),
        (lambda key, obs, memory: 0, r"must take \(key, obs\)"),
        (lambda key, obs: (0, 1), "the policy's action has the wrong structure"),
        (lambda key, obs: 0.5, "the policy's action should be int32"),
        (Forgetful(), r"Forgetful.act must take \(key, obs, memory\)"),
        (Terse(), r"Terse.act must return \(action, memory, extras\)"),
        (Terse("name"), "pytree_node=False"),
        (Terse, "an instance of jvec.Policy"),
        (Hoarder(), "Give jvec.reset one world's initial memory="),
        (CountingPolicy(), "Memory is None unless jvec.reset is given memory="),
        (jvec.random_policy, r"random_policy\(env\)"),
        (3, "policy must be a function"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(TypeError, match=message):
        play(Counter(), 2, policy=policy)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        (
            lambda w: ({"x": w["x"] + 0.5}, 1.0, False),
            TypeError,
            r"world\['x'\] should be int32\[\]",
        ),
        (
            lambda w: ({"x": w["x"][None]}, 1.0, False),
            ValueError,
            r"world\['x'\] .* got int32\[1\]",
        ),
        (lambda w: ({"y": w["x"]}, 1.0, False), TypeError, "world has the wrong structure"),
        (lambda w: (w, w, 1.0, False), TypeError, r"must return \(world, reward, terminated\)"),
        (lambda w: (w, 1.0, 0.0), TypeError, r"terminated should be bool\[\]"),
        (lambda w: (w, 1.0, jnp.zeros(2, bool)), ValueError, r"terminated should be bool\[\]"),
        (lambda w: (w, jnp.ones(1), False), ValueError, "does not match the agents"),
        (lambda w: (w, {"a": 1.0}, False), ValueError, "does not match the agents"),
        (lambda w: (w, None, False), TypeError, "reward should hold a number"),
    ],
)
def test_reset_and_step_disagree(result, error, message):
    class Broken(Counter):
        def reset(self, key):
            return {"x": 0}

        def step(self, key, world, action):
            return result(world)

    with pytest.raises(error, match=f"Broken.step.*{message}"):
        play(Broken(), 1)


def test_a_traced_field_used_as_a_shape_gets_advice():
    class Sized(Counter):
        size: int = 3

        def reset(self, key):
            return jnp.zeros(self.size)

    with pytest.raises(TypeError, match="static=True"):
        jvec.reset(Sized(), 0)


def test_work_that_cannot_fit_is_refused():
    with pytest.raises(
        MemoryError, match=r"10,000,000 steps of 100,000 worlds needs 5\d TB.*record="
    ):
        play(CARTPOLE, 10**7, 10**5)
    with pytest.raises(MemoryError, match=r"worlds needs .* TB.*smaller batch_shape"):
        jvec.reset(CARTPOLE, 0, (10**6, 10**6))


def test_under_jit_a_huge_trajectory_may_yet_be_dropped_so_it_only_warns():
    with pytest.warns(UserWarning, match="record="):
        jax.eval_shape(lambda: play(CARTPOLE, 10**7, 10**5, constant(0)))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Breakout-MinAtar", "MinAtar/Breakout-v0' or 'MinAtar/Breakout-v1"),
        ("minatar-space_invaders", "MinAtar/SpaceInvaders-v0"),
        ("MPE_simple_spread_v3", "MPE/simple_spread_v4"),
        ("Navix-DoorKey-8x8-v0", "MiniGrid/DoorKey-v0"),
        ("Catch-bsuite", "Catch-v0"),
        ("MountainCarContinous-v0", "MountainCarContinuous-v0"),
    ],
)
def test_another_librarys_spelling_suggests_ours(theirs, ours):
    with pytest.raises(ValueError, match=f"Did you mean '{ours}'"):
        jvec.make(theirs)
