"""Tables of levels, level replay, and widening ranges."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jvec
from jvec import learn
from jvec._cli import main
from jvec.learn.curricula import Learnability, LevelReplay, Widening
from jvec.wrappers import FrameStack, Levels

from helpers import Counter, Walk, assert_same, constant, count_compiles, index, play

STAY = constant(jnp.zeros(3))


def test_levels_are_drawn_by_weight_and_a_new_table_never_recompiles():
    def episodes(seeds, weights):
        env = Levels(Walk(max_steps=1), seeds=seeds, weights=weights)
        return index(play(env, 40, 100, STAY), ...)

    episodes([0, 1, 2], [1, 1, 1])
    compiles = count_compiles()
    traj = episodes([7, 8, 2**32 - 1], [1, 0, 3])
    assert not compiles
    level = traj.info["level"]
    assert np.bincount(level.ravel()) / level.size == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert (traj.info["level_seed"] == np.array([7, 8, 2**32 - 1])[level]).all()
    assert (traj.obs["position"][level == 0] == jvec.reset(Walk(), 7).world["position"]).all()
    assert set(traj.info) == {"height", "level", "level_seed"}


def test_evaluate_plays_each_given_level_once():
    tables = {"worlds": jnp.array([10, 20, 30]), "parameters": {"max_steps": [4, 1, 2]}}
    env = FrameStack(Levels(Counter(), weights=[1, 1e-9, 1e-9], **tables), 2)
    result = jvec.evaluate(env, constant(0))
    assert (result.lengths.tolist(), result.info["level"].tolist()) == ([4, 1, 2], [0, 1, 2])
    assert jvec.evaluate(env, constant(0), levels=[2, 2, 1]).lengths.tolist() == [2, 2, 1]
    assert jvec.observe(env, jvec.reset(env, 0)).tolist() == [10, 10]
    with pytest.raises(ValueError, match="from 0 to 2"):
        jvec.evaluate(env, constant(0), levels=[3])
    with pytest.raises(TypeError, match="needs seeds"):
        jvec.evaluate(Counter(), constant(0))


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({}, "needs seeds, worlds or parameters"),
        ({"seeds": [1, 2], "weights": [1]}, r"lengths \[1, 2\]"),
        ({"seeds": [0.5]}, "list of integers"),
        ({"seeds": [-1]}, "from 0 to"),
        ({"seeds": [1], "weights": [0]}, "not all 0"),
        ({"seeds": [1, 2], "weights": [2, -1]}, "at least 0"),
        ({"parameters": {"scael": [1.0]}}, "'scale'"),
        ({"worlds": np.zeros((2, 5))}, "each of worlds should hold"),
    ],
)
def test_a_bad_table_is_refused(tables, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jvec.reset(Levels(Walk(), **tables), 0)


def test_check_env_accepts_levels_indexed_by_a_seed():
    class Drawn(Walk):
        def reset(self, key):
            return super().reset(jax.random.fold_in(jax.random.key(0), jax.random.bits(key) % 5))

    class Chosen(Walk):
        level: int = 3

        def reset(self, key):
            return super().reset(jax.random.key(self.level))

    class Frozen(Chosen):
        def step(self, key, world, action):
            return super().step(jax.random.key(self.level), world, action)

    others = "purity", "jit", "agreement", "vmap", "spaces", "retracing", "x64"
    for env in (Drawn(), Chosen(), Levels(Walk(), seeds=[1, 2])):
        jvec.testing.check_env(env, skip=others)
    with pytest.raises(jvec.testing.EnvCheckError, match="seed of its own"):
        jvec.testing.check_env(Frozen(), skip=others)


def rollout_of(seeds, done, errors):
    """Of one world."""
    seeds, done, errors = (np.array(x)[:, None] for x in (seeds, done, errors))
    fields = dict.fromkeys(jvec.Step.__dataclass_fields__)
    info = {"level_seed": seeds.astype(np.uint32)}
    return jvec.Step(
        **fields | {"done": done > 0, "alive": seeds > 0, "info": info, "t": 0 * seeds}
    ), errors


@pytest.mark.parametrize(("score", "first"), [("value_loss", 3), ("positive_value_loss", 2.5)])
def test_a_level_keeps_the_score_of_its_latest_whole_episode(score, first):
    curriculum = LevelReplay(capacity=3, score=score, robust=True)
    update, state = jax.jit(curriculum.update), curriculum.init(0, Counter(), 1)
    state, _ = update(state, *rollout_of([5, 6, 5, 9], [1, 1, 1, 0], [9.0, 2, 1, -1]))
    assert (state.seeds[:2].tolist(), state.scores.tolist()) == ([6, 5], [2, 1, -np.inf])
    traj, errors = rollout_of([9, 7, 6, 8], [1, 1, 1, 0], [5.0, 0.25, 0.5, 99])
    assert curriculum.select(state, traj).alive[:, 0].tolist() == [False, False, True, False]
    state, metrics = update(state, traj, errors)
    assert (state.seeds.tolist(), state.scores.tolist()) == ([9, 5, 6], [first, 1, 0.5])
    assert (state.played_at.tolist(), state.episodes, metrics["levels"]) == ([4, 3, 6], 6, 3)


def test_replays_follow_the_papers_distribution():
    """(1 - rho) * rank**(-1 / beta) + rho * (c - C), each part normalised."""
    curriculum = LevelReplay(capacity=8, replay_probability=0.8, temperature=0.5, staleness=0.25)
    state = curriculum.init(0, Counter(), 1).replace(upcoming=jnp.zeros(50_000, jnp.uint32))
    scores = np.array([0.2, 0.9, 0.1, 0.5])
    state, _ = jax.jit(curriculum.update)(state, *rollout_of([1, 2, 3, 4], [1] * 4, scores))
    by_score, by_age = stats.rankdata(-scores) ** -2.0, 4 - np.arange(1, 5)
    expected = 0.75 * by_score / by_score.sum() + 0.25 * by_age / by_age.sum()
    assert curriculum.probabilities(state)[:4] == pytest.approx(expected[state.seeds[:4] - 1])
    counts = np.bincount(np.minimum(state.upcoming, 5), minlength=6)[1:]
    assert stats.chisquare(counts, 50_000 * np.append(0.8 * expected, 0.2)).pvalue > 1e-3


class Lottery(Counter):
    """A level sets its own length, and its chance of paying 1 at the end."""

    max_steps: int | None = None
    longest: int = 1

    def reset(self, key):
        chance, length = jvec.random.uniform(key, 2, jnp.float32)
        return jnp.array([chance, jnp.where(length < 0.2, 1, self.longest)])

    def step(self, key, world, action):
        wins = (world[1] == 1) & jvec.random.bernoulli(key, world[0])
        return world - jnp.array([0, 1]), 1.0 * wins, world[1] == 1


def follow(curriculum, env, rollouts):
    """Errors are large where episodes are short. Return the last state, and all the metrics."""

    def advance(carry, _):
        worlds, traj = jvec.rollout(curriculum.apply(env, carry[0]), constant(0), carry[1], 8)
        state, metrics = curriculum.update(carry[0], traj, 1 / traj.obs[..., 1])
        return (state, worlds), metrics

    state = curriculum.init(0, env, 64)
    worlds = jvec.reset(curriculum.apply(env, state), 0, 64)
    (state, _), metrics = jax.lax.scan(advance, (state, worlds), length=rollouts)
    return state, metrics


def test_replays_get_their_share_of_the_frames_though_they_are_short():
    curriculum = LevelReplay(capacity=256, replay_probability=0.5, score="value_loss")
    metrics = follow(curriculum, Lottery(longest=20), 300)[1]
    assert metrics["replayed"][200:].mean() == pytest.approx(0.5, abs=0.05)  # and not 0.06


def test_learnability_chooses_the_levels_that_are_won_half_the_time():
    curriculum = Learnability(capacity=8, candidates=64, tries=40, threshold=0)
    state, metrics = follow(curriculum, Lottery(), 40)
    chances = jvec.reset(Lottery(), jax.vmap(jax.random.key)(state.seeds)).world[:, 0]
    assert abs(chances[:8] - 0.5).mean() < 0.1 < 0.2 < abs(chances[8:] - 0.5).mean()
    assert metrics["learnability"][-1] == pytest.approx(0.25, abs=0.005)
    assert int(state.seeds.min()) >= 2**31


def test_ranges_widen_only_as_the_policy_succeeds():
    env = jvec.Randomize(Walk(scale=2.0, max_steps=1), ranges={"scale": (1, 6)})
    traj = play(env, 2, 3, STAY)

    def ranges(threshold):
        curriculum, seen = Widening(threshold, step=0.5, episodes=10), []
        state = curriculum.init(0, env, 3)
        for _ in range(7):
            seen.append(tuple(map(float, curriculum.apply(env, state).ranges["scale"])))
            state, _ = curriculum.update(state, traj)
        return seen[::2]

    assert ranges(0.0) == [(2, 2), (1.5, 4), (1, 6), (1, 6)]
    assert ranges(9.0) == [(2, 2)] * 4
    assert (
        stats.kstest(jvec.reset(env, 0, 500).world.parameters["scale"], "uniform", (1, 5)).pvalue
        > 1e-3
    )
    with pytest.raises(ValueError, match="Randomize with ranges"):
        learn.PPO(Walk(), curriculum=Widening(1.0)).init(0)


@pytest.mark.slow
def test_a_run_with_level_replay_resumes_exactly(tmp_path):
    options = [
        "--num-envs",
        "8",
        "--rollout-length",
        "32",
        "--total-frames",
        "1024",
        "--hidden",
        "8",
    ]
    train = [
        "train",
        "CartPole-v1",
        "--curriculum",
        "robust-plr",
        "--quiet",
        "--eval-seeds",
        "0",
        *options,
    ]
    main([*train, "--out", str(tmp_path / "whole")])
    main([*train, "--out", str(tmp_path / "parts"), "--stop-at", "512"])
    main(["train", "--resume", "--quiet", "--out", str(tmp_path / "parts")])
    whole, parts = (learn.open_run(tmp_path / name)[1] for name in ("whole", "parts"))
    plain = (
        jax.tree.leaves(x.replace(key=None, curriculum=x.curriculum.replace(key=None)))
        for x in (whole, parts)
    )
    assert_same(*plain, 0)
    rows = learn.read_metrics(tmp_path / "parts")
    assert rows[0]["gradient_norm"] == 0 < rows[-1]["gradient_norm"]  # new levels teach nothing
    assert 0 < rows[0]["curriculum/levels"] < rows[-1]["curriculum/levels"]


@pytest.mark.slow
def test_an_off_policy_learner_scores_levels_too(tmp_path):
    sizes = {"total_frames": 512, "hidden": (8,), "warmup_frames": 0, "gradient_steps": 1}
    learner = learn.DQN(Counter(), curriculum=LevelReplay(capacity=64, num_levels=5), **sizes)
    learn.run(learner, tmp_path, eval_seeds=0, progress=False)
    opened, state = learn.open_run(tmp_path, imports="helpers")
    assert opened.curriculum == learner.curriculum
    assert state.curriculum.scores[:5] == pytest.approx(1, abs=0.3)  # rewards of 1, values near 0
    assert (state.curriculum.scores[5:] == -np.inf).all()
