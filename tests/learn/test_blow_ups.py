"""Episodes whose numbers blow up are left out and counted. A run stops if many do."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.interop.host import Pool

pytestmark = pytest.mark.slow


class Fragile(jvec.Env):
    """It shows its steps and pays 1 for each of five. A doomed episode never ends by itself.

    From its second step on, it shows `bad_obs` and pays `bad_reward`.
    """

    fully_observed = True

    chance: float = 1 / 30
    bad_obs: float = 2.0
    bad_reward: float = 1.0

    @property
    def action_space(self):
        return jvec.Discrete(2)

    def reset(self, key):
        return jnp.float32(0), jvec.random.bernoulli(key, self.chance)

    def step(self, key, world, action):
        t, is_doomed = world[0] + 1, world[1]
        reward = jnp.where(is_doomed & (t >= 2), self.bad_reward, 1)
        return (t, is_doomed), reward, (t == 5) & ~is_doomed

    def observe(self, world):
        return jnp.where(world[1] & (world[0] >= 2), self.bad_obs, world[0])[None]


SIZES = {"total_frames": 20 * 30 * 4, "num_envs": 30, "rollout_length": 4, "hidden": (4,)}
REPLAYED = {"buffer_size": 2400, "gradient_steps": 1, "batch_size": 64}
LEARNERS = {
    "ppo": learn.PPO(Fragile(), **SIZES, epochs=1, minibatches=1, backend="xla"),
    "dqn": learn.DQN(Fragile(), **SIZES, **REPLAYED, warmup_frames=0, n_steps=3, backend="xla"),
    "alphazero": learn.AlphaZero(Fragile(), **SIZES, **REPLAYED, simulations=1),
}
QUIET = {"eval_seeds": 0, "progress": False}


def assert_finite(state):
    kept = state.replace(worlds=None, key=None)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(kept))


def total(rows, name):
    return sum(row[name] for row in rows)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("cause", "value"), [("observation", np.inf), ("observation", 1e30), ("reward", -np.inf)]
)
def test_one_episode_in_thirty_is_left_out_and_training_goes_on(name, cause, value, tmp_path):
    env = Fragile(bad_obs=value) if cause == "observation" else Fragile(bad_reward=value)
    state = learn.run(LEARNERS[name].replace(env=env), tmp_path, **QUIET)
    rows = learn.read_metrics(tmp_path)
    assert_finite(state)
    assert {row["mean_return"] for row in rows} == {None, 5}
    assert {row["mean_reward"] for row in rows} == {1}
    assert 5 < total(rows, "blown_up/episodes") < 30  # of about 470
    seen_first = "search" if (name, cause) == ("alphazero", "reward") else cause
    assert total(rows, f"blown_up/{seen_first}") == total(rows, "blown_up/episodes")
    assert state.worlds.t.max() <= 5  # no world is stuck
    if name == "ppo":
        assert state.moments.inputs["obs"].mean[0] == pytest.approx(2, abs=0.1)


def test_no_replayed_return_runs_into_a_blow_up(tmp_path):
    state = learn.run(LEARNERS["dqn"].replace(env=Fragile(0.1, np.inf)), tmp_path, **QUIET)
    drawn = learn.replay.sample(state.buffer, 0, 10_000, n_steps=3, gamma=1)
    assert not drawn.alive.all()
    steps = (drawn.next_obs["obs"] - drawn.obs["obs"])[:, 0]
    np.testing.assert_array_equal(drawn.reward[drawn.alive], steps[drawn.alive])


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Fragile(1.0, bad_obs=np.inf), r"update 1 .* every episode .* an observation"),
        (Fragile(1.0, bad_reward=np.inf), r"update 1 .* every episode .* a reward"),
        (Fragile(0.5, bad_obs=np.inf), r"\d+ of the last \d+ episodes .* an observation"),
    ],
)
def test_a_run_stops_with_the_cause_if_many_blow_up(name, env, message, tmp_path):
    with pytest.raises(FloatingPointError, match=message):
        learn.run(LEARNERS[name].replace(env=env), tmp_path, **QUIET)


def test_a_wrappers_invalid_action_is_named(tmp_path):
    env = jvec.wrappers.TransformAction(Fragile(0.0), lambda action: action + 2)
    with pytest.raises(FloatingPointError, match="wrappers made an invalid action"):
        learn.run(LEARNERS["ppo"].replace(env=env, hidden=()), tmp_path, **QUIET)


def test_a_network_that_gives_nan_is_not_the_environments_fault():
    learner = LEARNERS["dqn"].replace(env=Fragile(0.0))
    state = learner.init(0)
    state = state.replace(params=jax.tree.map(lambda x: x * np.nan, state.params))
    counts = learner.update(state)[1]["blown_up"]
    assert (counts["action"], counts["observation"], counts["reward"]) == (30, 0, 0)


class Engine(gymnasium.Env):
    """`Fragile` on the host. Every `period`-th episode shows NaN from its second step on."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, period):
        self.period, self.episodes = period, 0

    def reset(self, *, seed=None, options=None):
        self.t, self.episodes = 0, self.episodes + 1
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.t += 1
        if self.episodes % self.period == 0 and self.t >= 2:
            return np.float32([np.nan]), 1.0, False, False, {}
        return np.float32([self.t]), 1.0, self.t == 5, False, {}


def test_a_lone_simulator_is_restarted_unless_it_always_blows_up(tmp_path):
    sizes = SIZES | REPLAYED | {"num_envs": 1, "total_frames": 160, "warmup_frames": 0}
    engine = Engine(period=7)
    with Pool(lambda _: engine, 1) as pool:
        learner = learn.TD3(pool, **sizes, normalize_observations=True)
        assert_finite(learn.run(learner, tmp_path, **QUIET))
        engine.period = 1
        with pytest.raises(FloatingPointError, match=r"40 of the last 40 .* an observation"):
            learn.run(learner, tmp_path / "always", **QUIET)
    rows = learn.read_metrics(tmp_path)
    assert {row["mean_return"] for row in rows} == {None, 5}
    assert (total(rows, "blown_up/observation"), total(rows, "episodes")) == (5, 30)
