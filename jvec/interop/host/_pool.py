"""`Pool`: Gymnasium environments behind jvec's policies, trajectories and evaluations."""

import functools
import inspect
import math
import numbers
import os
import warnings
from collections.abc import Callable
from multiprocessing import util
from typing import Any, Self

import jax
import numpy as np

from jvec import Evaluation, Policy, random_policy
from jvec.extend import (
    DEFAULT_STEP_CAP,
    PolicyLike,
    Record,
    VideoFile,
    as_count,
    as_keys,
    as_policy,
    as_seeds,
    check_bytes,
    require,
    tile,
)
from jvec.interop._gymnasium_spaces import from_gymnasium_space
from jvec.interop.host._acting import Actor, HostSimulator, simulator_seeds
from jvec.interop.host._chunk import leaves_of, row_type
from jvec.interop.host._evaluate import play_seeds
from jvec.interop.host._rollout import Run
from jvec.interop.host._worker_group import WorkerGroup
from jvec.interop.host._workers import SimulatorError
from jvec.typing import Memory

_MAX_WORLDS = 2**16
_WORKER_BYTES = 2**25  # an interpreter with NumPy and Gymnasium takes more


class Pool:
    """`num_envs` simulators on `workers` processes, or in this process if there are none.

    `factory(index)` makes the `gymnasium.Env` of world `index`, once, where it will run.
    A worker has `start_timeout` seconds to make its worlds, and `timeout` seconds to reset, step
    or close them; None is no limit. `info(info)` picks `Step.info` from what a simulator's step
    returns. Close the pool, or use it in a `with` statement.
    """

    num_envs: int
    worlds_per_worker: tuple[int, ...]
    """The number of worlds on each worker. It is empty if the worlds run in this process."""
    observation_space: Any
    """One world's observation space. Like `action_space`, it is a pytree of jvec's spaces."""
    action_space: Any

    def __init__(
        self,
        factory: Callable[[int], Any],
        num_envs: int,
        workers: int = 0,
        timeout: float | None = 60.0,
        *,
        start_timeout: float | None = 300.0,
        info: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        require("gymnasium", "gymnasium")
        _check_function("factory", factory, "the world's index, as in lambda i: gymnasium.make(id)")
        if info is not None:
            _check_function("info", info, "the info dict of a simulator's step")
        self.num_envs = count = as_count("num_envs", num_envs, maximum=_MAX_WORLDS)
        workers = min(as_count("workers", workers, 0), count)
        check_bytes(workers * _WORKER_BYTES, f"A pool of {workers:,} workers", "Use fewer.")
        self._run: Run | None = None
        self._is_training = False  # the episodes under way are a learner's
        self._spare: Pool | None = None
        self._open_spare = functools.partial(
            Pool, lambda i: factory(count + i), count, workers, timeout, start_timeout=start_timeout
        )
        self._group = group = WorkerGroup(
            _as_seconds("timeout", timeout), _as_seconds("start_timeout", start_timeout)
        )
        # For a pool that is never closed. At exit, it runs before multiprocessing ends children.
        util.Finalize(self, group.abandon, (False,), exitpriority=20)
        try:
            self._prepare(group.open(factory, info, self.num_envs, workers))
        except BaseException:
            group.abandon()
            raise
        self.worlds_per_worker = tuple(len(w.worlds) for w in group.workers) if workers else ()

    def reset(self, key: Any, *, memory: Memory = None) -> Any:
        """Start every world afresh, and return the observations: `[world, ...]`.

        `key` is an integer seed or a key, which is split as in `jvec.reset`, or else a key for
        each world. `memory` is one world's initial policy memory.
        """
        keys = as_keys(key)
        if keys.shape == ():
            keys = jax.random.split(keys, self.num_envs)
        if keys.shape != (self.num_envs,):
            raise ValueError(
                f"reset takes one key, or one for each of {self.num_envs} worlds; "
                f"got keys of shape {keys.shape}"
            )
        actor = self._actor(memory)
        streams, seeds = actor.streams_of(keys), simulator_seeds(keys)
        with self._group.at_work():
            for worker in self._group.workers:
                self._group.send(worker, "reset", {world: seeds[world] for world in worker.worlds})
            self._group.gather()
            self._group.note_family()  # many simulators start their engine on the first reset
            self._run, self._is_training = Run(self._group, actor, streams), False
        return jax.device_put(actor.observe())

    def rollout(self, policy: PolicyLike, length: int, *, record: Record | None = None) -> Any:
        """Run `length` more steps with auto-reset. Return a `Step` of `[time, world, ...]`.

        `policy` and `record` are as in `jvec.rollout`.
        """
        policy, length = as_policy(policy, obs=self._obs_like), as_count("length", length)
        if record is not None:
            _check_function("record", record, "one Step")
        with self._group.at_work():
            if self._run is None:
                raise RuntimeError("call reset(key) before the first rollout, and after evaluate")
            return self._run.rollout(policy, length, record)

    def evaluate(
        self, policy: PolicyLike, seeds: Any, *, memory: Memory = None, step_cap: int | None = None
    ) -> Evaluation:
        """Play one episode from `reset(seed=s)` for each seed, and report them in the order given.

        The arguments are as in `jvec.evaluate`. This ends the episodes that were under way, so the
        next `rollout` needs a `reset`. If a learner is training on the pool, its episodes continue
        instead: a second set of simulators, with the indices from `num_envs` on, plays the seeds.
        """
        if (free := self._free_pool()) is not self:
            return free.evaluate(policy, seeds, memory=memory, step_cap=step_cap)
        policy, (seeds, keys) = as_policy(policy, obs=self._obs_like), as_seeds(seeds)
        cap = self._default_step_cap if step_cap is None else as_count("step_cap", step_cap)
        actor = self._actor(memory)
        streams = actor.streams_of(keys)
        integers = np.asarray(seeds).tolist() if seeds.ndim == 1 else simulator_seeds(keys)
        if min(integers) < 0:
            raise ValueError(f"Gymnasium takes no negative seeds, got {min(integers)}")
        with self._group.at_work():
            self._run = None
            outcomes = play_seeds(self._group, actor, policy, integers, streams, cap)
        result = Evaluation(seeds=seeds, **jax.device_put(outcomes))
        for caveat in result.caveats():
            warnings.warn(f"Pool: {caveat}", stacklevel=2)
        return result

    def render(self) -> np.ndarray:
        """The worlds' pictures, tiled. Make the simulators with `render_mode="rgb_array"`."""
        with self._group.at_work():
            pictures = [each for chunk in self._group.ask_all("render") for each in chunk]
        if not all(isinstance(x, np.ndarray) and x.shape[2:] == (3,) for x in pictures):
            raise ValueError('to render, make the simulators with render_mode="rgb_array"')
        return tile(pictures)

    def save_video(
        self,
        policy: PolicyLike,
        path: str | os.PathLike[str],
        *,
        length: int = 100,
        fps: float = 20,
        size: int | tuple[int, ...] | None = None,
    ) -> None:
        """Play `length` more steps, and save their pictures as `jvec.save_video` does."""
        file, frames = VideoFile(path, length, fps, size), []
        for _ in range(file.length):
            frames.append(self.render())
            self.rollout(policy, 1)
        file.write(frames.__getitem__)

    @property
    def position(self) -> object:
        """A token that changes whenever the worlds of `rollout` move."""
        return self._run and (self._run, self._run.steps)

    @property
    def is_closed(self) -> bool:
        """Whether `close`, or a simulator's failure, has ended the pool."""
        return self._group.is_closed

    def random_policy(self) -> Policy:
        """A policy that samples the action space, as `jvec.random_policy` does."""
        return random_policy(self._env)

    def close(self) -> None:
        """Close every simulator and end the workers. Closing again does nothing."""
        try:
            self._group.close()
        finally:
            if self._spare is not None:
                self._spare.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            self.close()
        else:
            for pool in filter(None, (self, self._spare)):
                pool._group.abandon(hurry=not isinstance(error, Exception))

    def _free_pool(self) -> "Pool":
        """One whose episodes may be ended: this one, unless a learner is playing them."""
        if not self._is_training or self.is_closed:
            return self
        if self._spare is None or self._spare.is_closed:
            try:
                self._spare = self._open_spare()
            except SimulatorError as error:
                raise SimulatorError(
                    "so that the training episodes go on, an evaluation needs simulators of its "
                    f"own, but the factory failed for the indices {self.num_envs} to "
                    f"{2 * self.num_envs - 1}. Make it take them, or use HostEnv.of(pool, "
                    f"eval_pool). Counting from {self.num_envs}, {error}"
                ) from error
        return self._spare

    def _reset_where(self, mask: np.ndarray) -> None:
        with self._group.at_work():
            if self._run is not None:
                self._run.restart(mask)

    def _prepare(self, worlds: list[Any]) -> None:
        """Lay out the shared memory, from each world's two spaces and time limit."""
        observation_spaces, action_spaces, time_limits = zip(*worlds, strict=True)
        self.observation_space = _common_space("observation_space", observation_spaces)
        self.action_space = _common_space("action_space", action_spaces)
        self._obs_like = jax.tree.map(
            lambda space: jax.ShapeDtypeStruct(space.shape, space.dtype), self.observation_space
        )
        self._default_step_cap = DEFAULT_STEP_CAP if None in time_limits else math.inf
        box = require("gymnasium.spaces", "gymnasium").Box
        are_choices = tuple(not isinstance(leaf, box) for _, leaf in leaves_of(action_spaces[0]))
        leaves, structure = jax.tree.flatten(self.action_space)
        self._env = HostSimulator(tuple(leaves), structure, are_choices)
        obs, action = (
            [(leaf.dtype, leaf.shape) for leaf in jax.tree.leaves(space)]
            for space in (self.observation_space, self.action_space)
        )
        reward = jax.dtypes.canonicalize_dtype(float)
        self._columns = self._group.share(row_type(obs, action, reward))

    def _actor(self, memory: Memory) -> Actor:
        return Actor(self._env, self.observation_space, self._columns, memory)


def _common_space(name: str, spaces: tuple[Any, ...]) -> Any:
    common = from_gymnasium_space(spaces[0])
    for world, space in enumerate(spaces):
        if space != spaces[0]:
            raise ValueError(
                f"all worlds need the same {name}, but world 0 has {spaces[0]} "
                f"and world {world} has {space}"
            )
    return common


def _check_function(name: str, function: Any, argument: str) -> None:
    try:
        inspect.signature(function).bind(None)
    except ValueError:  # some built-in callables have no signature
        pass
    except TypeError:
        raise TypeError(f"{name} must be a function of {argument}; got {function!r:.200}") from None


def _as_seconds(name: str, value: Any) -> float:
    if value is None:
        return math.inf
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds or None, got {value!r}")
    seconds = float(value)
    if not seconds > 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return seconds
