"""jvec's environments in Gymnasium's registry.

There, a time limit belongs to the spec, so that `max_episode_steps=` can lengthen it. A plain
`max_steps` is therefore moved into the spec. Any other limit stays with its environment.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp

import jvec
from jvec.extend import Backend, as_count, name_of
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
    defaults = {field.name: field.default for field in dataclasses.fields(env)}
    is_free = "max_steps" in defaults and isinstance(defaults["max_steps"], int | None)
    return env.max_steps if is_free and type(env).time_limit is jvec.Env.time_limit else None


def _with_limit(source: jvec.Env | str, env: jvec.Env, limit: int | None) -> jvec.Env:
    if _plain_limit(env) != _plain_limit(as_env(source, {})):
        raise ValueError(
            f"{name_of(env)}: in Gymnasium's registry, set the time limit with "
            f"max_episode_steps={env.max_steps or -1}, or register the environment as you want it"
        )
    return SpecLimit(env, limit)
