"""A model: one agent's networks. It is separate `Towers`, or one `Whole` module."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jvec.extend import select
from jvec.learn.networks.distributions import Categorical, Gaussian, Joint
from jvec.learn.networks.layers import Head
from jvec.learn.networks.modules import Module, from_linen
from jvec.typing import Memory, Params, PyTree, Shape


class Output(NamedTuple):
    """A model's output for one observation."""

    policy: Any
    """A `Joint`. A model may also give one distribution, or the logits of one `Discrete`."""
    value: Any = None
    """A scalar. SAC's and TD3's critics, given an action, give a pair."""
    features: Array | None = None
    """The input of the policy's head."""
    extras: PyTree = None
    """Whatever else a model of your own gives."""


class Tower(NamedTuple):
    """A torso, perhaps a recurrent cell, and a head."""

    torso: Module
    cell: nn.RNNCellBase | None
    head: nn.Module
    sees_global_state: bool = False
    sees_action: bool = False

    def init(self, key: Array, inputs: PyTree, action: list[Array]) -> Params:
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
            (_, features), cell = self.cell.init_with_output(keys[1], self.memory(), features)
            params["cell"] = cell["params"]
        others = [action] if self.sees_action else []
        return params | {"head": self.head.init(keys[2], features, *others)["params"]}

    def memory(self) -> Memory:
        """The memory with which an episode starts."""
        return self.cell and self.cell.initialize_carry(jax.random.key(0), (1,))

    def apply(
        self, params: Params, inputs: PyTree, memory: Memory, *action: list[Array]
    ) -> tuple[Any, Array, Memory]:
        """The head's output, its input, and the next memory."""
        head, seen = from_linen(self.head), self._visible(inputs)
        if self.cell is None and self.torso.defer and isinstance(self.head, Head):
            deferred = self.torso.defer(params["torso"], seen)
            return head.apply(params["head"], deferred, *action), deferred.compute(), memory
        features = self.torso.apply(params["torso"], seen)
        if self.cell is not None:
            memory, features = from_linen(self.cell).apply(params["cell"], memory, features)
        return head.apply(params["head"], features, *action), features, memory

    def unroll(
        self, params: Params, inputs: PyTree, memories: Memory, is_first: Array
    ) -> tuple[Any, Array, Memory]:
        """`apply` along `[time, ...]`. Memory starts as recorded, and afresh with an episode."""
        axes, fresh = is_first.shape, self.memory()
        cell, head = from_linen(self.cell), from_linen(self.head)  # type: ignore[arg-type]

        def remember(memory: Memory, row: tuple[Array, Array]) -> tuple[Memory, Any]:
            restarted = jax.tree.map(lambda x, like: x + jnp.zeros_like(like), fresh, memory)
            memory = select(row[0], restarted, memory)
            memory, features = over(axes[1:], cell.apply, params["cell"])(memory, row[1])
            return memory, (features, memory)

        features = over(axes, self.torso.apply, params["torso"])(self._visible(inputs))
        start = jax.tree.map(lambda x: x[0], memories)
        _, (features, memories) = jax.lax.scan(remember, start, (is_first, features))
        return over(axes, head.apply, params["head"])(features), features, memories

    def _visible(self, inputs: dict[str, PyTree]) -> PyTree:
        return inputs if self.sees_global_state else inputs["obs"]


class Towers(dict[str, Tower]):
    """The `"actor"` and any critics, which share no weights."""

    def init(self, key: Array, inputs: PyTree, action: list[Array]) -> Params:
        keys = zip(self, jax.random.split(key, len(self)), strict=True)
        return {name: self[name].init(key, inputs, action) for name, key in keys}

    def memory(self) -> dict[str, Memory]:
        return {name: tower.memory() for name, tower in self.items() if not tower.sees_action}

    def apply(
        self, params: Params, inputs: PyTree, memory: dict[str, Memory]
    ) -> tuple[Output, dict[str, Memory]]:
        """Run the towers that `memory` names."""
        return _join(
            {name: self[name].apply(params[name], inputs, memory[name]) for name in memory}
        )

    def criticise(self, params: Params, inputs: PyTree, action: list[Array]) -> Output:
        critics = (name for name in self if self[name].sees_action)
        return Output(None, [self[x].apply(params[x], inputs, None, action)[0] for x in critics])

    def unroll(
        self, params: Params, inputs: PyTree, memories: Memory, is_first: Array
    ) -> tuple[Output, dict[str, Memory]]:
        return _join({x: self[x].unroll(params[x], inputs, memories[x], is_first) for x in self})


def _join(results: dict[str, Any]) -> tuple[Output, dict[str, Memory]]:
    policy, features, *_ = results["actor"]
    output = Output(policy, results["critic"][0] if "critic" in results else None, features)
    return output, {name: result[2] for name, result in results.items()}


class Whole(NamedTuple):
    """One module from an observation to an `Output`."""

    module: Module
    parts: tuple[tuple[int, int | None], ...]  # as in `ActionHead`

    def init(self, key: Array, inputs: PyTree, action: list[Array]) -> Params:
        return self.module.init(key, inputs["obs"])

    def memory(self) -> dict[str, Memory]:
        return {"actor": None}

    def apply(self, params: Params, inputs: PyTree, memory: Memory) -> tuple[Output, Memory]:
        output = self.module.apply(params, inputs["obs"])
        if not isinstance(output, Output):
            raise TypeError(f"model must return a learn.networks.Output, got {output!r:.200}")
        if output.value is not None and jnp.shape(output.value):
            raise ValueError(f"a model's value must be a scalar, got shape {output.value.shape}")
        policy = Categorical(output.policy) if isinstance(output.policy, Array) else output.policy
        parts = policy.parts if isinstance(policy, Joint) else [policy]
        wanted = [(Categorical, size * n) if n else (Gaussian, size) for size, n in self.parts]
        if [(type(x), x[0].size) for x in parts if isinstance(x, tuple)] != wanted:
            needs = " and ".join(f"a {kind.__name__} of {size} numbers" for kind, size in wanted)
            raise ValueError(f"for these actions a model's policy needs {needs}; got {parts}")
        parts = [
            jax.tree.map(lambda x, shape=(size, n) if n else size: x.reshape(shape), part)
            for part, (size, n) in zip(parts, self.parts, strict=True)
        ]
        return output._replace(policy=Joint(parts)), memory


def over(axes: Shape, function: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
    """Map over leading axes with one `vmap`, so that each layer is one matrix product."""

    def call(*arguments: PyTree) -> Any:
        if not axes:
            return function(*shared, *arguments)
        rows = jax.tree.map(lambda x: x.reshape(math.prod(axes), *x.shape[len(axes) :]), arguments)
        results = jax.vmap(lambda row: function(*shared, *row))(rows)
        return jax.tree.map(lambda x: x.reshape(axes + x.shape[1:]), results)

    return call
