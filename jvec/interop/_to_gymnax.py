"""jvec environments with gymnax's interface: a key, a state and parameters in every call."""

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

import jvec
from jvec.extend import (
    Backend,
    Node,
    Space,
    as_arrays,
    as_keys,
    call_step,
    check_action,
    is_cut_off,
    map_worlds,
    name_of,
    nan_if,
    prepare,
    require,
    sanitize_action,
    select,
    to_device,
)
from jvec.interop._views import as_info, check_one_agent, layers, match, plain, with_backend
from jvec.typing import Action, World

if TYPE_CHECKING:
    from gymnax.environments import environment, spaces
else:
    environment = require("gymnax.environments.environment", "gymnax")
    spaces = require("gymnax.environments.spaces", "gymnax")


def to_gymnax(
    env: jvec.Env | str, /, *, step_values: int = 6, backend: Backend = "auto", **options: Any
) -> tuple[environment.Environment, Any]:
    """Adapt an environment to gymnax's API, and return `env, params` as `gymnax.make` does.

    `env` is an environment or an id, and `options` set its parameters. `step` returns
    `obs, state, reward, terminated, truncated, info`, as in gymnax 1. With `step_values=5` one
    `done` takes the place of the two flags, as in gymnax 0 and PureJaxRL.
    """
    if step_values not in (5, 6):
        raise ValueError(f"step_values must be 5 or 6, got {step_values!r}")
    env, backend = with_backend(env, options, backend)
    view = GymnaxEnv(env, step_values, backend)
    return view, view.default_params


class Params(Node):
    """The environment's own parameters, and `max_steps` under gymnax's name too."""

    env: jvec.Env

    @property
    def max_steps_in_episode(self) -> Any:
        return self.env.max_steps

    def __getattr__(self, name: str) -> Any:
        if name != "env" and not name.startswith("_"):
            for layer in layers(self.env):
                if hasattr(layer, name):
                    return getattr(layer, name)
        raise AttributeError(f"the environment has no parameter {name!r}")

    def replace(self, **changes: Any) -> Any:
        if "max_steps_in_episode" in changes:
            changes["max_steps"] = changes.pop("max_steps_in_episode")
        return Params(prepare(self.env.replace(**changes), may_be_batched=True))


class EnvState(struct.PyTreeNode):
    world: World
    time: Array  # steps taken in this episode
    terminated: Array


class GymnaxEnv(environment.Environment):
    supports_transition_gradients = True

    def __init__(self, env: jvec.Env, step_values: int, backend: Backend = "auto") -> None:
        check_one_agent(env, "gymnax")
        self._default, self._step_values, self._backend = env, step_values, backend

    @property
    def default_params(self) -> Any:
        return Params(self._default)

    @property
    def name(self) -> str:
        return name_of(self._default)

    @property
    def num_actions(self) -> int:
        """The choices of a `Discrete`, or the entries of any other space."""
        space = self._default.action_space
        if isinstance(space, jvec.Discrete) and not space.shape:
            return space.n
        return sum(math.prod(part.shape) for part in jax.tree.leaves(space))

    def action_space(self, params: Any = None) -> Any:
        return _to_gymnax_space(plain(self._env_of(params).action_space))

    def observation_space(self, params: Any = None) -> Any:
        return _to_gymnax_space(plain(self._env_of(params).observation_space))

    @functools.partial(jax.jit, static_argnums=0)
    def reset(self, key: Array, params: Any = None) -> Any:
        return self.reset_env(key, params)

    def step(self, key: Array, state: Any, action: Action, params: Any = None) -> Any:
        # Before jit, which would wrap a wide integer into range.
        return self._step(key, state, self._accept(action), params)

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, key: Array, state: Any, action: Action, params: Any) -> Any:
        step, inputs = self._step_and_reset, (as_keys(key), state, action)
        return map_worlds(step, params, inputs, (), name=self.name, backend=self._backend)

    def _step_and_reset(self, params: Any, inputs: Any) -> Any:
        key, state, action = inputs
        step_key, reset_key = jvec.random.split(key)
        final_obs, state, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(state, params)
        done = terminated | truncated
        obs, state = select(done, self.reset_env(reset_key, params), (final_obs, state))
        info |= {"terminated": terminated, "truncated": truncated, "final_observation": final_obs}
        ends = (done,) if self._step_values == 5 else (terminated, truncated)
        return obs, state, reward, *ends, info

    def reset_env(self, key: Array, params: Any) -> Any:
        world = as_arrays(self._env_of(params).reset(as_keys(key)))
        state = EnvState(world, jnp.zeros((), jnp.int32), jnp.zeros((), bool))
        return self.get_obs(state, params), state

    def step_env(self, key: Array, state: Any, action: Action, params: Any) -> Any:
        """One transition, with no reset and no time limit."""
        env = self._env_of(params)
        action = check_action(env, self._accept(action))
        action, invalid = sanitize_action(env.action_space, action, jnp.ones((), bool))
        world, reward, terminated = call_step(env, as_keys(key), state.world, action)
        state = EnvState(world, state.time + 1, terminated)
        if not getattr(self, "transition_gradients_enabled", False):  # gymnax 0 has no such switch
            state = jax.lax.stop_gradient(state)
        info = as_info(as_arrays(env.info(state.world))) | {"discount": 1.0 - terminated}
        reward = nan_if(invalid, reward)
        return self.get_obs(state, params), state, reward, terminated, as_arrays(info)

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> Any:
        return plain(as_arrays(self._env_of(params).observe(state.world)))

    def is_terminated(self, state: Any, params: Any = None) -> Array:
        return state.terminated

    def is_truncated(self, state: Any, params: Any = None) -> Array:
        return is_cut_off(self._env_of(params), state.world, state.time)

    def _env_of(self, params: Any) -> jvec.Env:
        if params is None:
            return self._default
        if not isinstance(params, Params) or name_of(params.env) != self.name:
            raise TypeError(
                f"{self.name}: params must be those that to_gymnax returned with this environment, "
                f"or a replace() of them; got {params!r:.200}"
            )
        return prepare(params.env)

    def _accept(self, action: Action) -> Any:
        """An action in the environment's own structure. gymnax samples `OrderedDict`s."""
        space = self._default.action_space
        leaves = [to_device(leaf) for _, _, leaf in match(plain(space), action, "action")]
        return jax.tree.unflatten(jax.tree.structure(space), leaves)


class _Box(spaces.Box):
    """gymnax's own `sample` gives NaN where there is no bound, and never an integer's highest."""

    def __init__(self, space: jvec.Box) -> None:
        super().__init__(space.low, space.high, space.shape, space.dtype)
        self._space = space

    def sample(self, key: Array) -> Array:
        return self._space.sample(as_keys(key))


def _to_gymnax_space(space: Space | dict[Any, Any] | tuple[Any, ...]) -> Any:
    if isinstance(space, dict):
        return spaces.Dict({name: _to_gymnax_space(part) for name, part in space.items()})
    if isinstance(space, tuple):
        return spaces.Tuple([_to_gymnax_space(part) for part in space])
    if isinstance(space, jvec.Box):
        return _Box(space)
    if space.shape:  # gymnax has no MultiDiscrete
        return _Box(jvec.Box(0, space.n - 1, space.shape, space.dtype))
    return spaces.Discrete(space.n)
