"""Sampling for learnability."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

import jvec
from jvec import parameter
from jvec.extend import as_keys, select
from jvec.learn.curricula._curriculum import Curriculum, has_ended, mean_returns, new_seeds
from jvec.typing import Metrics, PyTree
from jvec.wrappers import Levels


class Trials(struct.PyTreeNode):
    """The state of `Learnability`."""

    seeds: Array
    """The `capacity` chosen levels, and then the new ones."""
    sums: Array
    """`[level, 3]`: its episodes in this round, and the sums of their outcomes and squares."""
    learnability: Array
    """The mean score of the chosen levels, when they were chosen."""
    key: Array


@dataclasses.dataclass(frozen=True)
class Learnability(Curriculum):
    """Sampling for learnability: play more of the levels that are solved only some of the time.

    A round plays the chosen levels beside new candidates, and then chooses those whose outcomes
    varied most. The learner learns from all of these episodes.
    """

    capacity: int = parameter(128, at_least=1, at_most=2**24, static=True)
    """Levels that are chosen."""
    candidates: int = parameter(2048, at_least=1, at_most=2**24, static=True)
    """New levels in each round."""
    tries: int = parameter(1, at_least=1, at_most=2**24, static=True)
    """A round ends once the candidates have had so many episodes on average."""
    replay_probability: float = parameter(0.2, at_least=0, at_most=0.99, static=True)
    """That an episode is on a chosen level."""
    threshold: float = parameter(0.0, static=True)
    """An outcome is whether the return is above this. With None, it is the return itself."""

    names = "level", "level_seed"

    def init(self, key: Any, env: jvec.Env, num_envs: int) -> Trials:
        key, seeds_key = jvec.random.split(as_keys(key))
        seeds = new_seeds(seeds_key, self.capacity + self.candidates)
        return Trials(
            seeds, jnp.zeros((len(seeds), 3), jnp.float32), jnp.zeros((), jnp.float32), key
        )

    def apply(self, env: jvec.Env, state: Trials) -> jvec.Env:
        counts, chance = np.array([self.capacity, self.candidates]), self.replay_probability
        return Levels(env, state.seeds, weights=np.repeat((chance, 1 - chance) / counts, counts))

    def scores(self, state: Trials) -> Array:
        """The variance of each level's outcomes. For a rate of success `p`, it is `p * (1 - p)`.

        Each level counts one more episode, which is like the candidates' as a whole. So where most
        levels are solved, a single failure is enough to have one chosen.
        """
        pooled = state.sums[self.capacity :].sum(0)
        sums = state.sums + pooled / jnp.maximum(pooled[0], 1)
        mean, mean_square = (sums[:, i] / jnp.maximum(sums[:, 0], 1) for i in (1, 2))
        return jnp.where(state.sums[:, 0] > 0, mean_square - mean**2, 0)

    def update(
        self, state: Trials, traj: jvec.Step, errors: PyTree = None
    ) -> tuple[Trials, Metrics]:
        if "level_seed" not in (traj.info or ()):
            raise ValueError(
                "traj must be a rollout in the environment that apply returns, with its info"
            )
        level, outcome = traj.info["level"], mean_returns(traj)
        if self.threshold is not None:
            outcome = (outcome > self.threshold).astype(jnp.float32)
        # An episode from the last round may have another's place.
        counts = has_ended(traj) & (state.seeds[level] == traj.info["level_seed"])
        terms = jnp.stack([jnp.ones_like(outcome), outcome, outcome**2], -1)
        state = state.replace(sums=state.sums.at[level].add(select(counts, terms, 0.0)))

        key, seeds_key = jvec.random.split(state.key)
        scores, best = jax.lax.top_k(self.scores(state), self.capacity)
        seeds = jnp.append(state.seeds[best], new_seeds(seeds_key, self.candidates))
        renewed = Trials(seeds, jnp.zeros_like(state.sums), scores.mean(), key)
        is_over = state.sums[self.capacity :, 0].mean() >= self.tries
        state = select(is_over, renewed, state.replace(key=key))
        return state, {"learnability": state.learnability}
