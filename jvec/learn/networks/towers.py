"""A tower: a torso, perhaps a recurrent cell, and a head."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jvec.extend import select
from jvec.learn.networks.modules import Module, from_linen
from jvec.typing import Memory, Params, PyTree, Shape


class Tower(NamedTuple):
    """Applies one agent's network to any leading axes, so that the agents share its weights."""

    torso: Module
    cell: nn.RNNCellBase | None
    head: nn.Module
    sees_global_state: bool = False
    sees_action: bool = False

    def init(self, key: Array, inputs: PyTree, choices: list[Array]) -> Params:
        """Weights that fit one agent's inputs and action."""
        keys, seen = jax.random.split(key, 3), self._visible(inputs)
        params = {"torso": self.torso.init(keys[0], seen)}
        features = jax.eval_shape(self.torso.apply, params["torso"], seen)
        if getattr(features, "ndim", None) != 1:
            raise ValueError(
                "network must turn one agent's observation, with no batch axis, into one vector; "
                f"it returned {jax.tree.map(jnp.shape, features)}"
            )
        features = jnp.zeros(features.shape, features.dtype)
        if self.cell is not None:
            (_, features), cell = self.cell.init_with_output(keys[1], self.memory(()), features)
            params["cell"] = cell["params"]
        others = [choices] if self.sees_action else []
        return params | {"head": self.head.init(keys[2], features, *others)["params"]}

    def memory(self, agents: Shape) -> Memory:
        """The memory with which an episode starts."""
        if self.cell is None:
            return None
        carry = self.cell.initialize_carry(jax.random.key(0), (1,))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, agents + x.shape), carry)

    def step(
        self, params: Params, inputs: PyTree, memory: Memory, axes: Shape, *choices: list[Array]
    ) -> tuple[Any, Memory]:
        """The outputs and the next memory, for inputs that start with `axes`."""
        features = _over(axes, self.torso, params["torso"])(self._visible(inputs))
        if self.cell is not None:
            memory, features = _over(axes, from_linen(self.cell), params["cell"])(memory, features)
        return _over(axes, from_linen(self.head), params["head"])(features, *choices), memory

    def unroll(self, params: Params, inputs: PyTree, memories: Memory, is_first: Array) -> Any:
        """The outputs for recorded steps, whose axes are those of `is_first`.

        With a cell, time leads: memory starts as recorded, and afresh on an episode's first step.
        """
        axes = is_first.shape
        if self.cell is None:
            return self.step(params, inputs, None, axes)[0]
        cell, fresh = _over(axes[1:], from_linen(self.cell), params["cell"]), self.memory(())

        def remember(memory: Memory, row: tuple[Array, Array]) -> tuple[Memory, Array]:
            restarted = jax.tree.map(lambda x, like: x + jnp.zeros_like(like), fresh, memory)
            return cell(select(row[0], restarted, memory), row[1])

        features = _over(axes, self.torso, params["torso"])(self._visible(inputs))
        start = jax.tree.map(lambda x: x[0], memories)
        _, features = jax.lax.scan(remember, start, (is_first, features))
        return _over(axes, from_linen(self.head), params["head"])(features)

    def _visible(self, inputs: dict[str, PyTree]) -> PyTree:
        return inputs if self.sees_global_state else inputs["obs"]


def _over(axes: Shape, module: Module, params: Params) -> Callable[..., Any]:
    def call(*arguments: PyTree) -> Any:
        rows = jax.tree.map(lambda x: x.reshape(math.prod(axes), *x.shape[len(axes) :]), arguments)
        results = jax.vmap(lambda row: module.apply(params, *row))(rows)
        return jax.tree.map(lambda x: x.reshape(axes + x.shape[1:]), results)

    return call
