"""Learning and searching in games with turns."""

import json

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest

import jvec
from jvec import learn, search
from jvec._cli import main

from helpers import Relay, assert_same

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (learn.PQN, {"epochs": 1, "minibatches": 1}),
        (learn.DQN, {"gradient_steps": 4, "warmup_frames": 64, "prioritized": True}),
    ],
)
def test_a_reward_paid_out_of_turn_teaches_the_move(cls, options):
    """The observation never changes, so no value could carry that reward back a step."""
    sizes = {"num_envs": 32, "rollout_length": 7, "total_frames": 2**14, "hidden": (8,)}
    learner = cls(Relay(), learning_rate=0.02, gamma=0.5, **sizes, **options)
    state, _ = learner.train(learner.init(0))
    assert learner.evaluate(state, [0]).returns.tolist() == [[2, 1]]


def test_the_search_finds_a_win_a_block_and_no_illegal_move():
    env = jvec.make("TicTacToe-v0")
    state = jvec.reset(env, 0, 2)
    for moves in [(0, 0), (3, 4), (1, 8), (4, 1)]:
        state, _ = jvec.step(env, state, np.repeat(moves, 2).reshape(2, 2))
    model = search.Model(env, lambda params, obs: (jnp.zeros(9), jnp.zeros(())))

    @jax.jit
    def choose(worlds):
        root, illegal = model.root(None, worlds), model.invalid_actions(worlds)
        options = {"dirichlet_fraction": 0.0, "temperature": 0.0}
        return mctx.muzero_policy(None, jax.random.key(0), root, model, 200, illegal, **options)

    result = choose(state.world)
    assert result.action.tolist() == [2, 7]
    assert np.isfinite(result.search_tree.node_values).all()
    for id, cause in [("Pendulum-v1", "Discrete action"), ("MPE/simple_spread_v4", "take turns")]:
        with pytest.raises(ValueError, match=cause):
            model.replace(env=jvec.make(id)).check()


class Blinkered(jvec.envs.CartPole):
    def observe(self, world):
        return super().observe(world).at[1::2].set(0)


@pytest.mark.parametrize(
    "env",
    [
        jvec.make("KuhnPoker-v0"),
        jvec.make("MemoryChain-v0"),
        jvec.make("Taxi-v4", fickle_passenger=True),
        jvec.wrappers.TransformObservation(jvec.make("CartPole-v1"), jnp.sign),
        Blinkered(),
    ],
    ids=lambda env: type(env).__name__,
)
def test_alphazero_never_searches_a_world_with_a_secret(env):
    learner = learn.AlphaZero(env, hidden=())
    state = jax.eval_shape(learner.init, 0)  # which is all that opening a stored run needs
    for search_it in (learner.update, lambda state: learn.evaluate(learner, state, [0])):
        with pytest.raises(ValueError, match="does not say that its agents see all"):
            jax.eval_shape(search_it, state)


def test_alphazero_has_the_other_learners_methods():
    sizes = {"num_envs": 4, "rollout_length": 9, "gradient_steps": 2, "batch_size": 8}
    searches = {"simulations": 2, "play_simulations": 2}
    learner = learn.AlphaZero(
        jvec.make("TicTacToe-v0"), hidden=(4,), buffer_size=72, **sizes, **searches
    )
    start = learner.init(0)
    trained, metrics = learner.train(start, 2)
    shared = start
    for _ in range(2):
        shared, _ = learner.update(shared, devices=jax.devices()[:2])
    assert metrics["loss"].shape == (2,)
    assert_same(shared.params, trained.params, 1e-4)
    assert (learner.evaluate(trained, range(3)).lengths >= 5).all()  # the shortest game


def test_self_play_and_a_match_from_the_command_line(tmp_path, capsys):
    small = ["--num-envs", "64", "--hidden", "64", "--quiet", "--eval-every", "1000000"]
    ppo, zero = str(tmp_path / "ppo"), str(tmp_path / "zero")
    main(["train", "TicTacToe-v0", "--out", ppo, "--total-frames", "65536", *small])
    zero_options = ["--total-frames", "8192", "--simulations", "8", "--play-simulations", "8"]
    main(
        ["train", "TicTacToe-v0", "--out", zero, "--algorithm", "alphazero", *zero_options, *small]
    )
    for run in (ppo, zero):
        assert learn.read_metrics(run)[-1]["eval_return"] > 0.4  # against random moves

    capsys.readouterr()
    main(["eval", zero, "--versus", ppo, "--seeds", "20", "--random-moves", "2", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert np.shape(report["returns"]) == (20, 2)
    assert sum(report[name]["rate"] for name in ("wins", "draws", "losses")) == pytest.approx(1)

    learner, state = learn.open_run(zero)
    shown = jvec.observe(learner.acting_env, jvec.reset(learner.acting_env, 0, 1))
    exported = learn.export(learner, state, without_search=True)
    assert exported.call(**shown)["action"].shape == (1, 2)
