"""Gymnasium's environments in a jvec pool."""

from typing import Any

import gymnasium
import jax

from jvec.interop.host import Pool

from contenders import Work


def pool_rollout(id: str, worlds: int, length: int, workers: int) -> Work:
    pool = Pool(lambda _: gymnasium.make(id), worlds, workers)
    policy = pool.random_policy()
    pool.reset(0)

    def run() -> list[Any]:
        return jax.block_until_ready(jax.tree.leaves(pool.rollout(policy, length)))

    return Work(run, close=pool.close)
