"""What reaches the loss: the right samples, with the right advantages, of living agents only."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jvec
from jvec import learn

from helpers import Counter, Squad, assert_same

SMALL = {"num_envs": 4, "epochs": 2, "minibatches": 2, "hidden": (8,)}


class Corridor(Counter):
    """Three rooms, seen one-hot. The second step ends the episode, by the rules or by the clock."""

    max_steps: int | None = 2
    length: float = 2.0

    def step(self, key, world, action):
        return world + 1, 1.0, world + 1 >= self.length

    def observe(self, world):
        return jax.nn.one_hot(world, 3)


class ShowsAdvantage(learn.PPO):
    def make_samples(self, state, traj):
        state, samples = super().make_samples(state, traj)
        rooms = samples.obs[:, 0].T
        return state.replace(custom=rooms @ samples.advantage[:, 0] / rooms.sum(1)), samples


@pytest.mark.parametrize("rollout_length", [2, 3], ids=["ends last", "starts last"])
def test_each_step_bootstraps_from_its_normalised_next_observation(rollout_length):
    options = {"num_envs": 1, "epochs": 1, "minibatches": 1, "hidden": (), "gamma": 0.9}
    learner = ShowsAdvantage(Corridor(), lam=0, rollout_length=rollout_length, **options)
    state = learner.init(0)
    # Inputs are halved and values tripled, so the rooms are worth 100, 2 and 10.
    state.params["critic"]["head"]["value"]["kernel"] = jnp.array([[100], [2], [10]]) * 2 / 3
    inputs, returns = state.moments.inputs["obs"], state.moments.returns
    state = state.replace(
        moments=state.moments._replace(
            inputs={"obs": inputs.replace(variance=4 * inputs.variance)},
            returns=returns.replace(variance=9 * returns.variance),
        )
    )
    for length, advantage in [(2, -1), (99, 8)]:
        after, metrics = learner.replace(env=Corridor(length=length)).update(state)
        assert after.custom[0] == pytest.approx(1 + 0.9 * 2 - 100, abs=1e-4)
        assert after.custom[1] == pytest.approx(advantage, abs=1e-4)
        assert metrics["episodes"].mean_return == 2  # as paid, not normalised


class Signposted(Corridor):
    def info(self, world):
        return {"sign_near": world, "sign_far": 10 * world, "signs": jnp.zeros(3)}


class ShowsReward(learn.PPO):
    def make_samples(self, state, traj):
        state, samples = super().make_samples(state, traj)
        return state.replace(custom=samples.reward[:, 0]), samples


@pytest.mark.parametrize(("shaping_end", "shares"), [(0, (0, 0.25, 0.5)), (0.6, (0, 0.1, 0.2))])
def test_a_shaped_reward_fades_into_the_true_one_which_alone_is_reported(shaping_end, shares):
    shaping = "sign_*=3, sign_far=-1, alive=0.5"
    learner = ShowsReward(
        Signposted(), shaped_reward=shaping, rollout_length=2, total_frames=32, **SMALL
    ).replace(shaping_end=shaping_end)
    state, early = learner.init(0), np.array([-6.5, -13.5])
    for share in shares:
        state, metrics = learner.update(state)
        np.testing.assert_allclose(state.custom, early + share * (1 - early), 1e-6)
        assert (metrics["mean_reward"], metrics["episodes"].mean_return) == (1, 2)


@pytest.mark.parametrize(
    ("shaping", "message"),
    [
        ("sign_near", "must be like"),
        ("sign_near=nan", "must be like"),
        ({"sign_near": 1}, "must be like"),
        ("sign_neer=1", "info has no 'sign_neer'. Did you mean 'sign_near'"),
        ("signs=1", "'signs' is not one number"),
    ],
)
def test_a_bad_shaped_reward(shaping, message):
    def update():
        learner = learn.PPO(Signposted(), shaped_reward=shaping, **SMALL)
        return learner.update(learner.init(0))

    with pytest.raises(ValueError, match=message):
        jax.eval_shape(update)


class Tagged(jvec.Env):
    """Three agents. Each sees a number, is paid it, and may choose only its last digit."""

    max_steps: int | None = None

    @property
    def action_space(self):
        return jvec.Discrete(10, (3,))

    def reset(self, key):
        return jvec.random.randint(key, 3, 0, 1000)

    def step(self, key, world, action):
        return self.reset(key), world.astype(jnp.float32), False

    def observe(self, world):
        return world

    def action_mask(self, world):
        return world[:, None] % 10 == jnp.arange(10)

    def global_state(self, world):
        return world


class ChecksTags(learn.PPO):
    def loss(self, params, sample, apply):
        tag = sample.obs
        agree = (
            (sample.target.round() == tag)
            & (sample.action[0][0] == tag % 10)
            & (sample.context["action_mask"].argmax() == tag % 10)
            & (sample.context["global_state"] == tag).any()
        )
        loss, metrics = super().loss(params, sample, apply)
        return loss, metrics | {"agree": agree, "tag": tag, "square": tag**2}


@pytest.mark.parametrize("recurrent", [None, "gru"])
def test_worlds_agents_and_steps_are_never_mixed_and_masks_hold(recurrent):
    sizes = {"num_envs": 3, "rollout_length": 3, "minibatches": 3, "hidden": (), "gamma": 0}
    options = {"central_critic": True, "normalize_returns": False, "recurrent": recurrent}
    learner = ChecksTags(Tagged(), **sizes, **options)
    _, metrics = learner.update(learner.init(0))
    assert metrics["agree"] == 1
    assert metrics["square"] - metrics["tag"] ** 2 > 100**2
    assert metrics["entropy"] == 0


class Haunted(Squad):
    """Scouts see `ghost` after their deaths. All are dead by the fourth step."""

    ghost: float = 0.0

    def observe(self, world):
        seen = jnp.where(world["t"] >= jnp.arange(1, 4), self.ghost, world["moves"])
        return super().observe(world) | {"scouts": seen}

    def global_state(self, world):
        return world["aim"]


# Rollouts of 3 steps start at every point of a 4-step episode.
MAPPO = learn.PPO(Haunted(), rollout_length=3, central_critic=True, recurrent="gru", **SMALL)


def after(learner, updates):
    state, history = learner.init(0), []
    for _ in range(updates):
        state, metrics = learner.update(state)
        history.append({name: x for name, x in metrics.items() if name != "episodes"})
    return state, history


@pytest.mark.slow
def test_replay_with_unchanged_weights_gives_a_ratio_of_one():
    state, _ = after(MAPPO.replace(learning_rate=0.1), 4)  # so that memory matters to the policy
    for _ in range(4):
        later, metrics = MAPPO.replace(learning_rate=0, clip=1e-4).update(state)
        assert metrics["clip_fraction"] == 0
        state = later.replace(moments=state.moments)  # a dead agent's last step is replayed later
    assert MAPPO.replace(clip=1e-4).update(state)[1]["clip_fraction"] > 0


@pytest.mark.parametrize("ghost", [1e6, np.inf])
def test_the_dead_teach_nothing(ghost):
    haunted, losses = after(MAPPO.replace(env=Haunted(ghost=ghost)), 4)
    plain, expected = after(MAPPO, 4)
    assert_same(losses, expected, 0)
    for part in ("params", "optimiser", "moments"):
        assert_same(getattr(haunted, part), getattr(plain, part), 0)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((losses, haunted.params)))


@pytest.mark.slow
def test_a_rollout_in_which_a_whole_group_is_dead_gives_no_nan():
    learner = learn.PPO(
        Haunted(ghost=1e6), num_envs=4, rollout_length=1, epochs=1, minibatches=1, hidden=()
    )
    (before, _), (state, metrics) = after(learner, 3), after(learner, 4)
    assert_same(state.moments["scouts"].inputs, before.moments["scouts"].inputs, 0)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((metrics, state.params)))


def test_a_group_shares_weights_and_only_critics_see_the_global_state():
    params = MAPPO.init(0).params
    inputs = {
        (group, tower): weights["torso"]["dense0"]["kernel"].shape
        for group in params
        for tower, weights in params[group].items()
    }
    assert inputs == {
        ("boss", "actor"): (3, 8),
        ("boss", "critic"): (5, 8),
        ("scouts", "actor"): (1, 8),
        ("scouts", "critic"): (3, 8),
    }


def test_statistics_are_those_of_the_living_and_evaluation_leaves_them_frozen():
    state, _ = after(MAPPO, 4)
    clock = state.moments["boss"].inputs["obs"][1]
    assert (clock.count, clock.mean, clock.variance) == pytest.approx((48, 1.5, 1.25))
    assert state.moments["scouts"].inputs["obs"].count == 4 * 3 * (1 + 2 + 3)
    first = MAPPO.evaluate(state, range(5), greedy=False)
    assert_same(MAPPO.evaluate(state, range(5), greedy=False), first, 0)
    assert first.returns["boss"].tolist() == [4] * 5


@pytest.mark.parametrize("scale", [0.0, 0.01, 3.0])
def test_gradients_are_clipped_as_by_optax_and_keep_their_dtypes(scale):
    def clipped(optimiser, scale):
        gradients = {
            "a": scale * jnp.arange(6.0).reshape(2, 3),
            "b": jnp.bfloat16([scale]),
            "c": None,
        }
        return optimiser.update(gradients, optimiser.init(gradients))[0]

    ours = learn.make("CartPole-v1", optimizer=optax.identity()).make_optimiser()
    got, wanted = (clipped(x, scale) for x in (ours, optax.clip_by_global_norm(0.5)))
    np.testing.assert_allclose(got["a"], wanted["a"], 1e-6)
    assert got["b"].dtype == jnp.bfloat16
    assert np.isfinite(jax.grad(lambda scale: clipped(ours, scale)["a"].sum())(scale))


@pytest.mark.parametrize("choices", [1, 3, 8, 9])
def test_a_categorical_has_the_values_and_slopes_of_a_softmax(choices):
    logits = 30 * jax.random.normal(jax.random.key(choices), (5, 2, choices))
    choice = jnp.full((5, 2), choices - 1)

    def ours(logits):
        policy = learn.networks.Categorical(logits)
        return policy.log_prob(choice), policy.entropy()

    def plain(logits):
        log_probs = jax.nn.log_softmax(logits)
        return log_probs[..., -1].sum(-1), -(jnp.exp(log_probs) * log_probs).sum((-2, -1))

    assert_same(*(jax.jit(lambda x, f=f: (f(x), jax.jacrev(f)(x)))(logits) for f in (ours, plain)))


def test_each_metric_is_averaged_apart_over_the_samples_that_count():
    learner = learn.PPO(Corridor(), rollout_length=2, **SMALL | {"minibatches": 1})
    x = jnp.arange(8.0).reshape(2, 4)
    samples = learn.Sample(x, None, None, None, counts=x < 4, context={})

    def averages(metrics):
        return learner.for_each_minibatch(lambda s, b: (s, metrics(b.obs)), state, samples)[1]

    state = learner.init(0)
    got = averages(lambda x: {"x": x, "inner": {"flag": x > 2, "one": 1}, "bad": x * jnp.nan})
    assert np.isnan(got.pop("bad"))
    assert got == {"x": 1.5, "inner": {"flag": 0.25, "one": 1}}
    assert averages(lambda x: {}) == {}


def test_a_policy_says_what_it_needs():
    policy = MAPPO.policy(MAPPO.init(0))
    with pytest.raises(ValueError, match=r"memory=learner\.initial_memory"):
        jvec.evaluate(MAPPO.acting_env, policy, [0])
    obs = jvec.observe(MAPPO.env, jvec.reset(MAPPO.env, 0))
    with pytest.raises(ValueError, match=r"learner\.acting_env"):
        policy.act(jax.random.key(0), obs, MAPPO.initial_memory)  # a rollout would add the masks
