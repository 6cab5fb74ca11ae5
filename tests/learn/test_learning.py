"""A few short runs. benchmarks/learning.py has the long ones."""

import jax.numpy as jnp
import pytest

import jvec
from jvec import learn

pytestmark = pytest.mark.slow

SMALL = {"num_envs": 32, "rollout_length": 16, "hidden": (16,), "learning_rate": 1e-2}


def score(learner):
    state, _ = learner.train(learner.init(0))
    return learner.evaluate(state, range(1000, 1050)).scores().mean()


@pytest.mark.parametrize("algorithm", ["ppo", "pqn"])
def test_cartpole_is_balanced(algorithm):
    learner = learn.make("CartPole-v1", algorithm, total_frames=2**16, minibatches=4, **SMALL)
    assert score(learner) > 200  # 22 at random


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_only_a_recurrent_policy_remembers(algorithm):
    options = {"total_frames": 2**14, "memory_size": 8, **SMALL}
    assert score(learn.make("MemoryChain-v0", algorithm, **options)) == 1
    assert score(learn.make("MemoryChain-v0", algorithm, recurrent=None, **options)) < 0.5


class Charades(jvec.Env):
    """One step. Two pointers and a namer each lose by how far they miss what they are shown."""

    max_steps: int | None = 1

    @property
    def action_space(self):
        return {"namer": jvec.Discrete(2), "pointers": jvec.Box(10, 14, (2, 1))}

    def reset(self, key):
        return jvec.random.uniform(key, 3, jnp.float32, 11, 13)

    def step(self, key, world, action):
        reward = {
            "namer": -1.0 * (action["namer"] != (world[0] > 12)),
            "pointers": -abs(action["pointers"][:, 0] - world[1:]),
        }
        return world, reward, True

    def observe(self, world):
        return {"namer": world[0], "pointers": world[1:]}


def test_unlike_groups_learn_discrete_and_continuous_actions_together():
    assert score(learn.PPO(Charades(), total_frames=2**14, **SMALL)) > -0.06  # -0.5 at first
