"""Stepping all of a pool's worlds together, and stacking the steps over time."""

import functools
from typing import Any

import jax
import numpy as np

from jvec import Policy, Step
from jvec.extend import (
    Captured,
    Record,
    as_arrays,
    capture,
    check_bytes,
    count_bytes,
    is_key,
    pair_leaves,
)
from jvec.interop.host._acting import Actor
from jvec.interop.host._chunk import cast
from jvec.interop.host._worker_group import WorkerGroup
from jvec.typing import PyTree

_MAX_T = np.iinfo(np.int32).max


class Run:
    """Where the worlds stand since a reset: the part of a `State` that no simulator holds.

    Its arrays are replaced and never written to, since JAX may keep those that it is given.
    """

    def __init__(self, group: WorkerGroup, actor: Actor, streams: np.ndarray) -> None:
        self._group, self._actor, self._streams = group, actor, streams
        self._t: Any = np.zeros(len(streams), np.int32)
        self._episode: Any = np.zeros(len(streams), np.int32)
        self._return = np.zeros_like(actor.columns.reward)
        self._next_streams: Any = streams  # of each world's next episode, from its first step
        self._first_info: Any = None
        self.steps = 0

    def rollout(self, policy: Policy, length: int, record: Record | None) -> Any:
        series = _Series(length)
        self._actor.use(policy)
        captured = None
        for _ in range(length):
            step = self._step()
            if record is not None:
                captured = captured or capture(record, jax.tree.map(lambda x: x[0], step))
                step = _record(record, captured, step)
            series.append(step)
        return series.stacked()

    def restart(self, mask: np.ndarray) -> None:
        """Begin the next episode in these worlds, each of which has stepped in its present one."""
        for worker in self._group.workers:
            self._group.send(worker, "reset", {x: None for x in worker.worlds if mask[x]})
        self._group.gather()
        self._begin_episodes(mask)

    def _begin_episodes(self, mask: np.ndarray) -> None:
        self._t, self._return = np.where(mask, 0, self._t), np.where(mask, 0, self._return)
        self._episode = self._episode + mask
        moves_on = mask | (self._t == _MAX_T)  # as in the core, so that no key repeats
        self._streams = np.where(moves_on[:, None], self._next_streams, self._streams)

    def _step(self) -> Step:
        columns: Any = self._actor.columns  # NumPy's arrays stand in for JAX's until stacked
        self.steps += 1
        obs = self._actor.observe()
        decision = self._actor.act(self._streams, obs, self._t)
        infos = self._group.ask_all("step_and_restart")
        reward = columns.reward + np.asarray(decision.penalty)
        done = columns.terminated | columns.truncated
        next_obs = self._actor.observe()
        for leaf, final in zip(jax.tree.leaves(next_obs), columns.final_obs, strict=True):
            leaf[done] = final[done]

        t, episode, episode_return = self._t, self._episode, self._return + reward
        self._t, self._return = t + (t < _MAX_T), episode_return
        self._next_streams = decision.next_streams
        self._begin_episodes(done)
        return Step(
            obs=obs,
            action=decision.action,
            reward=reward,
            next_obs=next_obs,
            terminated=columns.terminated.copy(),
            truncated=columns.truncated.copy(),
            done=done,
            alive=np.ones_like(done),
            t=t,
            episode=episode,
            episode_return=episode_return,
            info=infos[0] and self._stack_infos([info for chunk in infos for info in chunk]),
            extras=decision.extras,
        )

    def _stack_infos(self, infos: list[Any]) -> Any:
        """`[world, ...]` for each leaf, in the shapes and dtypes of the first info since reset."""
        if self._first_info is None:
            self._first_info = jax.tree.map(_blank_like, infos[0])
        fix = "The info function must return the same structure and shapes on every step."
        worlds = []
        for world, info in enumerate(infos):
            where, leaves = f"world {world}", []
            for label, like, leaf in pair_leaves(where, "info", self._first_info, info, fix):
                if np.shape(leaf) != like.shape:
                    raise ValueError(
                        f"{where}: {label} had shape {like.shape}, and now {np.shape(leaf)}. {fix}"
                    )
                leaves.append(cast(leaf, like.dtype, f"{where}: {label}"))
            worlds.append(leaves)
        stacked = map(np.stack, zip(*worlds, strict=True))
        return jax.tree.unflatten(jax.tree.structure(self._first_info), stacked)


def _blank_like(leaf: Any) -> np.ndarray:
    """In JAX's dtype. `cast` will refuse a leaf that is not numeric, by name."""
    array = np.asarray(leaf)
    dtype = array.dtype if array.dtype.kind in "biuf" else float
    return np.zeros(array.shape, jax.dtypes.canonicalize_dtype(dtype))


@functools.partial(jax.jit, static_argnums=0)
def _record(record: Record, captured: Captured, step: Step) -> Any:
    return jax.vmap(lambda step: as_arrays(captured.call(record, step)))(step)


class _Series:
    """Pytrees of one form, stacked over time in the host's memory."""

    def __init__(self, length: int) -> None:
        self._length, self._count = length, 0

    def append(self, tree: PyTree) -> None:
        if self._count == 0:
            self._allocate(tree)
        leaves = jax.tree.leaves(tree)
        for stack, impl, leaf in zip(self._stacks, self._key_impls, leaves, strict=True):
            stack[self._count] = leaf if impl is None else jax.random.key_data(leaf)
        self._count += 1

    def stacked(self) -> Any:
        leaves = (
            stack if impl is None else jax.random.wrap_key_data(stack, impl=impl)
            for stack, impl in zip(jax.device_put(self._stacks), self._key_impls, strict=True)
        )
        return jax.tree.unflatten(self._structure, leaves)

    def _allocate(self, tree: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._key_impls = [jax.random.key_impl(x) if is_key(x) else None for x in leaves]
        plain = [jax.random.key_data(x) if is_key(x) else x for x in leaves]  # NumPy has no keys
        shapes = [jax.ShapeDtypeStruct((self._length, *x.shape), x.dtype) for x in plain]
        remedy = "Keep less with record=, or take fewer steps at a time."
        check_bytes(count_bytes(shapes), f"A trajectory of {self._length:,} steps", remedy)
        self._stacks = [np.empty(like.shape, like.dtype) for like in shapes]
