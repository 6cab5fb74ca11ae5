"""Running any function of one world over a batch, as a kernel where that is possible."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jvec._core.engine import backends
from jvec._core.engine.backends import Backend
from jvec._core.engine.devices import layout_of, spread
from jvec._core.support.arguments import is_key
from jvec._core.world.state import State
from jvec._kernel import Kernel
from jvec.typing import Action, PyTree, Shape

WorldFunction = Callable[[PyTree, PyTree], PyTree]
DirectStep = Callable[[list[Any], Action], tuple[list[np.ndarray], PyTree]]


def over_batch(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    """Map a function of one world, whose first argument is a state or a key, over `rank` axes."""
    for _ in range(rank):
        function = jax.vmap(function)

    def run(first: Any, *others: Any) -> Any:
        per_world = first.t if isinstance(first, State) else first
        layout = layout_of(per_world)
        if layout is None:
            return function(first, *others)
        # On explicit mesh axes, plain vmap would need sharding annotations in environments' code.
        batch = first, *others
        return spread(
            lambda _, part: (function(*part), None), layout, None, batch, per_world.shape
        )[0]

    return run


def map_worlds(
    function: WorldFunction,
    shared: PyTree,
    inputs: PyTree,
    batch_shape: Shape,
    *,
    name: str,
    backend: Backend = "auto",
) -> PyTree:
    """Compute `function(shared, one world's inputs)` for each world. Call it under `jit`.

    `function` must be hashable, because an equal function is not compiled again. `name` is for
    error messages.
    """
    plain = functools.partial(function, shared)
    for _ in batch_shape:
        plain = jax.vmap(plain)
    kernel = _kernel(function, name, backends.resolve(backend), len(batch_shape), shared, inputs)
    return backends.prefer(kernel, plain(inputs), batch_shape, shared, inputs)


def direct_step(
    function: WorldFunction,
    parameters: list[Any],
    inputs: tuple[list[Any], Action],
    batch_shape: Shape,
    *,
    name: str,
    backend: Backend = "auto",
) -> DirectStep | None:
    """Build a step function on NumPy arrays, which costs far less to call than one through JAX.

    Returns None if there is no suitable kernel. `function` maps `parameters, (leaves, action)` to
    `leaves, results`, as in `map_worlds`. The step takes `leaves, action`, and what it returns is
    valid until the step after next.
    """
    static = function, name, backends.resolve(backend), len(batch_shape)
    kernel = _kernel.eval_shape(*static, parameters, inputs)
    if kernel is None or any(map(is_key, parameters)) or not kernel.suits_host(batch_shape):
        return None
    return _DirectStep(kernel, parameters, inputs[1], batch_shape)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _kernel(
    function: WorldFunction, name: str, backend: Backend, rank: int, shared: PyTree, inputs: PyTree
) -> Kernel | None:
    like = backends.one_world(inputs, rank)
    return next(iter(backends.choose(backend, name, shared, [(function, like)]).parts), None)


class _DirectStep:
    """Two sets of arrays take turns, so a step never overwrites the state that it starts from."""

    def __init__(self, kernel: Kernel, parameters: Any, action: Any, batch_shape: Shape) -> None:
        def allocate() -> Any:
            return jax.tree.map(lambda x: np.zeros(batch_shape + x.shape, x.dtype), kernel.outputs)

        parameters = [np.array(x, order="C") for x in parameters]
        self._action = [np.array(x, order="C") for x in jax.tree.leaves(action)]
        self._sides = allocate(), allocate()
        self._calls = [
            kernel.on_host(batch_shape, parameters, (before[0], self._action), after)
            for before, after in (self._sides, self._sides[::-1])
        ]
        for result in jax.tree.leaves([results for _, results in self._sides]):
            result.flags.writeable = False

    def __call__(self, leaves: list[Any], action: Any) -> tuple[list[np.ndarray], Any]:
        side = int(leaves is self._sides[1][0])
        if leaves is not self._sides[side][0]:
            for own, leaf in zip(self._sides[side][0], leaves, strict=True):
                own[...] = leaf
        parts = [action] if type(action) is np.ndarray else jax.tree.leaves(action)
        for own, part in zip(self._action, parts, strict=True):
            own[...] = part
        self._calls[side]()
        return self._sides[1 - side]
