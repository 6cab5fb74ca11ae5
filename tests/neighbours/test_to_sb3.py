import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import jvec
from jvec.interop import to_gymnasium, to_sb3

from helpers import Counter, Squad
from view_checks import Fuse, assert_alike, scribble

WORLDS = 4


def started(envs):
    envs.seed(3)
    envs.reset()
    return envs


def test_sb3s_checker_passes_one_world():
    check_env(to_gymnasium(Fuse()))


def test_it_equals_sb3s_own_loop_whatever_the_caller_overwrites():
    ours, theirs = to_sb3(Fuse(), WORLDS), DummyVecEnv([lambda: to_gymnasium(Fuse())] * WORLDS)
    assert ours.seed(3) == theirs.seed(3)
    cut_off = set()
    for _ in range(2):  # the seed holds for one reset
        assert_alike(scribble(ours.reset()), dict(theirs.reset()))
        for actions in np.random.default_rng(0).integers(3, size=(10, WORLDS)):
            obs, *expected = theirs.step(actions)
            ours.step_async(actions)
            actions[:] = 9
            assert_alike(scribble(ours.step_wait()), (dict(obs), *expected))
            assert_alike(ours.reset_infos, theirs.reset_infos)
            cut_off |= {
                i["TimeLimit.truncated"] for i in expected[2] if "terminal_observation" in i
            }
    assert cut_off == {True, False}


def test_sb3s_wrappers_see_the_true_last_observation():
    envs = to_sb3("CartPole-v1", 64, max_steps=2)
    envs = started(VecFrameStack(VecNormalize(VecMonitor(envs), norm_obs=False), 2))
    before, *_ = envs.step(np.ones(64, int))
    _, _, done, infos = envs.step(np.ones(64, int))
    assert done.all()
    assert {(info["episode"]["r"], info["episode"]["l"]) for info in infos} == {(2, 2)}
    last = np.stack([info["terminal_observation"] for info in infos])
    np.testing.assert_array_equal(last[:, :4], before[:, 4:])
    assert (last[:, 5] > 0.3).all()  # two pushes have moved the cart; a fresh start is slower


def test_ppo_learns_cartpole():
    torch.set_num_threads(1)
    envs = VecMonitor(to_sb3("CartPole-v1", 64))
    settings = {"n_steps": 48, "batch_size": 768, "n_epochs": 6, "learning_rate": 3e-3}
    model = PPO("MlpPolicy", envs, seed=0, device="cpu", **settings).learn(45_000)
    mean_return, _ = evaluate_policy(model, envs, 64)
    assert mean_return > 200  # random play scores about 22


def test_parameters_can_be_read_and_changed_for_all_worlds():
    envs = started(to_sb3(Fuse(), WORLDS))
    assert envs.get_attr("top", [0, 2]) == [2.5, 2.5]
    assert not envs.has_attr("bottom")
    assert not envs.step(np.ones(WORLDS, int))[2].any()
    envs.set_attr("top", 0.0)
    assert envs.get_attr("top") == [0.0] * WORLDS
    assert envs.step(np.ones(WORLDS, int))[2].all()
    wrapped = to_sb3(jvec.wrappers.StickyActions(Fuse()), 1)
    assert wrapped.get_attr("top") == [2.5]
    assert wrapped.env_is_wrapped(jvec.wrappers.StickyActions) == [True]


def test_masks_and_pictures_follow_the_worlds():
    envs = started(to_sb3(Fuse(), WORLDS, render_mode="rgb_array"))
    actions = np.array([2, 0, 1, 2])
    envs.step(actions)
    assert envs.has_attr("action_masks")
    assert_alike(np.stack(envs.env_method("action_masks")), np.arange(3) != actions[:, None])
    np.testing.assert_array_equal(envs.render()[::2, ::2, 0].ravel(), actions)


def test_a_bad_action_raises_and_changes_nothing():
    envs, twin = (started(to_sb3(Fuse(), WORLDS)) for _ in range(2))
    with pytest.raises(ValueError, match=r"invalid action .* in world 1: -1"):
        envs.step(np.array([0, -1, 0, 0]))
    with pytest.raises(TypeError, match=r"should be int32\[4\]"):
        envs.step(np.full(WORLDS, 0.5))
    assert_alike(envs.step(np.ones(WORLDS, int)), twin.step(np.ones(WORLDS, int)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: to_sb3(Squad(), 2), "to_pettingzoo"),
        (lambda: to_sb3(Fuse(), 2).step([0, 0]), r"call reset\(\) first"),
        (lambda: to_sb3(Fuse(), 2).step_wait(), r"call step_async\(actions\) before"),
        (lambda: to_sb3(Fuse(), 2).set_options({"level": 1}), "no options"),
        (lambda: to_sb3(Fuse(), 2).get_attr("tpo"), "Did you mean 'top'"),
        (lambda: to_sb3(Fuse(), 2).set_attr("tpo", 1.0), "Did you mean 'top'"),
        (lambda: to_sb3(Fuse(), 2).set_attr("top", 1.0, indices=0), "takes no indices"),
        (lambda: to_sb3("CartPole-v1", 2).set_attr("x_threshold", 1.0), "change the spaces"),
        (lambda: to_sb3(Fuse(), 2).env_method("step", 0), "rows of arrays"),
        (lambda: to_sb3(Counter(), 2).env_method("action_masks"), "no action mask"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((AttributeError, RuntimeError, TypeError, ValueError), match=message):
        mistake()
