"""One episode for each seed. Workers go at their own pace, and a free world takes the next seed."""

from typing import Any

import numpy as np

from jvec import Policy
from jvec.interop.host._acting import Actor
from jvec.interop.host._worker_group import WorkerGroup

_NO_SEED = -1


def play_seeds(
    group: WorkerGroup,
    actor: Actor,
    policy: Policy,
    seeds: list[int],
    streams: np.ndarray,
    step_cap: float,
) -> dict[str, Any]:
    """The fields of an `Evaluation`, but for its seeds."""
    columns, count, started = actor.columns, len(seeds), 0
    actor.use(policy)
    returns, lengths = np.zeros(count, columns.reward.dtype), np.zeros(count, np.int32)
    terminated, truncated = np.zeros(count, bool), np.zeros(count, bool)

    # For each world.
    playing = np.full(len(columns.reward), _NO_SEED)  # an index into the seeds
    is_stepping, penalty = np.zeros(len(playing), bool), np.zeros_like(columns.reward)
    sizes = [len(worker.worlds) for worker in group.workers]
    # Every worker's first world comes before any second one, so that few seeds spread out too.
    turns = np.argsort(np.concatenate([np.arange(size) for size in sizes]), kind="stable")

    while True:
        is_idle = np.repeat([not worker.task for worker in group.workers], sizes)
        stepped = np.flatnonzero(is_idle & is_stepping)
        rows = playing[stepped]
        returns[rows] += columns.reward[stepped] + penalty[stepped]
        lengths[rows] += 1
        terminated[rows], truncated[rows] = columns.terminated[stepped], columns.truncated[stepped]
        is_over = terminated[rows] | truncated[rows] | (lengths[rows] >= step_cap)
        playing[stepped[is_over]] = _NO_SEED

        acts = is_idle & (playing != _NO_SEED)
        is_stepping[is_idle] = acts[is_idle]
        if acts.any():
            t = np.where(acts, lengths[playing], -1)
            decision = actor.act(streams[playing], actor.observe(), t)
            penalty[acts] = np.asarray(decision.penalty)[acts]

        starting = turns[(is_idle & ~acts)[turns]][: count - started]
        playing[starting] = started + np.arange(len(starting))
        started += len(starting)

        for worker in group.workers:
            worlds = [] if worker.task else [w for w in worker.worlds if playing[w] != _NO_SEED]
            if worlds:
                resets = {w: seeds[playing[w]] for w in worlds if not acts[w]}
                group.send(worker, "step_or_reset", [w for w in worlds if acts[w]], resets)
        if not group.is_busy():
            break
        group.next_answers()

    return {
        "returns": returns,
        "lengths": lengths,
        "agent_lengths": lengths,
        "terminated": terminated,
        "truncated": truncated,
        "unfinished": ~(terminated | truncated),
    }
