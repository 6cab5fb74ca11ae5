"""Training as a pure function: compiles, vmap, devices, options and bad input."""

import fnmatch

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.learn._registry import ALGORITHMS
from jvec.learn.networks.layers import Torso

from helpers import Counter, Walk, assert_same, count_compiles, index

SMALL = {"num_envs": 4, "rollout_length": 6, "epochs": 2, "minibatches": 2, "hidden": (8,)}
WALKER = learn.PPO(Walk(), total_frames=96, **SMALL)


def learned(state):
    return state.params, state.optimiser, state.moments, state.worlds.world


def test_one_compile_serves_every_update_and_every_traced_option():
    state, _ = WALKER.update(WALKER.init(0))
    compiles = count_compiles()
    WALKER.update(state)
    WALKER.replace(learning_rate=1, gamma=np.float64(0.5), env=Walk(scale=2)).update(state)
    WALKER.update(WALKER.init(1))
    assert not compiles


def test_train_is_repeated_update_and_vmaps_over_seeds_and_options():
    def train(seed, rate):
        learner = WALKER.replace(learning_rate=rate)
        return learner.train(learner.init(seed))

    states, metrics = jax.jit(jax.vmap(train))(jnp.array([0, 1]), jnp.array([1e-2, 1e-3]))
    assert metrics["loss"].shape == (2, 4)
    for seed, rate in enumerate([1e-2, 1e-3]):
        learner = WALKER.replace(learning_rate=rate)
        state = learner.init(seed)
        for update in range(4):
            state, alone = learner.update(state)
            assert abs(alone["loss"] - metrics["loss"][seed, update]) < 1e-4
        assert_same(index(learned(states), seed), learned(state), 1e-4)


@pytest.mark.parametrize("recurrent", [None, "lstm"])
@pytest.mark.slow
def test_devices_share_the_worlds_and_learn_the_same(recurrent):
    learner = WALKER.replace(recurrent=recurrent)
    alone = learner.init(0)
    shared, _ = learner.update(alone, devices=jax.devices()[:2])
    compiles = count_compiles()
    shared, _ = learner.update(shared, devices=jax.devices()[:2])
    assert not compiles
    assert [shard.data.shape for shard in shared.worlds.t.addressable_shards] == [(2,), (2,)]
    assert_same(learned(shared), learned(learner.update(learner.update(alone)[0])[0]), 1e-4)


def test_an_update_past_an_annealed_budget_is_refused_and_under_jit_gives_nan():
    spent, _ = WALKER.update(WALKER.init(0).replace(updates=jnp.int32(WALKER.num_updates - 1)))
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(spent.params))
    for go_on in (WALKER.update, lambda state: WALKER.train(state, 1)):
        with pytest.raises(ValueError, match="reaches zero after 0 more"):
            go_on(spent)
    state, metrics = jax.jit(WALKER.update)(spent)
    assert all(np.isnan(x).all() for x in jax.tree.leaves((state.params, metrics["loss"])))


def test_the_rate_falls_in_a_line():
    def step_size(updates):
        before = learner.init(0).replace(updates=jnp.int32(updates))
        moves = jax.tree.map(jnp.subtract, learner.update(before)[0].params, before.params)
        return max(abs(np.asarray(x)).max() for x in jax.tree.leaves(moves))

    learner = WALKER.replace(learning_rate=1e-4)
    assert step_size(3) == pytest.approx(step_size(0) / 4, 0.02)


def test_a_policy_plays_any_batch_within_the_bounds_and_explores_only_if_asked():
    state = WALKER.init(0)

    def actions(greedy):
        policy, obs = WALKER.policy(state, greedy=greedy), Walk().reset(jax.random.key(0))
        act = jax.jit(jax.vmap(lambda key: policy.act(key, obs, None)[0]))
        return np.asarray(act(jax.random.split(jax.random.key(0), 100)))

    assert np.ptp(actions(True), axis=0).max() == 0
    assert (actions(False).min(), actions(False).max()) == (-1, 1)


class Squares(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(5, name="own")(obs["position"] ** 2)


def test_a_network_and_a_cell_of_ones_own_are_trained():
    learner = WALKER.replace(network=Squares(), recurrent=nn.SimpleCell(7))
    before = learner.init(0)
    after, _ = learner.update(before)
    assert after.params["actor"]["torso"]["own"]["kernel"].shape == (3, 5)
    assert learner.initial_memory.shape == (7,)
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), before.params, after.params)
    assert jax.tree.all(moved)


@pytest.mark.parametrize("shape", [(5, 4, 3), (18, 7, 2), (2, 19, 1)])
def test_the_convolution_for_cpus_equals_the_usual_one(shape):
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    torso = Torso((), (4,), "tanh", False)
    got, weights = jax.jit(torso.init_with_output)(jax.random.key(0), image)
    kernel, strides = weights["params"]["conv0_0"]["kernel"], [1 + (n > 16) for n in shape[:2]]
    layout = ("NHWC", "HWIO", "NHWC")
    usual = jax.lax.conv_general_dilated(image[None], kernel, strides, "VALID", None, None, layout)
    assert_same(got, np.tanh(usual).ravel())


