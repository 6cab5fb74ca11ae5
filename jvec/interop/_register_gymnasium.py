"""jvec's environments in Gymnasium's registry.

There, a time limit belongs to the spec, so that `max_episode_steps=` can lengthen it. A plain
`max_steps` is therefore moved into the spec. Any other limit stays with its environment, and
`max_episode_steps=` can only shorten it.
"""

import dataclasses
import inspect
from typing import Any

import jax
import jax.numpy as jnp

import jvec
from jvec.extend import Backend, as_arrays, as_count, name_of
from jvec.interop._to_gymnasium import GymnasiumEnv, GymnasiumVectorEnv, gymnasium
from jvec.interop._views import as_env, check_one_agent, has_one_agent, with_backend
from jvec.interop._worlds import metadata
from jvec.typing import World

_REWARD_THRESHOLDS = {  # those of Gymnasium's own specs
    "Acrobot-v1": -100.0,
    "Ant-v5": 6000.0,
    "CartPole-v1": 475.0,
    "FrozenLake-v1": 0.7,
    "FrozenLake8x8-v1": 0.85,
    "HalfCheetah-v5": 4800.0,
    "Hopper-v5": 3800.0,
    "InvertedDoublePendulum-v5": 9100.0,
    "InvertedPendulum-v5": 950.0,
    "MountainCar-v0": -110.0,
    "MountainCarContinuous-v0": 90.0,
    "Pusher-v5": 0.0,
    "Reacher-v5": -3.75,
    "Swimmer-v5": 360.0,
    "Taxi-v4": 8.0,
}


def register_gymnasium(env: jvec.Env | str | None = None, /, id: str | None = None) -> list[str]:
    """Register `env`, or else every single-agent id of jvec, for `gymnasium.make` and `make_vec`.

    `id` is the name in Gymnasium. By default `"MinAtar/Breakout-v1"` becomes
    `"jvec/MinAtar-Breakout-v1"`; an environment that is not given by id needs one. Returns the
    names registered.
    """
    if env is None:
        if id is not None:
            raise ValueError(f"id={id!r} names one environment, but none was given")
        return [_register(known) for known in jvec.list_envs() if has_one_agent(jvec.make(known))]
    check_one_agent(as_env(env, {}), "Gymnasium")
    return [_register(env, id)]


def _register(env: jvec.Env | str, id: str | None = None) -> str:
    if id is None:
        if not isinstance(env, str):
            raise ValueError(f"{name_of(env)} needs an id, such as id='jvec/MyEnv-v0'")
        id = f"jvec/{env.replace('/', '-')}"
    known = gymnasium.registry.get(id)
    if known is None or not isinstance(env, str) or known.kwargs.get("jvec_env") != env:
        gymnasium.register(
            id,
            entry_point=f"{__name__}:make",
            vector_entry_point=f"{__name__}:make_vec",
            max_episode_steps=_plain_limit(as_env(env, {})),
            reward_threshold=_REWARD_THRESHOLDS.get(env) if isinstance(env, str) else None,
            kwargs={"jvec_env": env},
        )
    return id


def make(
    jvec_env: jvec.Env | str,
    render_mode: str | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> GymnasiumEnv:
    env, backend = with_backend(jvec_env, options, backend)
    # `gymnasium.make` keeps `max_episode_steps` for a `TimeLimit` that it adds, and offers no hook
    # by which an environment could learn of it.
    caller = inspect.stack(0)[1].frame
    if caller.f_code is gymnasium.make.__code__:
        _refuse_lengthening(env, caller.f_locals.get("max_episode_steps"))
    return GymnasiumEnv(_with_limit(jvec_env, env, None), render_mode, backend)


# Gymnasium reads this to offer the "human" and "rgb_array_list" modes as well.
make.metadata = metadata(can_render=True)  # type: ignore[attr-defined]


def make_vec(
    jvec_env: jvec.Env | str,
    num_envs: int,
    autoreset_mode: Any = "NextStep",
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    backend: Backend = "auto",
    **options: Any,
) -> GymnasiumVectorEnv:
    is_limited = max_episode_steps not in (None, -1)
    limit = as_count("max_episode_steps", max_episode_steps) if is_limited else None
    env, backend = with_backend(jvec_env, options, backend)
    _refuse_lengthening(env, max_episode_steps)
    env = _with_limit(jvec_env, env, limit)
    return GymnasiumVectorEnv(env, num_envs, autoreset_mode, render_mode, backend)


class SpecLimit(jvec.Wrapper):
    """The limit of a Gymnasium spec, in place of a plain one and on top of any other."""

    limit: int | None

    def time_limit(self, world: World) -> Any:
        own = super().time_limit(world) if _plain_limit(self.env) is None else None
        if own is None or self.limit is None:
            return self.limit if own is None else own
        return jnp.minimum(own, self.limit)


def _plain_limit(env: jvec.Env) -> Any:
    """`max_steps`, if it is the limit and is a parameter that no other parameter decides."""
    return env.max_steps if _has_plain_limit(env) else None


def _has_plain_limit(env: jvec.Env) -> bool:
    cls, defaults = type(env), {field.name: field.default for field in dataclasses.fields(env)}
    if isinstance(env, jvec.Wrapper) and "max_steps" not in defaults:
        hooks = "max_steps", "time_limit", "truncated"
        passes_on = all(getattr(cls, x) is getattr(jvec.Wrapper, x) for x in hooks)
        return passes_on and "max_steps" not in env._redrawn_names() and _has_plain_limit(env.env)
    is_free = "max_steps" in defaults and isinstance(defaults["max_steps"], int | None)
    return is_free and cls.time_limit in (jvec.Env.time_limit, jvec.Wrapper.time_limit)


def _refuse_lengthening(env: jvec.Env, max_episode_steps: int | None) -> None:
    """A limit that the environment keeps would end every episode before the one asked for."""
    if max_episode_steps is None or _has_plain_limit(env):
        return
    limits = _sample_limits(env)
    if limits is not None and not 0 <= max_episode_steps <= int(limits.max()):
        raise ValueError(
            f"{name_of(env)} keeps its own limit of {limits.max()} steps, which "
            f"max_episode_steps={max_episode_steps} cannot lengthen; set max_steps instead"
        )


@jax.jit
def _sample_limits(env: jvec.Env) -> Any:
    keys = jax.random.split(jax.random.key(0), 64)
    return jax.vmap(lambda key: env.time_limit(as_arrays(env.reset(key))))(keys)


def _with_limit(source: jvec.Env | str, env: jvec.Env, limit: int | None) -> jvec.Env:
    if _plain_limit(env) != _plain_limit(as_env(source, {})):
        raise ValueError(
            f"{name_of(env)}: in Gymnasium's registry, set the time limit with "
            f"max_episode_steps={env.max_steps or -1}, or register the environment as you want it"
        )
    return SpecLimit(env, limit)
