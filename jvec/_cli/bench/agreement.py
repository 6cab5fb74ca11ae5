"""Whether the kernel agrees with XLA, on this machine's own device."""

from typing import Any

import jax
import numpy as np

import jvec
from jvec._cli.bench.timing import Job

_WORLDS = 67  # which fill no block and no vector
_STEPS, _EPISODE = 24, 10
_TOLERANCE = 1e-3  # of one step, as a share of 1 + the largest value in the array
_OUTLIERS = 0.01  # the share of steps that may differ: rounding can decide a contact or an ending


def compare(job: Job) -> dict[str, Any]:
    """Both take each step from one state. A whole rollout must then equal the kernel's steps."""
    env = jvec.make(job.env, **job.env_options)
    if "max_steps" in getattr(env, "unwrapped", env).__dataclass_fields__:
        env = env.replace(max_steps=_EPISODE)  # so that resets are compared too
    policy, state = jvec.random_policy(env), jvec.reset(env, 0, _WORLDS)
    whole = jvec.rollout(env, policy, state, _STEPS, backend="kernel")[1]
    errors, steps = [], []
    for _ in range(_STEPS):
        expected = jvec.rollout(env, policy, state, 1, backend="xla")
        state, step = jvec.rollout(env, policy, state, 1, backend="kernel")
        first = (jax.tree.map(lambda x: x[0], each) for each in (step, expected[1]))
        errors.append(_errors(*zip((state, expected[0]), first, strict=True)))
        steps.append(step)
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *steps)
    pairs = zip(*map(jax.tree.leaves, (joined, whole)), strict=True)
    is_seamless = all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)
    differing = int((np.array(errors) > _TOLERANCE).sum())
    return {
        "agrees": is_seamless and differing <= _OUTLIERS * _WORLDS * _STEPS,
        "steps": _WORLDS * _STEPS,
        "differing_steps": differing,
        "median_error": float(np.median(errors)),
        "worst_error": float(np.max(errors)),
        "rollout_equals_steps": is_seamless,
    }


def _errors(got: Any, expected: Any) -> np.ndarray:
    """Each world's largest. An integer or a flag that differs, or a NaN on one side, counts 1."""
    worst = np.zeros(_WORLDS)
    for pair in zip(*map(jax.tree.leaves, (got, expected)), strict=True):
        keyless = (jax.random.key_data(x) if jvec.extend.is_key(x) else x for x in pair)
        a, b = (np.asarray(x).reshape(_WORLDS, -1) for x in keyless)
        error = a != b
        if a.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                gap = abs(a - b) / (1 + abs(b).max(1, keepdims=True, initial=0))
            error = np.where(error & ~(np.isnan(a) & np.isnan(b)), np.fmin(gap, 1), 0)
        worst = np.maximum(worst, error.max(1, initial=0))
    return worst
