"""Programs lower for CUDA and TPU, and never call back to the host. This needs neither device."""

import jax
import pytest

import jvec

from helpers import Counter, one_id_for_each_class

pytestmark = pytest.mark.slow


def export(function, *arguments, platforms=("cuda", "tpu")):
    """It raises for a callback, as the last test shows. Infeed and the like are effects."""
    exported = jax.export.export(jax.jit(function), platforms=platforms)(*arguments)
    assert exported.platforms == platforms
    assert not exported.ordered_effects + exported.unordered_effects


def rollout(env):
    return jvec.rollout(env, jvec.random_policy(env), jvec.reset(env, 0, 8), 4)


@pytest.mark.parametrize("id", one_id_for_each_class())
def test_rollout(id):
    export(rollout, jvec.make(id))


@pytest.mark.parametrize(
    ("id", "options"),
    [
        ("Pendulum-v1", {}),
        ("Battle-v0", {"algorithm": "mappo"}),
        ("MinAtar/Breakout-v1", {"algorithm": "pqn", "network": "conv", "recurrent": "gru"}),
    ],
)
def test_training_step(id, options):
    learner = jvec.learn.make(id, **options)
    export(type(learner).update, learner, jax.eval_shape(learner.init, 0))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_callback_would_be_refused(platform):
    class Chatty(Counter):
        def step(self, key, world, action):
            jax.debug.callback(print, world)
            return super().step(key, world, action)

    with pytest.raises((NotImplementedError, ValueError), match=r"callback|specified backend"):
        export(rollout, Chatty(), platforms=(platform,))
