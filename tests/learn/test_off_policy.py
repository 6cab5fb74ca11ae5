"""DQN, SAC and TD3. Each loss is worked by hand, on linear networks and a single transition."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn

from helpers import Relay, Walk, assert_same, count_compiles, index


class OneStep(jvec.Env):
    """It shows 1, pays 1, and then shows 2. The step is cut off, unless it `terminates`."""

    max_steps: int | None = 1
    terminates: bool = False

    @property
    def action_space(self):
        return jvec.Box(-4, 4, (1,))

    def reset(self, key):
        return jnp.ones(1, jnp.float32)

    def step(self, key, world, action):
        return world + 1, 1.0, self.terminates

    def observe(self, world):
        return world


class Choice(OneStep):
    allows_last: bool = True

    @property
    def action_space(self):
        return jvec.Discrete(3)

    def action_mask(self, world):
        return jnp.array([True, True, self.allows_last])


SINGLE = {"num_envs": 1, "rollout_length": 1, "buffer_size": 2, "warmup_frames": 0, "hidden": ()}
SINGLE |= {"gradient_steps": 1, "batch_size": 2, "gamma": 0.9}


def linear(kernel, bias=0):
    kernel = np.float32(kernel)
    return {"kernel": kernel, "bias": np.full(kernel.shape[1], bias, "f")}


def tower(**layers):
    return {"torso": {}, "head": layers}


def critics(first, second):
    """Q is `[obs, action] @ weights`, with the action between -1 and 1."""
    return {f"critic{i}": tower(value=linear(np.c_[w])) for i, w in enumerate((first, second))}


def dqn_update(env, **options):
    learner = learn.DQN(env, **SINGLE | options, epsilon_start=0, epsilon_end=0)
    online, slow = ({"actor": tower(part0=linear([row]))} for row in ([1, 2, 3], [5, 4, 0.25]))
    return learner.update(learner.init(0).replace(params=online, targets=slow))


@pytest.mark.parametrize(
    ("env", "options", "value", "target"),
    [
        (Choice(), {}, 3, 1 + 0.9 * 0.5),  # the trained network chooses, at the true next_obs
        (Choice(terminates=True), {}, 3, 1),
        (Choice(allows_last=False), {}, 2, 1 + 0.9 * 8),
        (Choice(), {"double": False}, 3, 1 + 0.9 * 10),
    ],
)
def test_dqns_loss(env, options, value, target):
    _, metrics = dqn_update(env, **options)
    assert metrics["mean_value"] == value
    assert metrics["loss"] == pytest.approx(abs(value - target) - 0.5)  # Huber's, beyond 1


def test_dqn_sums_n_steps_ranks_by_error_and_moves_its_target_when_due():
    options = {"n_steps": 2, "rollout_length": 2, "batch_size": 20_000, "target_period": 1}
    state, metrics = dqn_update(Choice(max_steps=2), **options, prioritized=True)
    errors = np.abs([3 - (1 + 0.9 + 0.81 * 0.75), 6 - (1 + 0.9 * 0.75)])
    assert metrics["loss"] == pytest.approx((errors[0] ** 2 / 2 + errors[1] - 0.5) / 2, 0.02)
    share = (learn.replay.sample(state.buffer, 0, 20_000).index == 0).mean()
    assert share == pytest.approx(errors[0] ** 0.6 / (errors**0.6).sum(), abs=0.01)
    assert_same(state.targets, state.params, 0)
    assert dqn_update(Choice())[0].targets["actor"]["head"]["part0"]["kernel"][0, 0] == 5


@pytest.mark.parametrize("terminates", [False, True])
def test_sacs_losses(terminates):
    options = SINGLE | {"batch_size": 10**6, "initial_temperature": 0.5, "tau": 0.25}
    learner = learn.SAC(OneStep(terminates=terminates), **options, learning_rate=1e-4)
    state = learner.init(0)
    actor = tower(part0=linear([[0.25]]), part0_log_std=linear([[0]], -8))
    params = state.params | critics([3, 1], [2, -1]) | {"actor": actor}
    state = state.replace(params=params, targets=critics([4, 2], [5, -3]))
    after, metrics = learner.update(state)

    def log_prob(action):  # its mean over the noise; its variance is 1/2
        return 8 - np.log(2 * np.pi) / 2 - 0.5 - np.log(1 - action**2)

    action, next_action, discount = np.tanh(0.25), np.tanh(0.5), 0.9 * (not terminates)
    next_value = min(8 + 2 * next_action, 10 - 3 * next_action) - 0.5 * log_prob(next_action)
    errors = np.array([3 + action, 2 - action]) - (1 + discount * next_value)
    spread = (discount * 0.5) ** 2 / 2
    assert metrics["critic_loss"] == pytest.approx((errors**2 + spread).sum(), 2e-3)
    assert metrics["actor_loss"] == pytest.approx(0.5 * log_prob(action) - (2 - action), 2e-3)
    assert metrics["entropy"] == pytest.approx(-log_prob(action), 2e-3)
    assert after.params["log_temperature"] > state.params["log_temperature"]  # too little entropy
    assert_same(after.targets, critics([3.75, 1.75], [4.25, -2.5]), 1e-3)


@pytest.mark.parametrize(("terminates", "noise"), [(False, 0), (True, 0), (False, 1e6)])
def test_td3s_losses(terminates, noise):
    options = SINGLE | {"batch_size": 100_000, "exploration_noise": 0, "target_noise": noise}
    learner = learn.TD3(OneStep(terminates=terminates), **options, tau=0.25, learning_rate=1e-5)
    params = critics([3, 1], [2, -1]) | {"actor": tower(part0=linear([[0.25]]))}
    targets = critics([4, 2], [5, -3]) | {"actor": tower(part0=linear([[0.5]]))}
    once, metrics = learner.update(learner.init(0).replace(params=params, targets=targets))

    action, later = np.tanh(0.25), np.minimum(np.tanh(1) + np.sign(noise) * np.r_[-0.5, 0.5], 1)
    target = 1 + 0.9 * (not terminates) * np.minimum(8 + 2 * later, 10 - 3 * later)
    loss = ((3 + action - target) ** 2 + (2 - action - target) ** 2).mean()
    assert metrics["critic_loss"] == pytest.approx(loss, 2e-3)
    assert_same((once.params["actor"], once.targets), (params["actor"], targets), 0)  # delayed
    twice, metrics = learner.update(once)
    assert metrics["actor_loss"] == pytest.approx(-2 * (3 + action), 1e-3)  # for both steps
    assert twice.params["actor"]["head"]["part0"]["kernel"] > 0.25
    assert_same(twice.targets["actor"], tower(part0=linear([[0.4375]])), 1e-3)


SMALL = {"total_frames": 96, "num_envs": 4, "rollout_length": 4, "buffer_size": 48, "hidden": (8,)}
SMALL |= {"warmup_frames": 32, "gradient_steps": 2, "batch_size": 8, "n_steps": 2}
LEARNERS = {
    "dqn": lambda: learn.DQN(jvec.make("CartPole-v1"), **SMALL, prioritized=True),
    "sac": lambda: learn.SAC(Walk(), **SMALL),
    "td3": lambda: learn.TD3(Walk(), **SMALL, normalize_observations=True),
}


def plain(state):
    return state.replace(key=jax.random.key_data(state.key))


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one_and_a_vmapped_one(name, tmp_path):
    learner, settings = LEARNERS[name](), {"seed": 1, "eval_seeds": 0, "progress": False}
    whole = learn.run(learner, tmp_path / "whole", **settings)
    compiles = count_compiles()
    learn.run(learner, tmp_path / "halves", stop_at=48, **settings)
    assert_same(plain(learn.run(learner, tmp_path / "halves", resume=True)), plain(whole), 0)
    assert "jit(_update)" not in [entry["fun_name"] for entry in compiles]
    rows = learn.read_metrics(tmp_path / "whole")
    assert rows == learn.read_metrics(tmp_path / "halves")
    assert [row["loss"] != 0 for row in rows] == [False] + [True] * 5  # after the warm-up

    states, _ = jax.jit(jax.vmap(lambda seed: learner.train(learner.init(seed))))(jnp.arange(2))
    assert_same(index(states.params, 1), whole.params, 1e-4)
    assert not np.allclose(*jax.tree.leaves(states.params)[1], atol=1e-2)


@pytest.mark.slow
def test_a_run_writes_the_buffer_in_place_but_leaves_what_a_callback_keeps(tmp_path):
    def note(state, row):
        addresses.append(state.buffer.steps.reward.unsafe_buffer_pointer())
        weights.append(state.params)

    addresses, weights, learner = [], [], LEARNERS["sac"]()
    last = learn.run(learner, tmp_path, callback=note, eval_seeds=0, checkpoint_every=10**6)
    assert len(set(addresses)) == 1
    assert len({float(each["log_temperature"]) for each in weights}) == 6
    learner.update(last)
    assert last.buffer.size == 48  # update does not use up its argument


def test_a_buffer_too_large_is_refused_and_the_old_run_is_whole(tmp_path):
    learner = LEARNERS["sac"]()
    learn.run(learner, tmp_path, eval_seeds=0)
    with pytest.raises(MemoryError, match=r"A replay buffer of .* needs"):
        learn.run(learner.replace(buffer_size=10**13), tmp_path, overwrite=True)
    assert learn.open_run(tmp_path, learner)[1].updates == 6


def test_a_nan_stops_a_run_during_its_warm_up(tmp_path):
    learner = LEARNERS["sac"]().replace(env=Walk(scale=np.inf))
    with pytest.raises(FloatingPointError, match=r"stopped at update 1 .* an infinite scale"):
        learn.run(learner, tmp_path, eval_seeds=0)
    assert learn.open_run(tmp_path, learner)[1].updates == 0


@pytest.mark.slow
def test_devices_share_the_worlds_and_learn_the_same(tmp_path):
    learner, settings = LEARNERS["sac"](), {"eval_seeds": 0, "progress": False}
    shared = learn.run(learner, tmp_path / "shared", devices=jax.devices()[:2], **settings)
    assert [shard.data.shape for shard in shared.worlds.t.addressable_shards] == [(2,), (2,)]
    assert_same(shared.params, learn.run(learner, tmp_path / "alone", **settings).params, 1e-4)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_warm_up_that_outlasts_the_budget_is_refused(name):
    learner = LEARNERS[name]().replace(warmup_frames=97)
    with pytest.raises(ValueError, match="warmup_frames=97 outlasts total_frames=96"):
        jax.eval_shape(lambda: learner.update(learner.init(0)))


@pytest.mark.parametrize(
    ("id", "algorithm", "options"),
    [
        ("Battle-v0", "dqn", {}),  # unlike groups, masks and deaths
        ("MinAtar/Breakout-v1", "dqn", {}),
        ("MPE/simple_speaker_listener_v4", "sac", {"continuous_actions": True}),
        ("Pendulum-v1", "td3", {}),
    ],
)
def test_every_kind_of_space_trains_in_float32_with_x64_on(id, algorithm, options, x64):
    learner = learn.make(id, algorithm, env_options=options, **SMALL, backend="xla")
    state, _ = jax.eval_shape(lambda: learner.train(learner.init(0), 2))
    assert {x.dtype.name for x in jax.tree.leaves(state.params)} == {"float32"}
    if id.startswith("MinAtar"):
        assert state.buffer.steps.obs["obs"].dtype == bool


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: learn.DQN(Walk()).init(0), "DQN needs Discrete actions.* use SAC"),
        (lambda: learn.SAC(Choice()).init(0), "SAC needs Box actions"),
        (lambda: learn.make("CartPole-v1", "dqn", buffer_size=8), "must hold a rollout"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


class Summing(nn.RNNCellBase):
    """It remembers, and gives out, the sum of its inputs times a weight."""

    @nn.compact
    def __call__(self, total, x):
        total += self.param("weight", nn.initializers.ones, ()) * x
        return total, total

    def initialize_carry(self, key, shape):
        return jnp.zeros(1, jnp.float32)


@pytest.mark.parametrize(("n_steps", "length"), [(1, 1), (2, 1), (2, 3)])
def test_a_recurrent_dqn_remembers_the_steps_before_each_value(n_steps, length):
    options = {"rollout_length": 6, "buffer_size": 6, "batch_size": 64, "epsilon_start": 0}
    options |= {"recurrent": Summing(), "n_steps": n_steps, "sequence_length": length}
    learner = learn.DQN(Choice(max_steps=3), **SINGLE | options)
    actor = tower(part0=linear([[0, 0, 1]])) | {"cell": {"weight": np.float32(1)}}
    state = learner.init(0).replace(params={"actor": actor}, targets={"actor": actor})
    buffer, group = learner.learn(*learner.collect(state))[0].buffer, learner.groups()
    batch, _ = learner.draw_batch(buffer, jax.random.key(0), 1.0)

    def loss(params, sample, apply):
        return apply(params, sample.obs).policy.best_value(), {}

    now = group.map_loss(loss, state.params, state.moments, batch)["loss"]
    later = group.apply_next(state.params, state.moments, batch).policy.best_value()
    now, later, seen, last = index(
        (now, later, batch.obs[..., 0], batch.next_obs[..., 0]), batch.counts
    )
    assert set(seen) == {1, 2, 3}
    assert (batch.counts.sum(0).max(), last.tolist()) == (
        length,
        np.minimum(seen + n_steps, 4).tolist(),
    )
    assert_same((now, later), (seen * (seen + 1) / 2, last * (last + 1) / 2))


def test_a_recurrent_dqn_ranks_the_sequences_of_a_game():
    options = SMALL | {"recurrent": "lstm", "memory_size": 2, "sequence_length": 3, "n_steps": 1}
    learner = learn.DQN(Relay(), **options, prioritized=True)
    state, metrics = learner.train(learner.init(0))
    batch, _ = learner.draw_batch(state.buffer, jax.random.key(0), 1.0)
    assert set(batch.span[batch.counts].tolist()) <= {1, 2}  # to the next turn, or to the end
    assert (batch.counts.sum(-1) <= 1).all()
    assert 0 < metrics["loss"][-1] < 9
    assert learn.replay.sample(state.buffer, 0, 64).weight.min() < 1
