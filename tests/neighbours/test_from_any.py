"""What holds for the environments of all four libraries."""

import pickle
import threading

import jax
import numpy as np
import pytest
from gymnax.environments.bsuite import Catch
from hypothesis import given
from hypothesis import strategies as st
from replay import run_once

import jvec
from jvec import learn
from jvec.interop import from_brax, from_gymnax, from_jaxmarl, from_jumanji

from helpers import assert_same, play

SMALL = {
    "brax": lambda: from_brax("fast", episode_length=4),
    "gymnax": lambda: from_gymnax("Catch-bsuite", rows=4),
    "jaxmarl": lambda: from_jaxmarl("switch_riddle"),
    "jumanji": lambda: from_jumanji("Knapsack-v1").replace(max_steps=4),
}


def is_same_program(a, b):
    return jax.tree.structure(a) == jax.tree.structure(b)


@pytest.mark.parametrize("library", SMALL)
def test_evaluation_on_devices_equals_a_rollout(library):
    env, seeds = SMALL[library](), np.arange(4)
    assert is_same_program(env, SMALL[library]())

    def both(env):
        result = jvec.evaluate(env, jvec.random_policy(env), seeds, devices=jax.devices()[:2])
        return result, play(env, 6, key=jax.vmap(jax.random.key)(seeds))

    result, step = run_once(both, env)
    last = step.done.argmax(0)
    assert_same(result.returns, step.episode_return[last, seeds])
    assert result.lengths.tolist() == (last + 1).tolist()


@pytest.mark.parametrize(
    ("library", "algorithm", "options"),
    [("jaxmarl", learn.PPO, {"central_critic": True}), ("jumanji", learn.PQN, {})],
)
def test_learners_update(library, algorithm, options):
    sizes = {"num_envs": 4, "rollout_length": 8, "epochs": 1, "minibatches": 1, "hidden": (8,)}
    learner = algorithm(SMALL[library](), **sizes, **options)

    def changes():
        before = learner.init(0)
        after, _ = learner.update(before)
        return jax.tree.map(lambda a, b: abs(a - b).max(), before.params, after.params)

    assert 0 < np.max(jax.tree.leaves(run_once(changes))) < 1


@pytest.mark.parametrize(
    ("adapt", "id", "one", "other"),
    [
        (from_brax, "inverted_pendulum", {}, {"n_frames": 3}),
        (from_jaxmarl, "coin_game", {}, {"shared_rewards": True}),  # only a closure holds it
        (from_jumanji, "Snake-v1", {"num_rows": 4}, {"num_rows": 5}),
    ],
)
def test_adapters_are_equal_only_if_built_alike(adapt, id, one, other):
    env = adapt(id, **one)
    assert is_same_program(env, adapt(id, **one))
    assert not is_same_program(env, adapt(id, **other))


values = st.recursive(
    st.integers(0, 1) | st.sampled_from([0.0, "a", "b", None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@given(
    values, values, st.sampled_from([lambda x: x, lambda x: lambda: x, lambda x: np.array(repr(x))])
)
def test_equality_follows_the_contents(a, b, hold):
    def holding(value):
        native = Catch()
        native.extra = hold(pickle.loads(pickle.dumps(value)))
        return from_gymnax(native)

    assert is_same_program(holding(a), holding(a))
    assert is_same_program(holding(a), holding(b)) == (repr(a) == repr(b))


def test_classes_that_differ_only_in_code_are_unequal():
    def subclass():
        return type("Catch", (Catch,), {})

    assert not is_same_program(from_gymnax(subclass()()), from_gymnax(subclass()()))


def test_an_environment_that_cannot_be_read_equals_only_itself():
    native = Catch()
    native.lock = threading.Lock()
    env = from_gymnax(native)
    assert is_same_program(env, env.replace(max_steps=3))
    native.written_after_the_lock = 5
    assert not is_same_program(env, from_gymnax(native))


def test_later_changes_to_the_original_do_not_reach_the_adapter():
    native = Catch(rows=4)
    env = from_gymnax(native)
    native.rows = 6
    assert env.observation_space.shape == (4, 5)
    assert from_gymnax(native).observation_space.shape == (6, 5)


def test_pickling():
    env = SMALL["gymnax"]()
    assert is_same_program(pickle.loads(pickle.dumps(env)), env)
