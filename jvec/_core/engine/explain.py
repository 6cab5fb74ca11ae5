"""`explain`: which back end runs a rollout, and why."""

from typing import Any

import jax

from jvec._core.engine import backends
from jvec._core.engine.batch import reset
from jvec._core.engine.rollout import Steps
from jvec._core.support.closures import Captured
from jvec._core.world.env import Env, name_of
from jvec._core.world.parameters import prepare
from jvec._core.world.policy import PolicyLike, as_policy
from jvec._kernel import KernelError, describe_processor, has_gpu


def explain(env: Env, policy: PolicyLike | None = None, *, memory: Any = None) -> str:
    """Say how `rollout` runs under `backend="auto"`. The first word is "kernel" or "xla".

    `memory` is one world's initial memory, if the policy has any.
    """
    env = prepare(env)
    policy = None if policy is None else as_policy(policy, env)
    state = jax.eval_shape(lambda: reset(env, 0, memory=memory))
    backend = backends.resolve("auto")
    try:
        choice = Steps().choose(backend, (env, policy, Captured()), state)
    except KernelError as error:
        return f"kernel: it is demanded, so a rollout raises. {error}"
    if choice.whole is None and not choice.parts:
        return f"xla: {name_of(env)} runs on XLA, because {choice.reason}."
    if choice.whole is not None:
        what = f"{name_of(env)} and the policy run as one kernel, time loop included"
    else:
        what = f"each step of {name_of(env)} is a kernel"
    where = "the GPU, with a thread for each world" if has_gpu() else describe_processor()
    text = f"kernel: {what}, on {where}."
    if choice.whole is None and policy is not None:
        text += f" The policy and the time loop run on XLA, because {choice.reason}."
    return text
