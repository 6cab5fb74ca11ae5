"""Changing a built-in learner: overrides are called, and subclasses have state and models."""

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jvec
from jvec import learn
from jvec.interop.host import Pool
from jvec.learn.networks import Gaussian, Output

from helpers import Counter, Squad, Walk, assert_same

SIZES = {"total_frames": 32, "num_envs": 4, "rollout_length": 4, "hidden": ()}
FRESH = SIZES | {"epochs": 1, "minibatches": 1, "backend": "xla"}
REPLAYED = SIZES | {"buffer_size": 32, "gradient_steps": 2, "batch_size": 4, "backend": "xla"}
EAGER = REPLAYED | {"warmup_frames": 0}
QUIET = {"eval_seeds": 0, "progress": False}


class Open(Counter):
    fully_observed = True


def counting(base):
    """A subclass that counts its calls in a state of its own, and marks its loss."""

    class Counting(base):
        step: float = 1.0

        def init_custom(self, key):
            return {"collect": 0.0, "learn": 0.0, "update": 0.0}

        def count(self, state, name):
            return state.replace(custom=state.custom | {name: state.custom[name] + self.step})

        def collect(self, state):
            return super().collect(self.count(state, "collect"))

        def learn(self, state, traj):
            return super().learn(self.count(state, "learn"), traj)

        def update(self, state):
            return super().update(self.count(state, "update"))

        def loss(self, params, sample, apply):
            loss, metrics = super().loss(params, sample, apply)
            return loss, metrics | {"mark": 7.0}

        def critic_loss(self, params, sample, apply):
            loss, metrics = super().critic_loss(params, sample, apply)
            return loss, metrics | {"mark": 7.0}

        def actor_loss(self, params, sample, apply):
            loss, metrics = super().actor_loss(params, sample, apply)
            return 0 * loss + 5, metrics

    return Counting


COUNTING = {
    "ppo": counting(learn.PPO)(Open(), **FRESH),
    "pqn": counting(learn.PQN)(Open(), **FRESH),
    "dqn": counting(learn.DQN)(Open(), **EAGER),
    "sac": counting(learn.SAC)(Walk(), **EAGER),
    "td3": counting(learn.TD3)(Walk(), **EAGER),
    "alphazero": counting(learn.AlphaZero)(Open(), **REPLAYED, simulations=1),
}


