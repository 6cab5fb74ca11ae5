"""Worlds that keep their own state and take one compiled call a step, for stateful interfaces.

A small step costs less than calling it does. So the call takes flat lists, which JAX reads without
running Python, and as few arrays as possible go in and out.
"""

import contextlib
import dataclasses
import functools
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import State
from jvec.extend import (
    Backend,
    advance,
    as_arrays,
    check_backend,
    conform_state,
    count_bytes,
    direct_step,
    invalid_kinds,
    is_key,
    map_worlds,
    name_of,
    restart_if,
    select,
    start,
)
from jvec.interop._views import as_info, layers, match, plain
from jvec.typing import Action, Obs, PyTree, Reward, Shape

# When a finished world restarts. The names are the values of Gymnasium's AutoresetMode.
Restart = Literal["NextStep", "SameStep", "Disabled"]

_GOING, _TERMINATED, _TRUNCATED, _INVALID = range(4)  # how a world's step went
_DEFAULT_FPS = 20

# On CPU, XLA splits loops among threads. For a small state, waking them doubles a step's time.
_UNSPLIT_LOOPS: Any = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_SMALL = 2**19  # bytes


class Seen(NamedTuple):
    """Read-only NumPy arrays, which later steps overwrite: copy what leaves the view."""

    obs: Obs
    info: dict[str, Any]
    mask: Any  # int8 or None for each leaf of the action space; None if there is no mask at all


class Outcome(NamedTuple):
    seen: Seen
    final: Seen | None  # before the restart, where that is in the same step
    reward: Reward  # read-only
    terminated: PyTree  # per world: every agent has
    truncated: Any


