"""`--env-options` for the environment of a stored run."""

from typing import Any

import jvec
from jvec.extend import is_env_id
from jvec.interop.host import HostEnv
from jvec.learn.extend import NeedsCode, load_stored, make_env, source_of


def change_env(env: jvec.Env, options: dict[str, Any]) -> jvec.Env:
    """Set its parameters, or else call its factory with other arguments."""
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