@pytest.mark.parametrize(
    ("id", "algorithm"),
    [
        ("Blackjack-v1", "pqn"),  # a tuple of Discretes
        ("MiniGrid/Empty-v0", "ppo"),  # a dict with an image
        ("Pendulum-v1", "mappo"),
        ("Taxi-v4", "pqn"),  # a mask
    ],
)
def test_every_kind_of_space_trains_in_float32_with_x64_on(id, algorithm, x64):
    learner = learn.make(id, algorithm, network="auto", **SMALL)
    state, metrics = jax.eval_shape(lambda: learner.train(learner.init(0), 2))
    assert {x.dtype.name for x in jax.tree.leaves(state.params)} == {"float32"}
    assert ("conv1_0" in state.params["actor"]["torso"]) == id.startswith("MiniGrid")
    assert metrics["loss"].shape == (2,)


def test_every_preset_names_an_environment_and_gives_way_to_options():
    other_libraries = {"LunarLander-v3", "craftax/*", "jaxmarl/*SMAX"}
    for name in ("ppo", "pqn", "dqn", "sac", "td3"):
        cls, _, presets = ALGORITHMS[name]
        for pattern in presets.keys() - other_libraries:
            (id, *_) = fnmatch.filter(jvec.list_envs(), pattern)
            assert learn.make(id, name) != cls(jvec.make(id))
    for id in jvec.list_envs():
        assert learn.make(id).num_updates > 1
    assert learn.make("MinAtar/Freeway-v1").network == "mlp"
    assert learn.make("MinAtar/Freeway-v1", channels=(8,)).network == "auto"
    assert learn.make("MemoryChain-v0").recurrent == "gru"
    assert learn.make("MemoryChain-v0", recurrent=None).recurrent is None
    assert learn.make("CartPole-v1", env_options={"masscart": 2}).env.masscart == 2


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: learn.make("CartPole-v1", "pp0"), ValueError, "no algorithm 'pp0'.*ppo"),
        (lambda: learn.make("CartPole-v1", gama=0.9), TypeError, "gama.*gamma"),
        (lambda: learn.make("CartPole-v1", gamma=1.5), ValueError, "gamma must be at most 1"),
        (lambda: learn.make("CartPole-v1", minibatches=3), ValueError, "must divide 8,192"),
        (lambda: learn.make("CartPole-v1", activation="rleu"), ValueError, "activation.*relu"),
        (lambda: learn.make("CartPole-v1", hidden=(8, 0)), ValueError, "hidden"),
        (lambda: WALKER.replace(recurrent="gru", minibatches=3).init(0), ValueError, "divide 4"),
        (lambda: WALKER.replace(hidden=(1,) * 10**4), ValueError, "layers in hidden .* 256"),
        (lambda: WALKER.replace(num_envs=10**30).init(0), ValueError, "num_envs must be at most"),
        (lambda: WALKER.replace(network="conv").init(0), ValueError, "height, width, depth"),
        (lambda: learn.PQN(Walk()).init(0), ValueError, "needs Discrete actions"),
        (lambda: learn.PPO("CartPole-v1").init(0), TypeError, "jvec.make"),
        (lambda: WALKER.init(jax.random.split(jax.random.key(0))), ValueError, "jax.vmap"),
        (lambda: WALKER.update(jvec.reset(Counter(), 0, 4)), TypeError, "learner.init"),
        (lambda: WALKER.replace(num_envs=8).update(WALKER.init(0)), ValueError, "num_envs is 8"),
        (lambda: WALKER.replace(hidden=(4,)).update(WALKER.init(0)), ValueError, "other options"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize(
    ("id", "algorithm", "options"),
    [
        ("CartPole-v1", "ppo", {"recurrent": "gru", "memory_size": 999, "rollout_length": 10**6}),
        ("MinAtar/Breakout-v1", "pqn", {"channels": (10**4,), "hidden": (), "num_envs": 10**5}),
        ("CartPole-v1", "dqn", {"n_steps": 10**4, "batch_size": 10**7, "hidden": ()}),
        ("Go9x9-v0", "alphazero", {"simulations": 10**4, "num_envs": 10**5, "rollout_length": 1}),
        ("TicTacToe-v0", "alphazero", {"batch_size": 2**31 - 1}),
    ],
)
def test_an_update_that_cannot_fit_is_refused(id, algorithm, options):
    learner = learn.make(id, algorithm, **options)
    with pytest.raises(MemoryError, match=r"An update of .* needs"):
        jax.eval_shape(lambda: learner.update(learner.init(0)))
