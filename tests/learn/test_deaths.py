"""What an agent is paid after its death is credited to its last action, at any delay."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn

pytestmark = pytest.mark.slow


class Sacrifice(jvec.Env):
    """Agent 0 may die on the first step. On step `delay`, both are paid 10 if it did, or else 1."""

    delay: float = 3.0

    @property
    def action_space(self):
        return jvec.Discrete(2, (2,))

    def reset(self, key):
        return jnp.int32(0), jnp.bool(False)

    def step(self, key, world, action):
        t, has_died = world[0] + 1, world[1] | (world[0] == 0) & (action[0] > 0)
        reward = jnp.full(2, jnp.where(has_died, 10.0, 1.0) * (t == self.delay))
        return (t, has_died), reward, jnp.array([has_died, False]) | (t == self.delay)

    def observe(self, world):
        """Who sees it, and whether this is the first step."""
        return jax.nn.one_hot(jnp.arange(2) + 2 * (world[0] == 0), 4, dtype=bool)

    def global_state(self, world):
        return jnp.float32(world[1])[None]


class Continuous(Sacrifice):
    @property
    def action_space(self):
        return jvec.Box(-1, 1, (2,))


SIZES = {"num_envs": 32, "rollout_length": 2, "hidden": (), "learning_rate": 0.03, "gamma": 0.99}
SIZES |= {"total_frames": 2**15, "backend": "xla"}
FRESH = SIZES | {"epochs": 1, "minibatches": 1}
REPLAYED = SIZES | {"buffer_size": 2**12, "warmup_frames": 2**12, "gradient_steps": 2}
REPLAYED |= {"batch_size": 256}
LEARNERS = {
    "ppo": learn.PPO(Sacrifice(), **FRESH),
    "mappo": learn.PPO(Sacrifice(), **FRESH, central_critic=True),
    "pqn": learn.PQN(Sacrifice(), **FRESH),
    "dqn": learn.DQN(Sacrifice(), **REPLAYED),
    "sac": learn.SAC(Continuous(), **REPLAYED | {"hidden": (16,), "learning_rate": 3e-3}),
    "td3": learn.TD3(Continuous(), **REPLAYED | {"hidden": (16,), "learning_rate": 3e-3}),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_makes_the_sacrifice_at_any_delay(name):
    for delay in (2.0, 3.0, 41.0):  # within a rollout, in the next, and twenty rollouts later
        learner = LEARNERS[name].replace(env=LEARNERS[name].env.replace(delay=delay))
        state, _ = learner.train(learner.init(0))
        assert learner.evaluate(state, range(2)).scores().tolist() == [10, 10], delay


class NotesTargets(learn.PPO):
    """Keeps the count and the sum of the value targets of agent 0's sacrifices."""

    def init_custom(self, key):
        return jnp.zeros(2)

    def make_samples(self, state, traj):
        state, samples = super().make_samples(state, traj)
        dies = samples.counts & samples.obs[..., 2] & (samples.action[0][..., 0] == 1)
        noted = jnp.array([dies.sum(), (samples.target * dies).sum()])
        return state.replace(custom=state.custom + noted), samples


@pytest.mark.parametrize("delay", [2, 3, 7])
def test_each_sacrifice_is_learned_from_once_with_its_discounted_reward(delay):
    options = FRESH | {"normalize_returns": False, "learning_rate": 0.0, "gamma": 0.9}
    learner = NotesTargets(Sacrifice(delay=float(delay)), **options)
    state, metrics = learner.train(learner.init(0), 21)  # whole episodes
    episodes = metrics["episodes"]
    paid = np.nansum(episodes.count * episodes.mean_return[:, 0])
    count, total = state.custom
    assert count == pytest.approx((paid - episodes.count.sum()) / 9)
    assert total / count == pytest.approx(10 * 0.9 ** (delay - 1), rel=1e-5)


def test_a_buffer_holds_the_discounted_reward_on_the_last_live_step():
    learner = LEARNERS["dqn"].replace(env=Sacrifice(delay=7.0), gamma=0.9)
    steps = learner.train(learner.init(0), 7)[0].buffer.steps
    reward, alive, ends = (
        np.asarray(x)[: 14 * 32, 0] for x in (steps.reward, steps.alive, steps.terminated)
    )
    is_sacrifice = alive & ends & (steps.t[: 14 * 32] == 0)
    assert is_sacrifice.sum() > 16
    np.testing.assert_allclose(reward[is_sacrifice], 10 * 0.9**6, rtol=1e-5)
    assert not reward[~alive].any()
