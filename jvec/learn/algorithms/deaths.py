"""Crediting an agent's last action with all that it is paid after its death, at any delay."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import select
from jvec.learn import replay
from jvec.learn.algorithms.state import Sample

_NEGLIGIBLE = 1e-3  # the discount at which a step stops waiting, as an episode may never end


class Deaths(NamedTuple):
    """`[world, agent]`: dead agents' last steps, which an on-policy learner holds back."""

    samples: Sample
    """`counts` where there is one. `target` and `advantage` have the rewards so far."""
    discount: Array
    """Of the next rollout's first reward."""


def hold_back(
    deaths: Deaths, samples: Sample, traj: jvec.Step, is_open: Array, gamma: float
) -> tuple[Deaths, Sample]:
    """Keep the last steps whose returns are still `is_open`, and give out those that are now known.

    `samples` are `[time, world, agent]`. A step that is given out takes the place of its agent's
    first in the rollout, which is free, as the agent is dead.
    """
    length, rewards = len(traj.done), traj.reward.astype(jnp.float32)
    time = jnp.arange(length).reshape(-1, *[1] * (rewards.ndim - 1))

    def paid_since(start: Array | int, counted: Array) -> Array:
        decay = gamma ** jnp.maximum(time - start, 0).astype(jnp.float32)
        return select(counted, decay * rewards, 0).sum(0).astype(jnp.float32)

    held, discount = deaths
    paid = discount * paid_since(0, traj.done.cumsum(0) == traj.done)  # in the first episode
    is_dead = select(traj.episode[0] >= 0, traj.terminated[0] & ~traj.alive[0], False)
    held = held.replace(
        target=held.target + paid, advantage=held.advantage + paid, counts=held.counts & is_dead
    )
    discount = (discount * gamma**length).astype(jnp.float32)
    is_due = held.counts & select(traj.done.any(0), True, discount < _NEGLIGIBLE)
    first = jax.tree.map(lambda x: x[0], samples)
    first = select(is_due, held.replace(next_obs=first.next_obs), first)
    given = jax.tree.map(lambda x, row: x.at[0].set(row), samples, first)

    start = is_open.argmax(0)
    at = start, *jnp.indices(start.shape, sparse=True)
    has_died = is_open[at] & traj.terminated[-1] & (traj.acting is None or traj.acting[at])
    paid, last = paid_since(start, time >= start), jax.tree.map(lambda x: x[at], samples)
    last = last.replace(
        next_obs=None, counts=has_died, target=paid, advantage=paid - traj.extras.value[at]
    )
    new = Deaths(last, gamma ** (length - start).astype(jnp.float32))
    kept = Deaths(held.replace(counts=held.counts & ~is_due), discount)
    after = select(has_died, new, kept)
    return jax.tree.map(lambda x, old: x.astype(old.dtype), after, deaths), given


def credit_in_buffer(buffer: replay.Buffer, length: int, gamma: float) -> replay.Buffer:
    """Move what the dead were paid in the last `length` steps back to their last live steps."""
    worlds, steps = math.prod(buffer.batch_shape), buffer.steps

    def earlier(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        back, rewards, owed, later_episode = carry
        start = (buffer.head - 1 - back) % (buffer.capacity // worlds) * worlds
        reward, terminated, alive, done, episode = (
            jax.lax.dynamic_slice_in_dim(x, start, worlds)
            for x in (rewards, steps.terminated, steps.alive, steps.done, steps.episode)
        )
        total = reward + (gamma * select(~done & (episode == later_episode), owed, 0))
        total, is_dead = total.astype(reward.dtype), terminated & ~alive
        rewards = jax.lax.dynamic_update_slice_in_dim(rewards, total * ~is_dead, start, 0)
        return back + 1, rewards, total * is_dead, episode

    def goes_on(carry: tuple[Array, ...]) -> Array:
        return (carry[0] < buffer.filled) & ((carry[0] < length) | carry[2].any())

    nothing_owed = jnp.zeros_like(steps.reward[:worlds])
    carry: tuple[Array, ...] = jnp.int32(0), steps.reward, nothing_owed, steps.episode[:worlds]
    _, rewards, *_ = jax.lax.while_loop(goes_on, earlier, carry)
    return buffer.replace(steps=steps.replace(reward=rewards))
