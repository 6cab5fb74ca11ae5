"""Stepping a few worlds by calling a kernel on NumPy arrays. A call through JAX costs far more."""

from typing import Any

import jax
import numpy as np

from jvec._core.arguments import Shape
from jvec._kernel import Kernel


class DirectStep:
    """`kernel` maps `parameters, (leaves, action)` to `leaves, results`.

    Two sets of arrays take turns, so a step never overwrites the state that it starts from.
    """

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
        """What it returns is valid until the step after next."""
        side = int(leaves is self._sides[1][0])
        if leaves is not self._sides[side][0]:
            for own, leaf in zip(self._sides[side][0], leaves, strict=True):
                own[...] = leaf
        parts = [action] if type(action) is np.ndarray else jax.tree.leaves(action)
        for own, part in zip(self._action, parts, strict=True):
            own[...] = part
        self._calls[side]()
        return self._sides[1 - side]
