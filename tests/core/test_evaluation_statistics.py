import jax
import numpy as np
import pytest
from scipy import stats

import jvec


def evaluation_of(returns, first_seed=0):
    count = len(jax.tree.leaves(returns)[0])
    lengths, no = np.ones(count, int), np.zeros(count, bool)
    return jvec.Evaluation(first_seed + np.arange(count), returns, lengths, lengths, no, no, no)


def test_summary():
    summary = evaluation_of(np.array([1000.0, 1, 2, 3, 4, 5, 6, 3])).summary()
    assert (summary.count, summary.mean, summary.interquartile_mean) == (8, 128, 3.75)
    assert "mean 128 (95% interval" in str(summary)


def test_the_interval_is_students():
    scores = np.array([1.0, 4, 2, 8, 3])
    expected = stats.ttest_1samp(scores, 0).confidence_interval(0.9)
    assert evaluation_of(scores).summary(confidence=0.9).interval == pytest.approx(expected)


def test_one_seed_has_no_interval_and_equal_returns_have_no_width():
    assert np.isnan(evaluation_of(np.ones(1)).summary().interval).all()
    assert evaluation_of(np.full(9, 500.0)).summary().interval == (500, 500)


def test_scores_average_over_agents():
    result = evaluation_of({"hunters": np.array([[1.0, 2, 3]]), "prey": np.array([-10.0])})
    assert result.scores().tolist() == [-1]
    assert result.summary(group="hunters").mean == 2
    with pytest.raises(ValueError, match="Did you mean 'hunters'"):
        result.summary(group="hunter")


@pytest.mark.parametrize(
    ("draw", "mean", "confidence"),
    [
        (lambda generator: generator.normal(3, 2, 5), 3, 0.95),
        (lambda generator: generator.exponential(2, 100), 2, 0.95),
        (lambda generator: generator.normal(generator.choice([1, 9], 50)), 5, 0.8),
    ],
    ids=["few seeds", "skewed", "two modes"],
)
def test_interval_coverage(draw, mean, confidence):
    generator, trials = np.random.default_rng(0), 600
    summaries = (
        evaluation_of(draw(generator)).summary(confidence=confidence) for _ in range(trials)
    )
    covered = np.mean([s.interval[0] <= mean <= s.interval[1] for s in summaries])
    assert covered == pytest.approx(
        confidence, abs=3 * np.sqrt(confidence * (1 - confidence) / trials)
    )


def test_coverage_with_only_two_outcomes():
    """The mean then moves in jumps, so no interval has exactly the stated coverage."""
    covered = 0
    for wins in range(51):
        low, high = evaluation_of(1.0 * (np.arange(50) < wins)).summary().interval
        covered += stats.binom.pmf(wins, 50, 0.5) * (low <= 0.5 <= high)
    assert 0.95 <= covered < 0.99
    rare = evaluation_of(1.0 * (np.arange(32) < 31)).summary().interval
    assert rare[0] == pytest.approx(stats.binomtest(31, 32).proportion_ci().low)


def test_paired_interval_coverage():
    generator, trials, covered = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        luck = generator.normal(0, 100, 30)
        ours, theirs = (evaluation_of(luck + generator.normal(skill, 1, 30)) for skill in (2, 0))
        low, high = ours.compare(theirs).difference.interval
        assert high - low < 2
        covered += low <= 2 <= high
    assert covered / trials == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / trials))


def test_misuse():
    with pytest.raises(ValueError, match="the same seeds"):
        evaluation_of(np.ones(3)).compare(evaluation_of(np.ones(3), first_seed=1))
    with pytest.raises(ValueError, match="confidence must be between 0 and 1"):
        evaluation_of(np.ones(3)).summary(confidence=95)
