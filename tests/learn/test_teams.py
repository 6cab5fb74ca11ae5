"""Value decomposition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn

from helpers import Counter, Relay, assert_same


class Trio(jvec.Env):
    """Agent `i` sees `i + 1` and is paid as much. The last dies at once, and then sees `ghost`."""

    max_steps: int | None = 2
    ghost: float = 3.0

    @property
    def action_space(self):
        return jvec.Discrete(2, 3)

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, world, action):
        return world + 1, jnp.arange(1.0, 4), jnp.arange(3) == 2

    def observe(self, world):
        return jnp.array([[1], [2], [jnp.where(world > 0, self.ghost, 3)]], jnp.float32)

    def global_state(self, world):
        return jnp.float32(world)[None]


SINGLE = {"num_envs": 1, "rollout_length": 2, "epochs": 1, "minibatches": 1, "hidden": ()}


def test_vdns_loss():
    plain = {"normalize_observations": False, "normalize_returns": False}
    learner = learn.TeamPQN(Trio(), **SINGLE, **plain, gamma=0.9, lam=0.5, epsilon_start=0)
    head = {"part0": {"kernel": np.float32([[1, 2]]), "bias": np.zeros(2, "f")}}
    state = learner.init(0).replace(params={"actor": {"torso": {}, "head": head}})
    values = np.array([2 * (1 + 2 + 3) / 3, 2 * (1 + 2) / 2])
    last = 2 + 0.9 * values[1]  # the dead are paid too, and the time limit bootstraps
    targets = np.array([2 + 0.9 * (values[1] + last) / 2, last])
    assert learner.update(state)[1]["loss"] == pytest.approx(((values - targets) ** 2 / 2).mean())


@pytest.mark.parametrize("options", [{"recurrent": "gru", "memory_size": 2}, {"mixer": "qmix"}])
def test_what_the_dead_see_changes_nothing(options):
    def learned(ghost):
        learner = learn.TeamPQN(Trio(ghost=ghost), **SINGLE, **options)
        state, metrics = learner.update(learner.init(0))
        return state.params, state.moments, metrics["loss"]

    assert_same(learned(np.inf), learned(3.0), 0)
    assert np.isfinite(learned(np.inf)[2])


@pytest.mark.parametrize(("shares", "targets"), [(False, [1, 2, 3]), (True, [2, 2, 2])])
def test_a_team_reward_is_the_groups_mean(shares, targets):
    learner = learn.PQN(Trio(), **SINGLE, gamma=0, normalize_returns=False, team_reward=shares)
    _, samples = learner.make_samples(*learner.collect(learner.init(0)))
    assert samples.target[0, 0].tolist() == pytest.approx(targets)


def test_qmix_rises_with_each_agents_value():
    learner = learn.TeamPQN(Trio(), **SINGLE, mixer="qmix")
    params, rng = learner.init(0).params, np.random.default_rng(0)
    values, states = rng.normal(0, 3, (200, 3)), rng.normal(0, 3, (200, 1))
    slopes = jax.grad(lambda x: learner.mix(params, x, np.ones((200, 3), bool), states).sum())(
        values
    )
    assert (slopes > 0).all()


@pytest.mark.parametrize("env", [Counter(), Relay()], ids=["alone", "turns"])
def test_what_is_no_team_is_refused(env):
    with pytest.raises(ValueError, match="one group of alike agents"):
        learn.TeamPQN(env).init(0)


class TwoStep(jvec.Env):
    """The QMIX paper's game. Agent 0 chooses between a sure 7, and a matrix whose best is 8."""

    @property
    def action_space(self):
        return jvec.Discrete(2, 2)

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, world, action):
        pay = jnp.array([0, 7, jnp.array([[0, 1], [1, 8]])[*action]], jnp.float32)[world]
        return 1 + action[0], jnp.full(2, pay), world > 0

    def observe(self, world):
        return jax.nn.one_hot(world + jnp.array([0, 3]), 6, dtype=bool)

    def global_state(self, world):
        return jax.nn.one_hot(world, 3, dtype=bool)


@pytest.mark.slow
@pytest.mark.parametrize(("mixer", "best"), [("vdn", 7), ("qmix", 8)])
def test_only_qmix_finds_the_best_of_the_two_step_game(mixer, best):
    options = {"total_frames": 2**15, "num_envs": 32, "rollout_length": 4, "hidden": (16,)}
    options |= {
        "epsilon_end": 1.0,
        "lam": 0.0,
        "learning_rate": 3e-3,
        "epochs": 2,
        "minibatches": 1,
    }
    learner = learn.TeamPQN(TwoStep(), mixer=mixer, **options)
    assert learner.evaluate(learner.train(learner.init(0))[0], [0]).scores() == best
