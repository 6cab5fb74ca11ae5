"""One compile, whatever the weights and parameters; vmapped parameters; gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec

from helpers import Counter, Walk, assert_same, constant, count_compiles, play


class Linear(jvec.Policy):
    weights: jax.Array
    bias: float = 0.0

    def act(self, key, obs, memory):
        return (obs @ self.weights + self.bias > 0).astype(int), memory, None


@pytest.mark.parametrize("env", [Counter(2), Walk(), jvec.make("CartPole-v1")], ids=type)
def test_a_jitted_step_is_traced_once(env):
    traces = []

    @jax.jit
    def step(state):
        traces.append(state)
        return jvec.step(env, state, env.action_space.sample(jax.random.key(0)))[0]

    step(step(step(jvec.reset(env, 0, memory=0.0))))
    assert len(traces) == 1


def test_new_weights_and_parameters_do_not_recompile():
    env, weights = jvec.make("CartPole-v1"), jnp.ones(4)
    policies = [
        Linear(-weights),
        Linear(np.ones(4, np.float32), jnp.float32(1)),
        Linear(weights, 2.0),
    ]
    masses = [2, 2.0, np.float32(2), np.float64(2), jnp.float32(2), jnp.array(2.0)]
    state = jvec.reset(env, 0, 7)

    compiles = count_compiles()
    state, _ = jvec.rollout(env, Linear(weights), state, 3)
    assert compiles
    compiles.clear()
    for policy in policies:
        state, _ = jvec.rollout(env, policy, state, 3)
    for mass in masses:
        changed = env.replace(masscart=mass, max_steps=np.int64(9))
        state, _ = jvec.rollout(changed, Linear(weights), state, 3)
    assert compiles == []


def test_plain_python_loops_compile_once():
    env = Walk()

    def loop(seed):
        state = jvec.reset(env, seed, 2)
        for _ in range(3):
            state, _ = jvec.rollout(env, jvec.random_policy(env), state, 2)
            state, step = jvec.step(env, state, jvec.observe(env, state)["noise"])
            state = jvec.reset_where(env, state, step.done)

    loop(0)
    compiles = count_compiles()
    loop(1)
    assert compiles == []


def test_partial_policies():
    def push(force, key, obs):
        return force

    forces = [jnp.full(3, 0.1), jnp.full(3, 0.2)]
    assert_same(play(Walk(), 1, policy=functools.partial(push, forces[0])).action[0], forces[0])
    play(Walk(), 1, policy=jax.tree_util.Partial(push, forces[0]))
    compiles = count_compiles()
    traj = play(Walk(), 1, policy=jax.tree_util.Partial(push, forces[1]))
    assert compiles == []
    assert_same(traj.action[0], forces[1])


def test_vmapped_parameters_leave_nothing_stale():
    def first_step(mass):
        return play(jvec.make("CartPole-v1", masscart=mass), 1, policy=constant(1)).next_obs[0]

    masses = [0.1, 1.0, 100.0]
    together = jax.vmap(first_step)(jnp.array(masses))
    assert len(np.unique(together[:, 1])) == 3
    assert_same(together, jnp.stack([first_step(mass) for mass in masses]))


def test_vmap_over_stacked_environments():
    envs = jax.tree.map(lambda *x: jnp.array(x), Counter(2), Counter(3))
    assert jax.vmap(lambda env: play(env, 4).obs)(envs).tolist() == [[0, 1, 0, 1], [0, 1, 2, 0]]


def test_the_random_policy_follows_traced_bounds():
    def largest(torque):
        return abs(play(jvec.make("Pendulum-v1", max_torque=torque), 200).action).max()

    np.testing.assert_allclose(jax.vmap(largest)(jnp.array([1.0, 5.0])), [1, 5], rtol=0.03)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("id", "options", "field"),
    [
        ("CartPole-v1", {}, "masspole"),
        ("Pendulum-v1", {}, "g"),
        ("Acrobot-v1", {}, "link_mass_2"),
        ("MountainCar-v0", {}, "gravity"),
        ("MountainCarContinuous-v0", {}, "power"),
        ("MPE/simple_spread_v4", {"continuous_actions": True, "agent_size": 0.4}, "damping"),
    ],
)
def test_gradients_match_finite_differences(id, options, field):
    base = jvec.make(id, max_steps=6, **options)  # so that the gradient also crosses a reset

    def score(scales):
        env = base.replace(**{field: scales[0] * getattr(base, field)})

        def policy(key, obs):
            action = env.action_space.sample(key)
            return action * 0.5 * scales[1] if isinstance(env.action_space, jvec.Box) else action

        traj = play(env, 10, 3, policy)
        return traj.reward.sum() + (traj.next_obs**2).sum()

    both = jax.jit(jax.value_and_grad(score))
    point, nudges = np.ones(2), 1e-6 * np.eye(2)
    expected = [(both(point + nudge)[0] - both(point - nudge)[0]) / 2e-6 for nudge in nudges]
    assert abs(expected[0]) > 1e-3
    np.testing.assert_allclose(both(point)[1], expected, rtol=1e-4, atol=1e-6)
