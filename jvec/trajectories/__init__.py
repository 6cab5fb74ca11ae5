"""Pure functions of trajectories, for any batch shape and agent structure."""

from jvec.trajectories._batching import batch_major, flatten, minibatches, sequence_minibatches
from jvec.trajectories._episodes import Episodes, episode_ids, split_episodes
from jvec.trajectories._returns import discounted_returns, gae
from jvec.trajectories._stats import EpisodeStats, episode_info, episode_stats

__all__ = [
    "EpisodeStats",
    "Episodes",
    "batch_major",
    "discounted_returns",
    "episode_ids",
    "episode_info",
    "episode_stats",
    "flatten",
    "gae",
    "minibatches",
    "sequence_minibatches",
    "split_episodes",
]