def counts(state):
    return {name: count.tolist() for name, count in state.custom.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", COUNTING)
def test_train_calls_every_override(name):
    learner = COUNTING[name]
    start = learner.init(0)
    state, metrics = learner.train(start)
    assert counts(state) == {"collect": 2, "learn": 2, "update": 2}
    assert metrics["mark"].tolist() == [7, 7]
    if name in ("sac", "td3"):
        assert metrics["actor_loss"].tolist() == [5, 5]
        assert_same(state.params["actor"], start.params["actor"], 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_run_calls_them_and_resumes_the_subclasss_state_and_fields(name, tmp_path):
    learner = COUNTING[name].replace(step=3.0)
    learn.run(learner, tmp_path, stop_at=16, **QUIET)
    assert set(counts(learn.run(learner, tmp_path, resume=True)).values()) == {6}
    with pytest.raises(ValueError, match=r"step is 3\.0, not 1\.0"):
        learn.open_run(tmp_path, COUNTING[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_run_on_host_simulators_calls_them(name, tmp_path):
    options = FRESH if name == "ppo" else EAGER
    with Pool(lambda _: gymnasium.make("CartPole-v1"), 4) as pool:
        state = learn.run(type(COUNTING[name])(pool, **options), tmp_path, **QUIET)
    assert counts(state) == {"collect": 2, "learn": 2, "update": 2}


def test_update_is_learn_of_collect_and_collect_gives_whole_transitions():
    learner = learn.PPO(Counter(), **FRESH)
    state = learner.init(0)
    moved, traj = learner.collect(state)
    assert traj.obs[:, 0].tolist() == [0, 1, 2, 0]
    assert traj.next_obs[:, 0].tolist() == [1, 2, 3, 1]
    assert set(np.unique(traj.action)) == {0, 1}
    assert_same(learner.learn(moved, traj)[0].params, learner.update(state)[0].params, 1e-6)


def test_what_nobody_reads_is_not_kept_in_an_update():
    class Wide(Counter):
        def observe(self, world):
            return jnp.full(1000, world, jnp.float32)

    class Reads(learn.PPO):
        def loss(self, params, sample, apply):
            return super().loss(params, sample, apply)[0], {"next": jnp.sin(sample.next_obs).sum()}

    def rollouts_of_observations(cls):
        learner = cls(Wide(), **FRESH | {"rollout_length": 7})
        state = jax.eval_shape(learner.init, 0)
        program = jax.jit(learner.update).lower(state).as_text()
        loops = [line for line in program.splitlines() if "stablehlo.while" in line]
        return max(line.count("tensor<7x4x1000xf32>") for line in loops)

    assert (rollouts_of_observations(learn.PPO), rollouts_of_observations(Reads)) == (1, 2)


@pytest.mark.parametrize("env", [Squad(), jvec.make("Pendulum-v1")], ids=["groups", "box"])
def test_a_trained_policy_gives_the_log_probabilities_of_its_actions(env):
    learner = learn.PPO(env, **FRESH, initial_log_std=-3.0)  # so that no action is clipped
    state = learner.init(0)
    env, policy = learner.acting_env, learner.policy(state)
    seen = jvec.observe(env, jvec.reset(env, 0))
    best = policy.act(jax.random.key(0), seen, None)[0]
    peak = stats.norm.logpdf(0, scale=np.exp(-3))
    if isinstance(
        learner.env, Squad
    ):  # the boss has three numbers to choose, and a scout two moves
        assert policy.log_prob(seen, best)["boss"] == pytest.approx(3 * peak, abs=1e-4)
        np.testing.assert_allclose(policy.log_prob(seen, best)["scouts"], np.log(0.5), atol=0.02)
        illegal = best | {"scouts": jnp.arange(3)}
        assert not np.exp(policy.log_prob(seen, illegal)["scouts"]).any()
    else:  # its box reaches from -2 to 2
        off = best + 2 * np.exp(-3)
        assert policy.log_prob(seen, off) == pytest.approx(peak - 0.5, abs=1e-4)


class Model(nn.Module):
    """One layer under both heads. `make` turns its outputs into an `Output`."""

    make: object

    @nn.compact
    def __call__(self, obs):
        return self.make(nn.Dense(3, name="heads")(nn.Dense(4, name="trunk")(obs)))


def test_a_whole_model_trains_its_trunk_from_both_losses():
    model = Model(lambda x: Output(x[:2], x[2]))
    learner = learn.PPO(jvec.make("CartPole-v1"), **FRESH, model=model, entropy_weight=0.0)
    start = learner.init(0)
    with_value, without = (learner.replace(value_weight=x).update(start)[0] for x in (1.0, 0.0))
    assert set(start.params) == {"trunk", "heads"}
    assert not np.allclose(without.params["trunk"]["kernel"], start.params["trunk"]["kernel"])
    assert not np.allclose(*(x.params["trunk"]["kernel"] for x in (with_value, without)))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda x: x, {}, r"must return a learn\.networks\.Output"),
        (lambda x: Output(x, x[2]), {}, "needs a Categorical of 2 numbers"),
        (lambda x: Output(Gaussian(x[:2], x[:2]), x[2]), {}, "needs a Categorical"),
        (lambda x: Output(x[:2], x[2:]), {}, "value must be a scalar"),
        (lambda x: Output(x[:2]), {}, "PPO needs a model whose Output has a value"),
        (lambda x: Output(x[:2], x[2]), {"recurrent": "gru"}, "cannot have memory"),
        (lambda x: Output(x[:2], x[2]), {"network": "mlp"}, "takes the place of network"),
    ],
)
def test_a_wrong_model_is_named(make, options, message):
    def train():
        learner = learn.PPO(jvec.make("CartPole-v1"), **FRESH, model=Model(make), **options)
        return learner.update(learner.init(0))

    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(train)


@pytest.mark.parametrize(
    ("result", "message"),
    [(1.0, "the loss and a dict"), ((np.ones(2), {}), "one sample, so loss must be a scalar")],
)
def test_a_wrong_loss_is_named(result, message):
    class Wrong(learn.PPO):
        def loss(self, params, sample, apply):
            return result

    learner = Wrong(Counter(), **FRESH)
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(lambda: learner.update(learner.init(0)))
