"""Reward shaping: a weighted sum of entries of `info`, written as "name=weight, name=weight"."""

import fnmatch
import math

import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import select, suggest


def read_weights(text: str) -> dict[str, float]:
    try:
        pairs = (term.rsplit("=", 1) for term in text.split(","))
        weights = {name.strip(): float(weight) for name, weight in pairs}
    except (AttributeError, ValueError):
        weights = {}
    if not weights or not all(map(math.isfinite, weights.values())):
        raise ValueError(f'shaped_reward must be like "reward=1, distance=-0.1", got {text!r:.200}')
    return weights


def shaped(text: str, traj: jvec.Step) -> Array:
    """For one group's steps. A name may have wildcards, and the last one that matches counts."""
    entries = {"alive": traj.alive, "reward": traj.reward} | (traj.info or {})
    weights: dict[str, float] = {}
    for pattern, weight in read_weights(text).items():
        if not (names := [name for name in entries if fnmatch.fnmatchcase(name, pattern)]):
            raise ValueError(f"shaped_reward: info has no {pattern!r}. {suggest(pattern, entries)}")
        weights |= dict.fromkeys(names, weight)
    total = jnp.zeros_like(traj.reward)
    for name, weight in weights.items():
        if (x := entries[name]).shape not in (total.shape, traj.done.shape):
            raise ValueError(f"shaped_reward: {name!r} is not one number for each agent or world")
        total += weight * x.reshape(x.shape + (1,) * (total.ndim - x.ndim))
    result: Array = select(traj.alive, total, traj.reward)
    return result
