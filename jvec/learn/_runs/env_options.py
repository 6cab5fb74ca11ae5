"""Other parameters for the environment of a learner or a stored run."""

import dataclasses
from typing import Any

import jax

import jvec
from jvec.extend import is_env_id
from jvec.interop.host import HostEnv
from jvec.learn._own_code import NeedsCode, load_stored, source_of
from jvec.learn._protocol import checked
from jvec.learn._registry import make_env


def change_env(env: jvec.Env, options: dict[str, Any]) -> jvec.Env:
    """Return `env` with `options` as its parameters, or else rebuilt with them by its factory."""
    if not options:
        return env
    if isinstance(env, HostEnv):
        own = env.simulators
        return make_env(str(own.id), {**own.options, **options}, True, own.workers)
    try:
        return env.replace(**options)
    except TypeError as error:
        if (source := source_of(env)) is None:
            raise
        try:
            if not is_env_id(source.id):
                load_stored(source.id)
            return make_env(source.id, {**source.options, **options}, False, 0)
        except NeedsCode as code:
            raise TypeError(f"{error} If it is {source.id}'s, add --import {code.module}") from None
        except TypeError:
            raise error from None


def for_evaluation(learner: Any, options: dict[str, Any] | None) -> Any:
    """The learner under other parameters. They may not change the shapes of its spaces."""
    if not options:
        return learner
    changed = checked(dataclasses.replace(learner, env=change_env(learner.env, options)))
    for name in ("observation_space", "action_space"):
        old, new = (getattr(each.env, name) for each in (learner, changed))
        forms = [jax.tree.map(lambda x: (x.shape, getattr(x, "n", None)), s) for s in (old, new)]
        if forms[0] != forms[1]:
            raise ValueError(f"eval_env_options change the {name} from {old} to {new}")
    return changed
