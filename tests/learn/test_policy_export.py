"""What an exported policy computes. tests/neighbours runs the same through ONNX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_checks import (
    Rover,
    assert_plays_the_bare_environment,
    by_name,
    disturbed,
    draw_as_documented,
    tiny,
    turn,
)
from scipy import stats

import jvec
from jvec import learn, wrappers
from jvec._cli import main

from helpers import Squad


class Swerve(jvec.Wrapper):
    """A user's, whose action depends on the observation and on a parameter of the environment."""

    def observe(self, world):
        return super().observe(world)[::-1]

    def step(self, key, world, action):
        inner_obs = self.env.observe(world)
        return super().step(key, world, action - inner_obs / self.env.reach)


class Tally(jvec.Wrapper):
    """A user's, which keeps a state and reads the world, but only for the reward."""

    def inner(self, world):
        return self.env, world[0]

    def reset(self, key):
        return super().reset(key), jnp.int32(0)

    def step(self, key, world, action):
        inner, reward, terminated = super().step(key, world, action)
        return (inner, world[1] + 1), reward + world[1] + inner.sum(), terminated


def stack(env):
    return wrappers.FrameStack(env, 2)


def repeat(env):
    return wrappers.ActionRepeat(env, 2)


def wrap(env, *layers):
    for layer in layers:
        env = layer(env)
    return env


def zeros_for(exported):
    _, inputs = exported.in_tree.unflatten(exported.in_avals)
    return {name: np.zeros((1, *x.shape[1:]), x.dtype) for name, x in inputs.items()}


SCALED = wrappers.RescaleAction, wrappers.ClipAction


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layers", "options"),
    [
        ((Swerve, *SCALED, lambda env: wrappers.ClipObservation(env, -0.5, 0.5)), {}),
        ((Tally, stack, turn, wrappers.FlattenObservation, stack, wrappers.ClipReward), {}),
        ((stack, repeat, stack, wrappers.RescaleAction), {"recurrent": "gru"}),
        (
            (
                lambda env: wrappers.AugmentObservation(env, False, with_global_state=True),
                lambda env: wrappers.TransformObservation(env, lambda x: x["global_state"] ** 2),
                lambda env: wrappers.StickyActions(env, 0.0),
                lambda env: jvec.Randomize(env, lambda key: {"max_steps": 20}),
                lambda env: wrappers.Levels(env, seeds=[1, 2]),
            ),
            {},
        ),
    ],
    ids=["scaling", "stacks", "repeats", "others"],
)
def test_the_file_does_what_the_wrappers_do(layers, options):
    learner = tiny(wrap(Rover(), *layers), **options)
    state = disturbed(learner)
    exported = learn.export(learner, state)
    assert_plays_the_bare_environment(exported.call, zeros_for(exported), learner, state)


@pytest.mark.slow
def test_groups_of_agents_with_masks_and_joint_actions():
    learner = tiny(wrap(Squad(max_steps=1), stack, wrappers.FlattenAction))
    state, worlds = disturbed(learner), jvec.reset(Squad(), 0, 1)
    given = {"obs": jvec.observe(Squad(), worlds), "action_mask": jvec.action_mask(Squad(), worlds)}
    exported = learn.export(learner, state)
    results = exported.call(**zeros_for(exported) | by_name(given))
    step = jvec.rollout(learner.env, learner.policy(state), jvec.reset(learner.env, 0), 1)[1]
    np.testing.assert_allclose(results["action.boss.aim"], step.action["boss"][:, :2], atol=1e-5)
    np.testing.assert_allclose(results["action.boss.push"], step.action["boss"][:, 2], atol=1e-5)
    np.testing.assert_array_equal(results["action.scouts"], step.action["scouts"])


class Relay(jvec.Env):
    """Two players take turns to add to a sum, and each sees it with another sign."""

    action_space = jvec.Box(-1, 1, (2,))

    def reset(self, key):
        return jnp.float32(0.5), jnp.int32(0)

    def step(self, key, world, action):
        return (world[0] + action[world[1]], 1 - world[1]), jnp.zeros(2), False

    def observe(self, world):
        return jnp.array([[1.0], [-1.0]]) * world[0]

    def acting(self, world):
        return jnp.arange(2) == world[1]