class Worlds:
    def __init__(
        self,
        env: jvec.Env,
        batch_shape: Shape,
        restart: Restart,
        render_mode: str | None,
        backend: Backend,
    ) -> None:
        self.env, self.batch_shape, self.restart = env, batch_shape, restart
        self.backend = check_backend(backend)
        self._direct: Any = None  # from the first step on, a `direct_step` or False
        self.metadata = metadata(_can_render(env), _render_fps(env))
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(
                f"render_mode must be None or 'rgb_array', got {render_mode!r}"
                if _can_render(env)
                else f"{name_of(env)} does not define render(world), so render_mode must be None"
            )
        self._render_mode, self.has_started = render_mode, False

    @property
    def state(self) -> State:
        """In NumPy arrays."""
        self._check_started()
        leaves = [jax.device_get(x) if is_key(x) else np.array(x) for x in self._leaves]
        return self._layout.unflatten(self._parameters + leaves)[1]

    @property
    def terminated(self) -> Any:
        """Per agent. It copies nothing else from the device."""
        return jax.device_get(self._layout.unflatten(self._parameters + self._leaves)[1].terminated)

    def set_env(self, env: jvec.Env) -> None:
        """Go on under other parameters."""
        if self.has_started:
            jax.eval_shape(conform_state, env, self.state)
            self._hold(env, self.state)
        self.env = env

    def reset(
        self, seeds: Sequence[int | None], generator: np.random.Generator, mask: Any = None
    ) -> Seen:
        """Restart the worlds in `mask`, by default all.

        Seed `s` gives the world of `jax.random.key(s)`. A world without a seed goes on to its next
        episode, or draws a seed from `generator` if it has never had one.
        """
        mask = np.ones(self.batch_shape, bool) if mask is None else mask
        is_seeded = np.reshape([seed is not None for seed in seeds], self.batch_shape)
        words = np.array([0 if seed is None else _in_64_bits(seed) for seed in seeds], np.uint64)
        words = words.reshape(self.batch_shape)
        if not self.has_started:
            if not mask.all():
                raise RuntimeError("reset every world once before resetting only some")
            drawn = generator.integers(2**64, size=self.batch_shape, dtype=np.uint64)
            words, is_seeded = np.where(is_seeded, words, drawn), mask
            self._hold(self.env, _blank_state(self.env, self.batch_shape))
        keys = np.stack([words >> 32, words & 0xFFFFFFFF], -1).astype(np.uint32)
        self._leaves, seen = self._call(_reset, keys, is_seeded & mask, mask)
        self.has_started = True
        return seen

    def step(self, action: Action) -> Outcome:
        """Step every world, or none: an invalid action raises and changes nothing."""
        self._check_started()
        if self._direct is None:
            self._direct = self._make_direct(action)
        if self._direct:
            leaves, results = self._direct(self._leaves, action)
        else:
            step = _step_unsplit if self._is_small else _step_split
            leaves, results = self._call(step, self.restart, self.backend, action)
        seen, final, reward, ending = results
        if _INVALID in ending.tobytes():
            world = np.unravel_index(ending.argmax(), self.batch_shape)
            raise ValueError(
                f"{name_of(self.env)}: invalid action ({invalid_kinds(self.env)})"
                + "".join(f" in world {index}" for index in world)
                + f": {jax.tree.map(lambda x: x[world].tolist(), action)!r:.200}. "
                f"The action space is {self.env.action_space}. No step was taken."
            )
        self._leaves = leaves
        return Outcome(seen, final, reward, ending == _TERMINATED, ending == _TRUNCATED)

    def pictures(self) -> tuple[np.ndarray, ...] | None:
        if self._render_mode is None:
            warnings.warn("to render, make the view with render_mode='rgb_array'", stacklevel=3)
            return None
        state = self.state
        return tuple(
            jvec.render(self.env, jax.tree.map(lambda x, i=index: x[i], state))
            for index in np.ndindex(self.batch_shape)
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_direct": None}  # it holds addresses

    def _make_direct(self, action: Action) -> Any:
        step, inputs = _StepWorld(self._layout, self.restart), (self._leaves, action)
        arguments = step, self._parameters, inputs, self.batch_shape
        with _outside_any_mesh():
            return direct_step(*arguments, name=name_of(self.env), backend=self.backend) or False

    def _hold(self, env: jvec.Env, state: State) -> None:
        """Move the parameters to the device too, or else every call would send them."""
        self._layout: Any = jax.tree.structure((env, state))
        parameters, leaves = jax.device_get((jax.tree.leaves(env), jax.tree.leaves(state)))
        with _outside_any_mesh():
            self._parameters, self._leaves = jax.device_put((parameters, leaves))
        self._is_small = count_bytes(leaves) < _SMALL and jax.default_backend() == "cpu"
        self._direct = None

    def _call(self, program: Any, *arguments: Any) -> Any:
        with _outside_any_mesh():
            leaves, results = program(self._layout, self._parameters, self._leaves, *arguments)
        arrays, structure = jax.tree_util.tree_flatten(results)
        return leaves, jax.tree.unflatten(structure, [np.asarray(array) for array in arrays])

    def _check_started(self) -> None:
        if not self.has_started:
            raise RuntimeError(f"{name_of(self.env)}: call reset() first")


def metadata(can_render: bool, render_fps: float = _DEFAULT_FPS) -> dict[str, Any]:
    return {"render_modes": ["rgb_array"] if can_render else [], "render_fps": render_fps}


def _look(env: jvec.Env, state: State) -> Seen:
    mask = jax.tree.map(lambda legal: jnp.asarray(legal, jnp.int8), env.action_mask(state.world))
    if jax.tree.leaves(mask):
        mask = jax.tree.broadcast(mask, env.action_space, is_leaf=lambda part: part is None)
    else:
        mask = None
    info = as_info(as_arrays(env.info(state.world)))
    # By key: an OrderedDict's leaves may be in another order than its space's.
    space, obs = env.observation_space, plain(as_arrays(env.observe(state.world)))
    leaves = [leaf for _, _, leaf in match(plain(space), obs, f"{name_of(env)}'s observation")]
    return Seen(jax.tree.unflatten(jax.tree.structure(space), leaves), info, mask)


def _without_tallies(state: State) -> State:
    """No view reports the episode's index or its return, so they are not carried."""
    return state.replace(episode=None, episode_return=None)


def _with_tallies(state: State) -> State:
    no_return = jax.tree.map(lambda flag: jnp.zeros(flag.shape), state.terminated)
    return state.replace(episode=jnp.zeros_like(state.t), episode_return=no_return)


@functools.partial(jax.jit, static_argnums=0)
def _reset(layout: Any, parameters: Any, leaves: Any, keys: Any, is_seeded: Any, mask: Any) -> Any:
    env, state = layout.unflatten(parameters + leaves)

    def reset_world(state: State, key: Array, is_seeded: Array, mask: Array) -> Any:
        seeded = start(env, jax.random.wrap_key_data(key, impl="threefry2x32"), None)
        going_on = restart_if(env, _with_tallies(state), mask)
        state = select(is_seeded, _without_tallies(seeded), _without_tallies(going_on))
        return state, _look(env, state)

    reset_all: Any = reset_world
    for _ in mask.shape:
        reset_all = jax.vmap(reset_all)
    state, seen = reset_all(state, keys, is_seeded, mask)
    return jax.tree.leaves(state), seen


@dataclasses.dataclass(frozen=True)
class _StepWorld:
    """One world's step. Views with equal ones share their compiled code."""

    layout: Any
    restart: Restart

    def __call__(self, parameters: list[Any], inputs: tuple[list[Any], Any]) -> Any:
        leaves, action = inputs
        env, state = self.layout.unflatten(parameters + leaves)
        state = _with_tallies(state)
        after, step, invalid = advance(env, state, action)
        if self.restart == "NextStep":
            after = restart_if(env, after, state.done, may_branch=True)
        elif self.restart == "Disabled":
            after = select(state.done, state, after)
        ending = jnp.where(after.truncated, _TRUNCATED, jnp.where(after.done, _TERMINATED, _GOING))
        ending, final = jnp.where(invalid, _INVALID, ending).astype(jnp.int8), None
        if self.restart == "SameStep":
            final = _look(env, after)
            after = restart_if(env, after, step.done, may_branch=True)
        results = _look(env, after), final, step.reward, ending
        return jax.tree.leaves(_without_tallies(after)), results


def _step(
    layout: Any, parameters: Any, leaves: Any, restart: Restart, backend: Backend, action: Action
) -> Any:
    (env, state), step = layout.unflatten(parameters + leaves), _StepWorld(layout, restart)
    arguments = step, parameters, (leaves, action), state.batch_shape
    return map_worlds(*arguments, name=name_of(env), backend=backend)


_step_split = jax.jit(_step, static_argnums=(0, 3, 4))
_step_unsplit = jax.jit(_step, static_argnums=(0, 3, 4), compiler_options=_UNSPLIT_LOOPS)


def _outside_any_mesh() -> Any:
    """A context in which arrays on one device can be used, even if the caller has set a mesh."""
    has_mesh = not jax.sharding.get_abstract_mesh().empty
    return jax.set_mesh(None) if has_mesh else contextlib.nullcontext()


def _blank_state(env: jvec.Env, batch_shape: Shape) -> State:
    """Something for the first reset to overwrite, so that it needs no program of its own."""
    like = _without_tallies(jax.eval_shape(lambda: jvec.reset(env, 0)))
    return jax.tree.map(
        lambda x: (jnp if is_key(x) else np).zeros(batch_shape + x.shape, x.dtype), like
    )


def _in_64_bits(seed: Any) -> int:
    """Gymnasium's seeds may be of any size. Those that do not fit a key are hashed."""
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise TypeError(f"a seed must be an integer or None, got {seed!r:.200}")
    seed = int(seed)
    if seed < 0:
        raise ValueError(f"a seed must not be negative, got {seed}")
    return seed if seed < 2**64 else int(np.random.SeedSequence(seed).generate_state(1, "u8")[0])


def _render_fps(env: jvec.Env) -> float:
    return next((x.render_fps for x in layers(env) if hasattr(x, "render_fps")), _DEFAULT_FPS)


def _can_render(env: jvec.Env) -> bool:
    if isinstance(env, jvec.Wrapper) and type(env).render is jvec.Wrapper.render:
        return _can_render(env.env)
    return type(env).render is not jvec.Env.render
