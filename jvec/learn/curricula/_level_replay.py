"""Prioritised level replay."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import as_keys, select, small_scan, suggest
from jvec.learn.curricula._curriculum import Curriculum, has_ended, new_seeds, per_world
from jvec.trajectories._stats import mean_where
from jvec.typing import Metrics, PyTree
from jvec.wrappers import Levels

_SCORES: dict[str, Any] = {
    "value_loss": abs,
    "positive_value_loss": functools.partial(jnp.maximum, 0),
}
_MEMORY = 0.9  # of the counts of frames and episodes, for each rollout


class LevelBuffer(struct.PyTreeNode):
    """The state of `LevelReplay`. The first three are `[capacity]`, by falling score."""

    seeds: Array
    scores: Array
    """-inf in a place that is empty."""
    played_at: Array
    """`episodes` when the level's last episode ended."""
    episodes: Array
    """Ended so far. It is uint32 and may wrap round, as only differences matter."""
    upcoming: Array
    """Draws from the curriculum, among which the next rollout's episodes choose uniformly."""
    partial: Array
    """`[world, 2]`: the sum of the scores of its current episode's steps, and their number."""
    key: Array
    usage: Array
    """Recent `[frames, episodes begun]`, on new levels in row 0 and on stored ones in row 1."""


@dataclasses.dataclass(frozen=True)
class LevelReplay(Curriculum):
    """Prioritised level replay: play again the levels whose values were most wrong."""

    capacity: int = parameter(2048, at_least=1, at_most=2**24, static=True)
    replay_probability: float = parameter(0.5, at_least=0, at_most=1, static=True)
    """That a frame is on a stored level rather than a new one."""
    temperature: float = parameter(1.0, above=0, static=True)
    """A level's weight is its rank to the power of -1 / this."""
    staleness: float = parameter(0.3, at_least=0, at_most=1, static=True)
    """The share of the replays that go by how long ago a level was played."""
    score: str = parameter("value_loss", static=True)
    """An episode's mean size of error. "positive_value_loss" counts negative errors as 0."""
    robust: bool = parameter(False, static=True)
    """Learn only on stored levels. New ones are played just to be scored."""
    num_levels: int = parameter(None, at_least=1, at_most=2**31 - 1, static=True)
    """Train on only this many different levels."""

    names = "level", "level_seed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score not in _SCORES:
            raise ValueError(f"score cannot be {self.score!r}. {suggest(str(self.score), _SCORES)}")
        if self.robust and not self.replay_probability:
            raise ValueError("robust level replay learns only from replays, so it needs some")

    def init(self, key: Any, env: jvec.Env, num_envs: int) -> LevelBuffer:
        empty = LevelBuffer(
            seeds=jnp.zeros(self.capacity, jnp.uint32),
            scores=jnp.full(self.capacity, -jnp.inf, jnp.float32),
            played_at=jnp.zeros(self.capacity, jnp.uint32),
            episodes=jnp.zeros((), jnp.uint32),
            upcoming=jnp.zeros(max(1024, 4 * num_envs), jnp.uint32),
            partial=jnp.zeros((num_envs, 2), jnp.float32),
            key=as_keys(key),
            usage=jnp.zeros((2, 2), jnp.float32),
        )
        return self._draw(empty)

    def apply(self, env: jvec.Env, state: LevelBuffer) -> jvec.Env:
        return Levels(env, seeds=state.upcoming)

    def probabilities(self, state: LevelBuffer) -> Array:
        """`[capacity]`: the chance of each stored level in a replay."""
        is_stored = state.scores > -jnp.inf
        by_rank = jnp.arange(1, self.capacity + 1, dtype=jnp.float32) ** (-1 / self.temperature)
        ages = (state.episodes - state.played_at).astype(jnp.float32)
        ages = jnp.where((ages * is_stored).any(), ages, 1)
        by_rank, ages = (x * is_stored / jnp.maximum(x @ is_stored, 1) for x in (by_rank, ages))
        return (1 - self.staleness) * by_rank + self.staleness * ages

    def select(self, state: LevelBuffer, traj: jvec.Step) -> jvec.Step:
        if not self.robust:
            return traj
        is_replay = self._is_stored(state, traj)
        alive, acting = jax.tree.map(
            lambda x: select(is_replay, x, False), (traj.alive, traj.acting)
        )
        return traj.replace(alive=alive, acting=acting)

    def update(
        self, state: LevelBuffer, traj: jvec.Step, errors: PyTree
    ) -> tuple[LevelBuffer, Metrics]:
        if traj.done.shape[1:] != state.partial.shape[:1] or "level_seed" not in (traj.info or ()):
            raise ValueError(
                f"traj must be a rollout of {len(state.partial):,} worlds in the environment that "
                "apply returns, with its info"
            )
        counted = traj.alive if traj.acting is None else traj.acting
        terms = jax.tree.map(lambda c, x: jnp.where(c, _SCORES[self.score](x), 0), counted, errors)

        def add(before: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            return select(row[1], 0.0, before + row[0]), before + row[0]

        rows = jnp.stack([per_world(terms, traj), per_world(counted, traj)], -1)
        partial, totals = small_scan(add, state.partial, (rows, traj.done))
        scores = (totals[..., 0] / jnp.maximum(totals[..., 1], 1)).ravel()
        ended = has_ended(traj).ravel()
        clock = state.episodes + jnp.cumsum(ended, dtype=jnp.uint32)
        results = traj.info["level_seed"].ravel(), jnp.where(ended, scores, -jnp.inf), clock
        is_replay = self._is_stored(state, traj)
        counts = [[x.sum(), (x & (traj.t == 0)).sum()] for x in (~is_replay, is_replay)]
        usage = _MEMORY * state.usage + jnp.array(counts, jnp.float32)
        state = state.replace(partial=partial, episodes=clock[-1], usage=usage)
        state = self._store(state, *results)

        is_stored = state.scores > -jnp.inf
        size, mean_score = is_stored.sum(dtype=jnp.float32), mean_where(is_stored, state.scores)
        replayed = is_replay.mean(dtype=jnp.float32)
        return self._draw(state), {"levels": size, "mean_score": mean_score, "replayed": replayed}

    def _is_stored(self, state: LevelBuffer, traj: jvec.Step) -> Array:
        stored = jnp.where(state.scores > -jnp.inf, state.seeds, 0)  # no level has the seed 0
        return jnp.isin(traj.info["level_seed"], stored, method="binary_search")

    def _store(self, state: LevelBuffer, *results: Array) -> LevelBuffer:
        """Give each level its latest score, and keep the best. `results` are in order of time."""
        latest_first = [x[::-1] for x in results]
        is_scored = jnp.isfinite(latest_first[1])
        (taken,) = jnp.nonzero(is_scored, size=min(len(is_scored), self.capacity))
        old = state.seeds, state.scores, state.played_at
        seeds, scores, played_at = (
            jnp.concatenate([new[taken], kept]) for new, kept in zip(latest_first, old, strict=True)
        )
        is_real = jnp.append(jnp.arange(len(taken)) < is_scored.sum(), state.scores > -jnp.inf)
        seeds = jnp.where(is_real, seeds, 0)
        order = jnp.argsort(seeds, stable=True)
        is_latest = seeds[order] != jnp.append(jnp.uint32(0), seeds[order][:-1])
        scores, best = jax.lax.top_k(jnp.where(is_latest, scores[order], -jnp.inf), self.capacity)
        kept = order[best]
        return state.replace(seeds=seeds[kept], scores=scores, played_at=played_at[kept])

    def _draw(self, state: LevelBuffer) -> LevelBuffer:
        key, new_key, coin_key, replay_key = jvec.random.split(state.key, 4)
        shape, stored = state.upcoming.shape, (state.scores > -jnp.inf).sum()
        index = jax.random.choice(replay_key, self.capacity, shape, p=self.probabilities(state))
        # Each episode tosses the coin, so the kind with shorter episodes must come up more often.
        shares = jnp.array([1 - self.replay_probability, self.replay_probability], jnp.float32)
        odds = shares * (1 + state.usage[:, 1]) / (1 + state.usage[:, 0])
        chance = jnp.where(state.usage[:, 1].all(), odds[1] / odds.sum(), shares[1])
        replays = jvec.random.bernoulli(coin_key, chance, shape) & (stored > 0)
        old = state.seeds[jnp.minimum(index, stored - 1)]
        fresh = new_seeds(new_key, shape[0], self.num_levels)
        return state.replace(upcoming=jnp.where(replays, old, fresh), key=key)
