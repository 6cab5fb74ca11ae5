"""Vector environments that step on the host: Gymnasium's and EnvPool's."""

from typing import Any

import numpy as np

from contenders import Work


def gymnasium_rollout(id: str, worlds: int, length: int, mode: str) -> Work:
    import gymnasium

    envs = gymnasium.make_vec(id, worlds, vectorization_mode=mode)
    return vector_work(envs, envs.single_action_space, envs.reset(seed=0)[0], length)


def envpool_rollout(id: str, worlds: int, length: int) -> Work:
    import envpool

    envs = envpool.make_gymnasium(id, num_envs=worlds, seed=0)
    return vector_work(envs, envs.action_space, envs.reset()[0], length)


def vector_work(envs: Any, space: Any, obs: Any, length: int) -> Work:
    def parts(obs: Any) -> list[np.ndarray]:
        return list(obs.values()) if isinstance(obs, dict) else [obs]

    generator, shape = np.random.default_rng(0), (length, len(parts(obs)[0]))
    seen = [np.empty((length, *x.shape), x.dtype) for x in parts(obs)]
    rewards, terminated, truncated = (np.empty(shape, kind) for kind in (np.float32, bool, bool))

    def run() -> list[np.ndarray]:
        nonlocal obs
        # Drawn all at once, since a space's own sample() would be the bottleneck.
        if hasattr(space, "n"):
            actions = generator.integers(space.n, size=shape, dtype=np.int32)
        else:
            actions = generator.uniform(space.low, space.high, shape + space.shape).astype(
                space.dtype
            )
        for t, action in enumerate(actions):
            for kept, part in zip(seen, parts(obs), strict=True):
                kept[t] = part
            obs, rewards[t], terminated[t], truncated[t], _ = envs.step(action)
        return [*seen, actions, rewards, terminated, truncated]

    return Work(run, close=envs.close)
