"""`collect`: the first episode of each seed's world, which favours no length."""

import warnings
from typing import Any

import jax
import numpy as np
from jax import Array

import jvec
from jvec.extend import (
    DEFAULT_STEP_CAP,
    MAX_COUNT,
    Backend,
    PolicyLike,
    agents_of,
    as_count,
    as_policy,
    as_seeds,
    check_bytes,
    count_bytes,
    obs_shapes,
    prepare,
    select,
)
from jvec.learn.datasets._dataset import Dataset
from jvec.learn.sources import as_source
from jvec.typing import Action, Memory, Obs, PyTree, World

_LENGTH = 32  # steps between the hand-outs of seeds, and so the most that an episode wastes
_WORLDS, _ROLLOUT_BYTES = 256, 2**26


def collect(
    env: jvec.Env,
    policy: PolicyLike,
    seeds: Any,
    *,
    memory: Memory = None,
    step_cap: int | None = None,
    backend: Backend = "auto",
) -> Dataset:
    """Record the episodes that `jvec.evaluate` plays with these arguments, in the seeds' order.

    An episode that is still going after `step_cap` steps ends there with a timeout.
    """
    if not as_source(env).is_pure:
        raise ValueError("collect needs a JAX environment, and this one runs on the host")
    env, (seeds, keys) = prepare(env), as_seeds(seeds)
    policy, cap = as_policy(policy, env), _choose_cap(env, step_cap)
    shown = as_source(env).acting_env()
    has_masks = shown is not env
    policy = _WithoutMasks(policy) if has_masks else policy
    fitting = _ROLLOUT_BYTES // (2 * _LENGTH * max(count_bytes(obs_shapes(shown)), 1))
    started = width = min(len(keys), _WORLDS, max(fitting, 1))

    owners, state = np.arange(width), jvec.reset(shown, keys[:width], memory=memory)
    pieces, size, capped = [], 0, 0
    while (owners >= 0).any():  # a world's owner is the index of its seed, or -1
        state, traj = jvec.rollout(shown, policy, state, _LENGTH, record=_lean, backend=backend)
        traj = jax.device_get(traj)
        is_cut = (traj.t == cap - 1) & ~traj.done
        is_kept = (traj.episode == 0) & (traj.t < cap) & (owners >= 0)
        whose = np.broadcast_to(owners, is_kept.shape)
        piece = whose, traj.replace(truncated=traj.truncated | is_cut)
        pieces.append(jax.tree.map(lambda x, kept=is_kept: x[kept], piece))
        size, capped = size + count_bytes(pieces[-1]), capped + (is_cut & is_kept).sum()
        check_bytes(size, f"The dataset, after {started:,} seeds,", "Collect fewer episodes.")

        is_free = (is_kept & (traj.done | is_cut)).any(0)
        owners = np.where(is_free, started + is_free.cumsum() - 1, owners)
        owners[owners >= len(keys)] = -1
        started = min(started + int(is_free.sum()), len(keys))
        if (is_free & (owners >= 0)).any():
            state = _hand_out(shown, state, keys, owners, is_free, memory)
    if capped:
        warnings.warn(f"{capped:,} episodes were cut off after {cap:,} steps", stacklevel=2)
    return _as_dataset(env, _in_order(pieces), has_masks, seeds)


class _WithoutMasks(jvec.Policy):
    """Plays on an `AugmentObservation` as it would on the environment inside."""

    policy: jvec.Policy

    def perceive(self, env: Any, world: World, obs: Obs) -> PyTree:
        return self.policy.perceive(env.env, world, _part(env.env, obs, "obs"))

    def act(self, key: Array, obs: Obs, memory: Memory) -> tuple[Action, Memory, PyTree]:
        return self.policy.act(key, obs, memory)


def _choose_cap(env: jvec.Env, step_cap: int | None) -> int:
    if step_cap is not None:
        return as_count("step_cap", step_cap, maximum=MAX_COUNT)
    limit = jax.eval_shape(lambda: env.time_limit(env.reset(jax.random.key(0))))
    return DEFAULT_STEP_CAP if limit is None else MAX_COUNT


def _lean(step: jvec.Step) -> jvec.Step:
    return step.replace(alive=None, episode_return=None, info=None, extras=None)


@jax.jit
def _hand_out(
    env: jvec.Env, state: jvec.State, keys: Array, owners: Array, is_free: Array, memory: Memory
) -> jvec.State:
    return select(is_free, jvec.reset(env, keys[owners], memory=memory), state)


def _in_order(pieces: list[tuple[np.ndarray, jvec.Step]]) -> jvec.Step:
    lengths = np.bincount(np.concatenate([owners for owners, _ in pieces]))
    starts = lengths.cumsum() - lengths
    places = [starts[owners] + steps.t for owners, steps in pieces]

    def join(*parts: np.ndarray) -> np.ndarray:
        whole = np.empty_like(parts[0], shape=(lengths.sum(), *parts[0].shape[1:]))
        for rows, part in zip(places, parts, strict=True):
            whole[rows] = part
        return whole

    return jax.tree.map(join, *(steps for _, steps in pieces))


def _as_dataset(env: jvec.Env, steps: Any, has_masks: bool, seeds: Array) -> Dataset:
    seen, masks = [steps.obs, steps.next_obs], [None, None]
    if has_masks:
        seen, masks = ([_part(env, x, name) for x in seen] for name in ("obs", "action_mask"))
    return Dataset(
        observations=seen[0],
        actions=steps.action,
        rewards=steps.reward,
        next_observations=seen[1],
        terminals=steps.terminated,
        timeouts=steps.truncated,
        action_masks=masks[0],
        next_action_masks=masks[1],
        acting=steps.acting,
        seeds=np.asarray(seeds),
    )


def _part(env: jvec.Env, seen: PyTree, name: str) -> PyTree:
    """Of what `AugmentObservation(env)` shows each group."""
    return jax.tree.map(lambda _, group: group[name], agents_of(env), seen)
