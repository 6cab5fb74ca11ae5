"""Calling an algorithm's `init` and `update` for a run."""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jvec.extend import (
    Devices,
    as_arrays,
    as_mesh,
    describe_array,
    is_key,
    pair_leaves,
    place_worlds,
)
from jvec.learn._protocol import Algorithm, is_pure
from jvec.learn._runs.metrics import training_row
from jvec.learn._storage import processes
from jvec.typing import Metrics, PyTree


def donates(algorithm: Algorithm[Any]) -> bool:
    """Whether an update writes over its state, so that a replay buffer is never copied."""
    return getattr(algorithm, "donates", True)


def initial_state(algorithm: Algorithm[Any], seed: int) -> PyTree:
    """Return the algorithm's first state for `seed`, checked to have `params` and `updates`."""
    key = jax.random.key(seed)
    state = compiled_init(algorithm, key) if donates(algorithm) else algorithm.init(key)
    if missing := [name for name in ("params", "updates") if not hasattr(state, name)]:
        raise TypeError(f"{type(algorithm).__name__}.init must return a state with .{missing[0]}")
    return state


def state_shapes(algorithm: Algorithm[Any]) -> PyTree:
    init = functools.partial(compiled_init, algorithm) if donates(algorithm) else algorithm.init
    return jax.eval_shape(init, jax.random.key(0))


def trace_update(algorithm: Algorithm[Any], shapes: PyTree) -> None:
    """JAX keeps the trace for the first real call."""
    jax.eval_shape(lambda state: prepare_update(algorithm, state, None)(), shapes)


def call_update(algorithm: Algorithm[Any], state: PyTree, devices: Devices | None) -> Any:
    """Pass `devices` only if `update` has that parameter or there are some."""
    is_wanted = devices is not None or "devices" in inspect.signature(algorithm.update).parameters
    return algorithm.update(state, devices=devices) if is_wanted else algorithm.update(state)


def prepare_update(
    algorithm: Any, state: PyTree, devices: Devices | None
) -> Callable[[], tuple[PyTree, Metrics]]:
    """Do what leaves `state` whole, and return the rest, which may use it up."""
    if not donates(algorithm):
        result = call_update(algorithm, state, devices)
        return lambda: result
    if not is_pure(algorithm):
        return functools.partial(_learn, algorithm, *algorithm.collect(state))
    if devices is None:
        return functools.partial(_update, algorithm, state, None)
    return functools.partial(_update, *place_worlds((algorithm, state), devices), as_mesh(devices))


def first_update(
    algorithm: Algorithm[Any], state: PyTree, devices: Devices | None
) -> tuple[PyTree, Metrics]:
    """Run one update from a fresh state, and check the results against the `Algorithm` protocol.

    `state` may be donated, so do not use it afterwards.
    """
    after, metrics = prepare_update(algorithm, state, devices)()
    training_row(processes.to_host(metrics))
    if (count := int(after.updates)) != 1:
        name = type(algorithm).__name__
        raise ValueError(f"{name}: state.updates must count from 0, but is {count} after one")
    return after, metrics


@jax.jit
def copy(tree: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, tree)


def copy_if_kept(state: PyTree, callback: Callable[[PyTree], object]) -> PyTree:
    """Call `callback(state)`. Return a state that can be donated without harm to what it kept."""

    def alias(x: Array) -> Array:
        """Another array on the same memory. It lives only for as long as the callback keeps it."""
        if is_key(x):
            return jnp.copy(x)
        parts = [shard.data for shard in x.addressable_shards]
        return jax.make_array_from_single_device_arrays(x.shape, x.sharding, parts)

    shown = jax.tree.map(alias, state)
    watchers = jax.tree.map(weakref.ref, shown)
    callback(shown)
    del shown
    return jax.tree.map(lambda x, kept: x if kept() is None else jnp.copy(x), state, watchers)


@jax.jit
def compiled_init(algorithm: Algorithm[Any], key: Array) -> PyTree:
    return as_arrays(algorithm.init(key))


@functools.partial(jax.jit, static_argnums=2, donate_argnums=1)
def _update(algorithm: Algorithm[Any], state: PyTree, mesh: Mesh | None) -> tuple[PyTree, Metrics]:
    after, metrics = check_result(algorithm, state, call_update(algorithm, state, mesh))
    return after if mesh is None else place_worlds(after, mesh), metrics


@functools.partial(jax.jit, donate_argnums=1)
def _learn(algorithm: Any, state: PyTree, traj: PyTree) -> tuple[PyTree, Metrics]:
    return check_result(algorithm, state, algorithm.learn(state, traj))


def check_result(algorithm: Algorithm[Any], state: PyTree, result: Any) -> tuple[PyTree, Metrics]:
    """A state that changed its form would compile again, and would not fit its own checkpoint."""
    where = f"{type(algorithm).__name__}.update"
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(f"{where} must return the new state and a dict of metrics")
    after, fix = as_arrays(result[0]), "Return the structure, shapes and dtypes that init returns."
    for label, old, new in pair_leaves(where, "state", state, after, fix):
        if describe_array(old) != describe_array(new):
            raise TypeError(
                f"{where}: {label} should be {describe_array(old)}, "
                f"got {describe_array(new)}. {fix}"
            )
    return after, result[1]
