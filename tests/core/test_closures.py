"""A plain function plays with the weights that it reads today, and new values do not recompile."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec._core.support.closures import may_change
from jvec.wrappers import TransformAction, TransformObservation, TransformReward

from helpers import Counter, Walk, assert_same, constant, count_compiles

FORCE = 0.1
ENV = Walk(max_steps=1)
ONES = constant(np.ones(3, np.float32))


class Agent:
    def __init__(self, force):
        self.force = force

    def act(self, key, obs):
        return jax.nn.relu(self.force * jnp.ones(3))  # a custom derivative, new in each trace

    __call__ = act


def push(scale, key, obs):
    return scale * jnp.full(3, FORCE)


def by_attribute(convert, method=lambda agent: agent.act):
    def make(monkeypatch):
        agent = Agent(convert(0.1))
        return method(agent), lambda force: setattr(agent, "force", convert(force))

    return make


def by_global(wrap):
    return lambda patch: (wrap(push, 1.0), functools.partial(patch.setitem, globals(), "FORCE"))


def in_place(monkeypatch):
    table = np.full(3, 0.1)
    return lambda key, obs: table, table.fill


def by_module(monkeypatch):
    layer, weights = nn.Dense(3), {"kernel": np.zeros((3, 3)), "bias": jnp.full(3, 0.1)}

    def policy(key, obs):
        return layer.apply({"params": weights}, obs["position"])

    return policy, lambda force: weights.update(bias=jnp.full(3, force))


def first_action(policy, **options):
    return jvec.rollout(ENV, policy, jvec.reset(ENV, 0, 2), 1, **options)[1].action[0, 0]


@pytest.mark.parametrize(
    "make",
    [
        by_attribute(float),
        by_attribute(jnp.float32, lambda agent: agent),
        by_global(functools.partial),
        by_global(jax.tree_util.Partial),
        in_place,
        by_module,
    ],
    ids=["method", "object", "partial", "Partial", "in place", "linen"],
)
def test_each_way_to_hold_weights(make, monkeypatch):
    (policy, set_force), expected = make(monkeypatch), jnp.full((2, 3), jnp.array([[0.1], [0.5]]))
    assert_same(first_action(policy), expected[0])
    set_force(0.5)
    compiles = count_compiles()
    action = first_action(policy)
    assert compiles == []
    assert_same(action, expected[1])


def test_each_call_that_takes_a_policy():
    agent, state = Agent(0.0), jvec.reset(ENV, 0, 2)
    batches = jvec.collect(ENV, agent.act, state, frames_per_batch=2, total_frames=4)

    def returns():
        batches.state = state
        return [
            jvec.evaluate(ENV, agent.act, range(2)).returns,
            jvec.evaluate(ENV, agent.act, range(2), devices=jax.devices()[:2]).returns,
            next(batches)[1].reward[0],
        ]

    before, agent.force = returns(), 1.0
    compiles = count_compiles()
    after = returns()
    assert compiles == []
    np.testing.assert_allclose(np.array(after) - np.array(before), 3, 1e-5)


def test_a_record_function_reads_todays_values():
    env, scale = Counter(), [2.0]

    def record(step):
        return step.reward * scale[0]

    def play():
        return jvec.rollout(env, jvec.random_policy(env), jvec.reset(env, 0), 1, record=record)[1]

    assert play().tolist() == [2]
    scale[0], compiles = 3.0, count_compiles()
    assert (play().tolist(), compiles) == ([3], [])


@pytest.mark.parametrize(
    ("wrap", "read"),
    [
        (lambda f: TransformReward(Walk(), f), lambda traj: traj.reward),
        (lambda f: TransformObservation(Counter(), f), lambda traj: traj.next_obs),
        (lambda f: TransformAction(Walk(), f), lambda traj: traj.reward > 50),
        (
            lambda f: jvec.Randomize(Walk(), lambda key: {"scale": f(jnp.float32(1))}),
            lambda traj: traj.reward > 50,
        ),
    ],
    ids=["reward", "observation", "action", "draw"],
)
def test_a_wrappers_function_reads_todays_values(wrap, read):
    agent = Agent(1.0)
    env, fresh = wrap(lambda x: agent.force * x), wrap(lambda x: 100.0 * x)

    def play(env):
        policy = ONES if isinstance(env.action_space, jvec.Box) else jvec.random_policy(env)
        return read(jvec.rollout(env, policy, jvec.reset(env, 0), 1, backend="xla")[1])

    before, expected = play(env), play(fresh)
    agent.force, compiles = 100.0, count_compiles()
    after = play(env)
    assert compiles == []
    assert_same(after, expected)
    assert not np.allclose(before, after)


def test_what_cannot_be_traced_compiles_again():
    env, settings = Counter(), {"explores": False, "choice": 0}

    def policy(key, obs):
        chosen = jax.lax.cond(obs < 9, lambda: settings["choice"], lambda: 0)
        return 1 - chosen if settings["explores"] else chosen

    def act(**changes):
        settings.update(changes)
        return jvec.rollout(env, policy, jvec.reset(env, 0), 1, backend="xla")[1].action.item()

    assert [act(), act(choice=1), act(explores=True)] == [0, 1, 0]


def test_weights_that_change_inside_a_trace():
    def total(force):
        def policy(key, obs):
            return jnp.full(3, force)

        def record(step):
            return step.action * force

        def play():
            return jvec.rollout(ENV, policy, state, 1, record=record, backend="xla")[1].sum()

        state = jvec.reset(ENV, 0)
        first, force = play(), 2 * force
        return first + play()

    assert jax.jit(jax.value_and_grad(total))(0.5) == (3 * (0.25 + 1), 3 * (1 + 4))


def test_a_function_of_its_arguments_alone_is_not_traced_again():
    assert not may_change(lambda key, obs: jnp.argmax(obs))
    assert may_change(lambda key, obs: [FORCE * x for x in obs])