@pytest.mark.slow
def test_a_policy_trained_for_one_seat_plays_either_and_remembers_its_own_turns():
    game = Relay()
    learner = tiny(stack(wrappers.Versus(game, lambda key, obs: jnp.full(2, 0.25), seat=1)))
    state, worlds = disturbed(learner), jvec.reset(learner.env, 0)
    _, traj = jvec.rollout(learner.env, learner.policy(state), worlds, 3, backend="xla")
    exported, world, actions = learn.export(learner, state), game.reset(None), []
    given = zeros_for(exported)
    for _ in range(6):
        seen = {"obs": game.observe(world)[None], "acting": game.acting(world)[None]}
        results = exported.call(**given | seen)
        given = {name: results.get(f"next_{name}") for name in given}
        actions.append(results["action"][0, 1])
        world, _, _ = game.step(None, world, jnp.array([0.25, actions[-1]]))
    np.testing.assert_allclose(actions[1::2], traj.action, atol=1e-5)


class Peek(jvec.Wrapper):
    def observe(self, world):
        return world


class Dream(jvec.Wrapper):
    def observe(self, world):
        return self.env.observe(-world)


class Jitter(jvec.Wrapper):
    def step(self, key, world, action):
        return super().step(key, world, action + jvec.random.normal(key))


class Thrice(jvec.Wrapper):
    def step(self, key, world, action):
        world, *rest = self.env.step(key, world, action)
        return jax.lax.fori_loop(0, 2, lambda _, x: self.env.step(key, x, action)[0], world), *rest


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ((Peek, wrappers.ClipAction), "Peek uses the world's state"),
        ((Dream,), "Dream uses the world's state"),
        ((Jitter, stack), "Jitter uses random numbers"),
        ((Thrice,), "Thrice does not simply take one inner step"),
        (
            (wrappers.RescaleAction, lambda env: jvec.Randomize(env, ranges={"reach": (1, 2)})),
            "RescaleAction uses the world's state",
        ),
    ],
)
def test_a_wrapper_that_no_file_can_hold_is_refused_by_name(layers, message):
    learner = tiny(wrap(Rover(), *layers))
    with pytest.raises(ValueError, match=f"{message}.* wrapped=True, or --wrapped"):
        learn.export(learner, disturbed(learner))


def test_the_policy_for_the_wrapped_environment_can_be_asked_for():
    learner = tiny(wrap(Rover(), Peek, stack, wrappers.RescaleAction))
    state, obs = disturbed(learner), np.ones((1, 2, 2), np.float32)
    action, _, _ = jax.jit(learner.policy(state).act)(jax.random.key(0), obs[0], None)
    exported = learn.export(learner, state, wrapped=True)
    np.testing.assert_allclose(exported.call(obs=obs)["action"][0], action, atol=1e-5)


class Levers(Rover):
    @property
    def action_space(self):
        return {"arm": jvec.Discrete(3, (2,)), "grip": jvec.Discrete(2)}

    def step(self, key, world, action):
        return super().step(key, world, action["arm"])

    def action_mask(self, world):
        return {"arm": jnp.array([[True, False, True], [True, True, True]]), "grip": None}


class Pedals(Rover):
    @property
    def action_space(self):
        return {"brake": jvec.Box(0, 5, ()), "wheels": super().action_space}

    def step(self, key, world, action):
        return super().step(key, world, action["wheels"])


