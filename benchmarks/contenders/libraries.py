"""Any environment of six libraries, in its own `vmap` and `scan`, with its own auto-reset.

Actions are uniform, with no regard for masks, which spares the libraries some work.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from contenders import Work
from contenders.compiled import compiled_work, world_keys

Start = Callable[[jax.Array], Any]
Step = Callable[[jax.Array, jax.Array, Any], tuple[Any, Any]]  # of two keys and a state


def in_own_library(id: str, env: Any, worlds: int, length: int) -> list[Work]:
    """Each form of the work. `env` is jvec's adapter."""
    package = id.partition("/")[0]
    start, step = _PACKAGES[package](env)
    steps = [jax.vmap(step), *([_jumanji_batch(env.native)] if package == "jumanji" else [])]

    def scanned(step: Step) -> Work:
        def run(key: jax.Array, batch: Any) -> Any:
            keys = jax.random.split(key, (length, 2, worlds))
            return jax.lax.scan(lambda batch, keys: step(keys[0], keys[1], batch), batch, keys)

        like = jax.eval_shape(step, keys, keys, batch)[0]  # a reset may have other dtypes
        first = jax.tree.map(
            lambda x, y: x if x.dtype == y.dtype else x.astype(y.dtype), batch, like
        )
        return compiled_work(run, jax.random.key(1), first)

    batch = jax.jit(jax.vmap(start))(keys := world_keys(worlds))
    return list(map(scanned, steps))


def _gymnax(adapter: Any) -> tuple[Start, Step]:
    """Craftax too, which here never resets."""
    env, params = adapter.native, adapter.native.default_params

    def step(key: jax.Array, action_key: jax.Array, state: Any) -> Any:
        action = env.action_space(params).sample(action_key)
        obs, state, *outcome, _ = env.step(key, state, action, params)
        return state, (obs, action, outcome)

    return lambda key: env.reset(key, params)[1], step


def _jaxmarl(adapter: Any) -> tuple[Start, Step]:
    env = adapter.native

    def step(key: jax.Array, action_key: jax.Array, state: Any) -> Any:
        keys = zip(env.agents, jax.random.split(action_key, len(env.agents)), strict=True)
        action = {agent: env.action_space(agent).sample(key) for agent, key in keys}
        obs, state, reward, done, _ = env.step(key, state, action)
        return state, ([obs[agent] for agent in env.agents], action, reward, done)

    return lambda key: env.reset(key)[1], step


def _jumanji_action(spec: Any, key: jax.Array) -> jax.Array:
    if np.issubdtype(spec.dtype, np.integer):
        return jax.random.randint(key, spec.shape, spec.minimum, spec.maximum + 1, spec.dtype)
    return jax.random.uniform(key, spec.shape, spec.dtype, spec.minimum, spec.maximum)


def _jumanji(adapter: Any) -> tuple[Start, Step]:
    from jumanji import wrappers

    env = wrappers.AutoResetWrapper(adapter.native)

    def step(_: jax.Array, key: jax.Array, state: Any) -> Any:
        state, seen = env.step(state, action := _jumanji_action(env.action_spec, key))
        return state, (seen.observation, action, seen.reward, seen.last())

    return lambda key: env.reset(jax.random.key_data(key))[0], step


def _jumanji_batch(native: Any) -> Step:
    """This wrapper resets the finished worlds one at a time."""
    from jumanji import wrappers

    env = wrappers.VmapAutoResetWrapper(native)

    def step(_: jax.Array, keys: jax.Array, states: Any) -> Any:
        action = jax.vmap(lambda key: _jumanji_action(native.action_spec, key))(keys)
        states, seen = env.step(states, action)
        return states, (seen.observation, action, seen.reward, seen.last())

    return step


def _pgx(adapter: Any) -> tuple[Start, Step]:
    from pgx.experimental import auto_reset

    env = adapter.native

    def step(key: jax.Array, action_key: jax.Array, state: Any) -> Any:
        action = jax.random.randint(action_key, (), 0, adapter.num_actions)
        state = auto_reset(env.step, env.init)(state, action, key)
        return state, (state.observation, action, state.rewards, state.terminated)

    return env.init, step


def _xminigrid(adapter: Any) -> tuple[Start, Step]:
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = GymAutoResetWrapper(adapter.native), adapter.params.env

    def step(_: jax.Array, key: jax.Array, seen: Any) -> Any:
        action = jax.random.randint(key, (), 0, env.num_actions(params))
        seen = env.step(params, seen, action)
        return seen, (seen.observation, action, seen.reward, seen.last())

    return lambda key: env.reset(params, key), step


_PACKAGES = {
    "craftax": _gymnax,
    "gymnax": _gymnax,
    "jaxmarl": _jaxmarl,
    "jumanji": _jumanji,
    "pgx": _pgx,
    "xminigrid": _xminigrid,
}
