"""`HostEnv`: host simulators in the place of a learner's environment."""

import dataclasses
import functools
import importlib.util
import os
from collections.abc import Mapping
from typing import Any, NoReturn

import jax
import numpy as np
from flax import struct
from jax import Array

from jvec import Env, Evaluation, Step
from jvec.extend import Devices, PolicyLike, as_count, as_seeds, require, suggest
from jvec.interop.host._pool import Pool
from jvec.typing import Memory

_EVALUATION_WORLDS = 32


@dataclasses.dataclass(eq=False)
class _Simulators:
    """What a `HostEnv` stands for. Without an `id`, the pools are the user's."""

    observation_space: Any
    action_space: Any
    pools: dict[str, Pool] = dataclasses.field(default_factory=dict)  # by use
    id: str | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    workers: int = 0
    position: tuple[bytes, object] | None = None  # the key and the run of the last rollout

    def pool(self, use: str, worlds: int) -> Pool:
        if self.id is None:
            return self.pools.get(use, self.pools["train"])
        pool = self.pools.get(use)
        if pool is None or pool.is_closed or pool.num_envs != worlds:
            if pool is not None:
                pool.close()
            options = (
                {**self.options, "render_mode": "rgb_array"} if use == "render" else self.options
            )
            pool = self.pools[use] = Pool(_factory(self.id, options), worlds, self.workers)
        return pool

    def __repr__(self) -> str:
        return repr(self.id) if self.id else "Pool(...)"


class HostEnv(Env):
    """A learner's `env` for simulators that JAX cannot trace. Make one with `of` or `make`.

    It has the simulators' spaces. Step them with its own methods, and not with `jvec.rollout`.
    """

    simulators: _Simulators = struct.field(pytree_node=False)

    @classmethod
    def of(cls, pool: Pool, eval_pool: Pool | None = None) -> "HostEnv":
        """Make a `HostEnv` that trains on `pool`.

        It evaluates on `eval_pool`, or else on more simulators from the factory of `pool`.
        """
        pools = {"train": pool} | ({} if eval_pool is None else {"evaluate": eval_pool})
        for each in pools.values():
            if not isinstance(each, Pool):
                raise TypeError(f"HostEnv.of takes a Pool, got {each!r:.200}")
            if _spaces(each) != _spaces(pool):
                raise ValueError(f"eval_pool has the spaces {_spaces(each)}, not {_spaces(pool)}")
        return cls(_Simulators(*_spaces(pool), pools))

    @classmethod
    def make(
        cls, id: str, *, workers: int = 0, options: Mapping[str, Any] | None = None
    ) -> "HostEnv":
        """Make a `HostEnv` from an id in Gymnasium's registry.

        `options` go to `gymnasium.make`. Pools are opened when they are needed.
        """
        registry, workers = (
            require("gymnasium", "gymnasium").registry,
            as_count("workers", workers, 0),
        )
        if id not in registry:  # which rules out "module:id", so that a stored id imports nothing
            raise ValueError(
                f"Gymnasium has no environment {id!r}. {suggest(str(id), registry)} If a module "
                "registers it, import that first, or add --import MODULE"
            )
        options = dict(options or {})
        with Pool(_factory(id, options), 1) as probe:
            return cls(_Simulators(*_spaces(probe), {}, id, options, workers))

    @staticmethod
    def knows(id: str) -> bool:
        """Whether Gymnasium is installed and has this id."""
        is_installed = importlib.util.find_spec("gymnasium") is not None
        return is_installed and id in require("gymnasium", "gymnasium").registry

    @property
    def observation_space(self) -> Any:
        return self.simulators.observation_space

    @property
    def action_space(self) -> Any:
        return self.simulators.action_space

    def reset(self, key: Array) -> NoReturn:
        """Raise `TypeError`, because host simulators cannot be traced."""
        raise TypeError(
            "host simulators cannot be traced, so jvec.reset, jvec.rollout and jvec's wrappers do "
            "not take a HostEnv; use its own rollout and evaluate, and Gymnasium's wrappers"
        )

    def check_worlds(self, num_envs: int) -> None:
        """Raise `ValueError` if the pool that was given to `of` does not have `num_envs` worlds."""
        if (
            self.simulators.id is None
            and (has := self.simulators.pools["train"].num_envs) != num_envs
        ):
            raise ValueError(f"num_envs is {num_envs}, but the pool has {has} worlds")

    def rollout(
        self, policy: PolicyLike, key: Array, num_envs: int, length: int, *, memory: Memory = None
    ) -> tuple[Array, Step]:
        """Play `length` steps. Return the next key, and a `Step` of `[time, world, ...]`.

        The key stands for the simulators' state, which cannot be saved. If `key` is the one that
        the last call returned, the episodes continue. Otherwise the worlds are reset with it.
        """
        self.check_worlds(num_envs)
        simulators, pool = self.simulators, self.simulators.pool("train", num_envs)
        position, simulators.position = simulators.position, None  # a failure leaves them anywhere
        if position != (_as_bytes(key), pool.position):
            pool.reset(key, memory=memory)
        traj, key = pool.rollout(policy, length), jax.random.fold_in(key, 1)
        simulators.position, pool._is_training = (_as_bytes(key), pool.position), True
        return key, traj

    def abandon(self, mask: Array) -> None:
        """Restart the worlds where `mask` is true, which `rollout` left in mid-episode."""
        if (chosen := np.asarray(mask)).any():
            self.simulators.pools["train"]._reset_where(chosen)

    def evaluate(
        self,
        policy: PolicyLike,
        seeds: Any,
        *,
        memory: Memory = None,
        step_cap: int | None = None,
        num_envs: int | None = None,
        devices: Devices | None = None,
        backend: str = "auto",
    ) -> Evaluation:
        """`Pool.evaluate`, with the arguments of `jvec.evaluate`."""
        if devices is not None or backend != "auto":
            raise ValueError("host simulators step themselves, so leave out devices and backend")
        worlds = _EVALUATION_WORLDS if num_envs is None else as_count("num_envs", num_envs)
        pool = self.simulators.pool("evaluate", min(worlds, len(as_seeds(seeds)[0])))
        return pool.evaluate(policy, seeds, memory=memory, step_cap=step_cap)

    def save_video(
        self,
        policy: PolicyLike,
        key: Any,
        path: str | os.PathLike[str],
        *,
        num_envs: int = 1,
        memory: Memory = None,
        **options: Any,
    ) -> None:
        """Reset with `key`, and then call `Pool.save_video`.

        If the pool was given to `of`, the video shows all its worlds.
        """
        pool = self.simulators.pool("render", num_envs)._free_pool()
        pool.reset(key, memory=memory)
        pool.save_video(policy, path, **options)

    def close(self) -> None:
        """Close the pools that this `HostEnv` opened itself. They reopen if it is used again."""
        while self.simulators.id is not None and self.simulators.pools:
            self.simulators.pools.popitem()[1].close()


def _factory(id: str, options: Mapping[str, Any]) -> Any:
    """Its function is local, so it reaches a worker by value, without this module and JAX."""
    make = functools.partial(require("gymnasium", "gymnasium").make, id, **options)
    return lambda _: make()


def _spaces(pool: Pool) -> tuple[Any, Any]:
    return pool.observation_space, pool.action_space


def _as_bytes(key: Array) -> bytes:
    return np.asarray(jax.random.key_data(key)).tobytes()