@pytest.mark.parametrize(
    ("env", "algorithm", "layers"),
    [
        (Levers(), learn.PPO, ()),
        (Levers(), learn.PQN, ()),
        (Levers(), learn.DQN, ()),
        (Pedals(), learn.PPO, (wrappers.FlattenAction, *SCALED)),
        (Pedals(), learn.SAC, (*SCALED, wrappers.FlattenAction)),
        (Pedals(), learn.TD3, ()),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_the_distribution_and_the_noise_give_the_exploring_policys_actions(env, algorithm, layers):
    class Recorded(type(env)):
        """Its world is its last action, which can thus be seen through the wrappers."""

        def reset(self, key):
            return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self.action_space)

        def step(self, key, world, action):
            return action, 0.0, False

        def observe(self, world):
            return jnp.array([0.3, -0.2])

    learner, count = tiny(wrap(Recorded(), *layers), algorithm), 4000
    # Part of the way down the slope of epsilon, and past the warm-up.
    state = disturbed(learner).replace(updates=jnp.int32(learner.num_updates // 10))
    worlds = jvec.reset(learner.env, 0, count)
    policy = learner.policy(state, greedy=False)
    played = jvec.rollout(learner.env, policy, worlds, 1, backend="xla")[0].world
    given = {"obs": jvec.observe(learner.env, worlds)}
    given = by_name(given | {"action_mask": jvec.action_mask(learner.env, worlds)})

    rng = np.random.default_rng(0)
    noise = jax.tree.map(
        lambda x: rng.standard_normal((count, *x.shape), np.float32), learner.env.action_space
    )
    drawn = learn.export(learner, state, greedy=False).call(**given, **by_name({"noise": noise}))
    for entry, expected in played.items():
        for actions in (drawn[f"action.{entry}"], draw_as_documented(drawn, f".{entry}", rng)):
            assert actions.shape == expected.shape
            # Rounded, since the bounds that clipped draws land on differ in the last place.
            columns = (np.round(x, 4).reshape(count, -1).T for x in (actions, expected))
            for ours, theirs in zip(*columns, strict=True):
                assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3
    if isinstance(env, Levers):
        assert (drawn["probabilities.arm"][:, 0, 1] == 0).all()
        assert (drawn["action.arm"][:, 0] != 1).all()


def test_noise_draws_actions_that_no_distribution_describes():
    learner = tiny(wrap(Rover(), turn))
    state, obs = disturbed(learner), np.zeros((2, 2), np.float32)
    noise = np.float32([-np.inf, np.inf])
    results = learn.export(learner, state, greedy=False).call(obs=obs, noise=noise)
    assert list(results) == ["action"]
    np.testing.assert_array_equal(results["action"], [[1, 0], [-1, -1]])


class Restless(jvec.Env):
    """Pays for a change of action, and shows nothing: only a random policy scores."""

    max_steps: int | None = 8
    action_space = jvec.Discrete(2)

    def reset(self, key):
        return jnp.int32(-1)

    def step(self, key, world, action):
        return action, action != world, False

    def observe(self, world):
        return jnp.zeros(1)


@pytest.mark.slow
def test_the_command_says_when_the_score_came_from_sampling(tmp_path, capsys):
    jvec.register("test/Restless-v0", Restless)
    sizes = "--total-frames 8 --num-envs 2 --rollout-length 4 --minibatches 1 --eval-seeds 16"
    main(["train", "test/Restless-v0", "--out", str(tmp_path / "run"), *sizes.split()])
    command = ["export", str(tmp_path / "run"), "--out", str(path := tmp_path / "a.jaxexport")]
    capsys.readouterr()
    main(command)
    assert "Sample from its distribution, or export with --explore" in capsys.readouterr().out
    main([*command, "--explore"])
    assert "sampled" not in capsys.readouterr().out
    call = jax.export.deserialize(bytearray(path.read_bytes())).call
    assert call(obs=np.zeros((2, 1), "f"), noise=np.float32([-2, 2]))["action"].tolist() == [0, 1]


class Planner(jvec.Policy):
    def perceive(self, env, world, obs):
        return world

    def act(self, key, obs, memory):
        return -obs, memory, None


class Planning(learn.PPO):
    def policy(self, state, *, greedy=True):
        return Planner()


def test_a_users_policy_that_reads_the_world_is_refused():
    learner = tiny(Rover(), Planning)
    with pytest.raises(ValueError, match="Planning's policy searches or reads the world"):
        learn.export(learner, None)
    with pytest.raises(ValueError, match="only the greedy policy of Planning"):
        learn.export(learner, None, without_search=True, greedy=False)


@pytest.mark.slow
def test_alphazero_is_refused_unless_its_network_alone_is_asked_for(tmp_path):
    game, path = jvec.make("TicTacToe-v0"), tmp_path / "policy.jaxexport"
    sizes = {"num_envs": 2, "rollout_length": 2, "buffer_size": 4}
    learner = learn.AlphaZero(game, hidden=(4,), **sizes)
    state = disturbed(learner)
    with pytest.raises(ValueError, match=r"AlphaZero's policy searches.*--without-search"):
        learn.export(learner, state, path)
    assert not path.exists()
    learn.export(learner, state, path, without_search=True)

    worlds, _ = jvec.step(game, jvec.reset(game, 0, 1), np.int32([[4, 4]]))
    alone = learner.replace(play_simulations=0)
    _, step = jvec.rollout(game, alone.policy(state), worlds, 1, backend="xla")
    given = {"obs": jvec.observe(game, worlds), "action_mask": jvec.action_mask(game, worlds)}
    for exported in (
        jax.export.deserialize(bytearray(path.read_bytes())),
        learn.export(alone, state),
    ):
        results = exported.call(**given)
        assert results["action"][0, 1] == step.action[0, 0, 1]
        np.testing.assert_allclose(results["probabilities"][0, 1], step.extras.weights[0, 0], 1e-5)
