"""The result of `evaluate`, and its statistics. Those run on the host, in float64."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jvec._core.support.arguments import is_traced, suggest

MAX_SEEDS = 10**7
"""The most seeds in a command or a run."""


@dataclasses.dataclass(frozen=True)
class Summary:
    """Summary statistics of a set of scores, one for each seed."""

    count: int
    mean: float
    interquartile_mean: float
    """The mean of the middle half."""
    interval: tuple[float, float]
    """The confidence interval for the mean: Student's t, or NaN if there is only one seed.

    If the scores take only two values, it is widened to cover the Clopper-Pearson interval.
    """
    confidence: float
    caveats: tuple[str, ...]
    """Sentences about unfinished episodes and NaN returns."""

    def __str__(self) -> str:
        low, high = self.interval
        figures = (
            f"mean {self.mean:.4g} ({self.confidence:.0%} interval {low:.4g} to {high:.4g}), "
            f"interquartile mean {self.interquartile_mean:.4g}, "
            f"over {self.count:,} seed{'s' * (self.count != 1)}"
        )
        return "\n".join([figures, *self.caveats])


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A paired comparison of two policies on the same seeds."""

    policy: Summary
    baseline: Summary
    difference: Summary
    """The policy's score minus the baseline's, seed by seed, so its interval is paired."""

    def __str__(self) -> str:
        return f"policy: {self.policy}\nbaseline: {self.baseline}\ndifference: {self.difference}"


class Evaluation(struct.PyTreeNode):
    """The results of one episode for each seed, in the order given.

    Every leaf starts with a seed axis. Those that are per agent are `[seed, agent, ...]`.
    """

    seeds: Array
    """The integer seeds given, or the `jax.random.key_data` of the keys given."""
    returns: Any
    lengths: Array
    agent_lengths: Any
    """Per agent: the steps for which it was alive."""
    terminated: Any
    """Per agent: whether it terminated."""
    truncated: Array
    unfinished: Array
    """The episode hit the step cap. Its return and length are those so far."""
    info: dict[str, Array] = struct.field(default_factory=dict)
    """The numbers, flags and short vectors of `Env.info` at the episode's last step, by name."""

    @property
    def nan_seeds(self) -> np.ndarray:
        """The seeds for which any agent's return is NaN."""
        return np.asarray(self.seeds)[self._has_nan()]

    def scores(self, group: str | None = None) -> np.ndarray:
        """Each seed's return, averaged over all agents or over those of one `group`."""
        return self._agent_returns(group).mean(1)

    def summary(self, *, confidence: float = 0.95, group: str | None = None) -> Summary:
        """Summarise `scores(group)`. No episode is left out: a NaN return makes the figures NaN."""
        return _summarise(self.scores(group), confidence, self.caveats())

    def compare(
        self, baseline: "Evaluation", *, confidence: float = 0.95, group: str | None = None
    ) -> Comparison:
        """Compare with another evaluation of the same seeds."""
        ours, theirs = (
            each.summary(confidence=confidence, group=group) for each in (self, baseline)
        )
        if not np.array_equal(self.seeds, baseline.seeds):
            raise ValueError("a paired comparison needs the same seeds, in the same order")
        differences = self.scores(group) - baseline.scores(group)
        return Comparison(ours, theirs, _summarise(differences, confidence, ()))

    def caveats(self) -> tuple[str, ...]:
        """Sentences that name the seeds with unfinished episodes or NaN returns."""
        unfinished, has_nan, caveats = np.asarray(self.unfinished), self._has_nan(), []
        if unfinished.any():
            cap = np.asarray(self.lengths)[unfinished].max()
            caveats.append(
                f"{unfinished.sum():,} of {unfinished.size:,} episodes are unfinished at the cap "
                f"of {cap:,} steps ({self._name(unfinished)}), so their returns are partial."
            )
        if has_nan.any():
            caveats.append(
                f"{has_nan.sum():,} of {has_nan.size:,} returns are NaN ({self._name(has_nan)}). "
                "An invalid action does this, or a simulation that blows up."
            )
        return tuple(caveats)

    def _agent_returns(self, group: str | None = None) -> np.ndarray:
        """`[seed, agent]`."""
        if is_traced(self) or self.lengths.ndim != 1:
            raise ValueError(
                "statistics are for one evaluation, outside jit; from a vmapped one, pick with "
                "jax.tree.map(lambda x: x[i], result)"
            )
        returns = self.returns
        if group is not None:
            if not isinstance(returns, dict):
                raise ValueError(f"there is no group {group!r}: these agents are not in groups")
            if group not in returns:
                raise ValueError(f"there is no group {group!r}. {suggest(group, returns)}")
            returns = returns[group]
        groups = jax.tree.leaves(returns)
        return np.hstack([np.asarray(x, np.float64).reshape(len(x), -1) for x in groups])

    def _has_nan(self) -> np.ndarray:
        return np.isnan(self._agent_returns()).any(1)

    def _name(self, chosen: np.ndarray) -> str:
        if self.seeds.ndim == 1:
            kind, names = "seeds", np.asarray(self.seeds)[chosen]
        else:
            kind, names = "keys at positions", np.flatnonzero(chosen)
        return f"{kind} {', '.join(map(str, names[:10]))}{', ...' * (len(names) > 10)}"


def mean_interval(scores: np.ndarray, confidence: float = 0.95) -> tuple[Any, Any]:
    """Student's t interval for the mean over the last axis. It is NaN for a single score.

    A bootstrap is too narrow for few scores: with five, its 95% interval covers 84%. If the scores
    take only two values, such as success and failure, the interval is widened to cover the
    Clopper-Pearson interval.
    """
    from scipy import special  # slow to import

    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, got {confidence}")
    count = scores.shape[-1]
    if count < 2:
        return (np.full(scores.shape[:-1], np.nan),) * 2
    with np.errstate(invalid="ignore"):  # an infinite score makes it NaN
        mean, error = scores.mean(-1), scores.std(-1, ddof=1) / np.sqrt(count)
        reach = special.stdtrit(count - 1, (1 + confidence) / 2) * error
        least, most = scores.min(-1), scores.max(-1)
        lows, highs = ((scores == end[..., None]).sum(-1) for end in (least, most))
        tail, has_two_values = (1 - confidence) / 2, lows + highs == count
        low = least + (most - least) * special.betaincinv(highs, lows + 1, tail)
        high = most - (most - least) * special.betaincinv(lows, highs + 1, tail)
        low, high = (np.where(has_two_values, end, mean) for end in (low, high))
        return np.minimum(mean - reach, low), np.maximum(mean + reach, high)


def interquartile_mean(scores: np.ndarray) -> float:
    """The mean without the lowest quarter and the highest. It is NaN if any score is."""
    cut = len(scores) // 4
    return np.nan if np.isnan(scores).any() else np.sort(scores)[cut : len(scores) - cut].mean()


def _summarise(scores: np.ndarray, confidence: float, caveats: tuple[str, ...]) -> Summary:
    low, high = map(float, mean_interval(scores, confidence))
    middle = float(interquartile_mean(scores))
    return Summary(len(scores), float(scores.mean()), middle, (low, high), confidence, caveats)
