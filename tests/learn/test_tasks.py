"""Small tasks whose best policy is known, and that a learner with a certain fault cannot solve."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.wrappers import FrameStack, TransformObservation

from helpers import Counter, Walk

SMALL = {"num_envs": 16, "rollout_length": 12, "epochs": 2, "minibatches": 1, "hidden": (8,)}


def score(learner, updates):
    learner = learner.replace(total_frames=updates * learner.frames_per_update)
    return learner.evaluate(learner.train(learner.init(0))[0], range(4)).scores().mean()


class Aim(Counter):
    max_steps: int | None = 1
    low: float = -np.inf
    high: float = np.inf
    best: float = 0.0

    @property
    def action_space(self):
        return jvec.Box(self.low, self.high, (1,))

    def step(self, key, world, action):
        return world, -abs(action[0] - self.best), False

    def observe(self, world):
        return jnp.ones(1, bool)


@pytest.mark.parametrize(
    "env", [Aim(low=20.0, best=21.0), Aim(low=20.0, best=23.0), Aim(high=-20.0, best=-22.0)]
)
def test_a_box_with_one_bound_far_from_zero(env):
    assert score(learn.PPO(env, learning_rate=0.02, **SMALL), 150) > -0.2


def test_one_sample_in_a_minibatch_still_teaches():
    sizes = {"num_envs": 1, "rollout_length": 1, "epochs": 1, "minibatches": 1, "hidden": ()}
    assert score(learn.PPO(Aim(best=2.0), learning_rate=0.02, **sizes), 1500) > -0.5


class Screen(Counter):
    space: object = jvec.parameter(None, static=True)

    @property
    def observation_space(self):
        return self.space

    def observe(self, world):
        pixels = jnp.arange(np.prod(self.space.shape)).reshape(self.space.shape) + world
        return (pixels % 3).astype(self.space.dtype)


def first_layer(env, **options):
    learner = learn.PPO(env, channels=(2,), **SMALL, **options)
    torso = jax.eval_shape(learner.init, 0).params["actor"]["torso"]
    return {name: layer["kernel"].shape for name, layer in torso.items()}


@pytest.mark.parametrize(
    ("space", "depth"),
    [(jvec.Box(0, 2, (5, 7, 3)), 12), (jvec.Box(0, 2, (5, 7)), 4), (jvec.Discrete(3, (5, 7)), 12)],
    ids=repr,
)
def test_stacked_frames_are_depth(space, depth):
    env = FrameStack(Screen(space=space), 4)
    assert first_layer(env) == {"conv0_0": (3, 3, depth, 2), "dense0": (3 * 5 * 2, 8)}
    assert first_layer(FrameStack(env, 2))["conv0_0"] == (3, 3, 2 * depth, 2)


def test_each_cell_gets_its_own_history():
    learner = learn.PPO(FrameStack(Screen(space=jvec.Box(0, 2, (5, 7, 3))), 4))
    group, frames = learner.groups(), np.random.default_rng(0).random((2, 4, 5, 7, 3), np.float32)
    seen = group.encode(group.initial_statistics(False, False), {"obs": frames})["obs"]
    np.testing.assert_array_equal(seen, np.concatenate(list(frames.swapaxes(0, 1)), -1))


def test_other_stacks_are_not_taken_for_images():
    assert list(first_layer(FrameStack(Screen(space=jvec.Discrete(3, (5,))), 4))) == ["dense0"]
    grids = FrameStack(Screen(space=jvec.Box(0, 2, (5, 7))), 4)
    moved = TransformObservation(grids, lambda frames: jnp.moveaxis(frames, 0, -1))
    assert first_layer(moved) == first_layer(grids)


def test_an_update_in_which_no_episode_ends_raises_no_false_alarm():
    learner = learn.PPO(Walk(max_steps=99, fence=99.0), **SMALL)
    with jax.debug_nans(True):
        episodes = learner.update(learner.init(0))[1]["episodes"]
        assert (str(episodes), (episodes + episodes).count) == ("0 episodes", 0)
        assert np.isnan(episodes.mean_return)


def test_several_states_at_once_need_a_vmap():
    learner = learn.PPO(Counter(), **SMALL)
    states = jax.vmap(learner.init)(jnp.arange(2))
    with pytest.raises(ValueError, match=r"several learners, in the shape \(2,\).*jax\.vmap"):
        learner.evaluate(states, range(3))
    assert jax.vmap(lambda state: learner.evaluate(state, range(3)))(states).returns.shape == (2, 3)
