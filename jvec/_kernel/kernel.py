"""A function of one world's pytrees, ready to run over a batch."""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp

from jvec._kernel import stablehlo
from jvec._kernel.cpu import launch, runtime
from jvec._kernel.errors import Unsupported
from jvec._kernel.primitive import kernel_p
from jvec._kernel.program import Call, Program

PyTree = Any
Mode = Literal["map", "scan", "until"]


@jax.tree_util.register_static  # so that jit can return one, and thus cache it
class Kernel:
    """Traces `function(shared, fixed, carry) -> carry, outputs`. Raises `Unsupported`.

    The three arguments are pytrees of one world's arrays, or of their shapes and dtypes. Over a
    batch, `shared` is the same for all worlds, and `fixed` is each world's own. By `mode`:

        map      Once, with no carry. The result is `outputs`.
        scan     `length` times. The result is the last carry, and the outputs stacked over time.
        until    From one carry for all, until the function's third result is true. The result is
                 the outputs of that step.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        mode: Mode,
        shared: PyTree,
        fixed: PyTree = None,
        carry: PyTree = None,
    ) -> None:
        if jax.default_backend() == "cpu":  # a process on a GPU may have no CPU back end
            runtime.get()
        self.mode = mode
        self.is_demanded = False  # as in `Call`
        arguments, structure = jax.tree.flatten((shared, fixed, carry))
        types = [_type_of(x) for x in arguments]

        def flat(*leaves: Any) -> Any:
            return function(*jax.tree.unflatten(structure, leaves))

        closed: Any
        closed, results = jax.make_jaxpr(flat, return_shape=True)(*types)
        self.outputs = results[1]  # one world's shapes and dtypes
        self._captured = [x for x in closed.consts if isinstance(x, jax.core.Tracer)]
        constants = [None if isinstance(x, jax.core.Tracer) else x for x in closed.consts]
        num_shared = len(self._captured) + len(jax.tree.leaves(shared))
        self._is_shared = (True,) * num_shared + (False,) * len(jax.tree.leaves(fixed))
        module = stablehlo.lower(closed.jaxpr, constants)
        self._input_types = [_stored_type(x) for x in (*self._captured, *types)]
        self._result_types = [_stored_type(x) for x in jax.tree.leaves(results)]
        num_carried = len(jax.tree.leaves(carry))
        self.program = Program(module, self._input_types, num_carried, mode == "scan")

    @property
    def slow(self) -> Unsupported | None:
        """Why XLA would be faster, if it would."""
        return self.program.slow

    def _call(self, length: int = 1) -> Call:
        num_carried, is_queue = self.program.num_carried, self.mode == "until"
        is_wanted = (not is_queue,) * num_carried + (True,) * len(jax.tree.leaves(self.outputs))
        return Call(
            self.program,
            self._is_shared + (is_queue,) * num_carried,
            is_wanted + (False,) * is_queue,
            None if is_queue else length,
            self.is_demanded,
        )

    def instead_of(
        self,
        plain: PyTree,
        batch_shape: tuple[int, ...],
        shared: PyTree,
        fixed: PyTree = None,
        carry: PyTree = None,
        length: int = 1,
    ) -> PyTree:
        """The kernel's result over a batch. `plain` is the same result, computed by plain JAX.

        That stands in under derivatives and `export`, and on other platforms.
        """
        call = self._call(length)
        inputs = [*self._captured, *jax.tree.leaves((shared, fixed, carry))]
        results, structure = jax.tree.flatten(plain)
        operands = [_as_data(jnp.asarray(x)) for x in (*inputs, *results)]
        self._check_fit(call, operands, math.prod(batch_shape))
        data = kernel_p.bind(*operands, call=call, batch_shape=batch_shape)
        return jax.tree.unflatten(structure, map(_like, data, results))

    def suits_host(self, batch_shape: tuple[int, ...]) -> bool:
        """Whether `on_host` can run this, and loses nothing by having one thread."""
        if self._captured or any(map(_is_key, jax.tree.leaves(self.outputs))):
            return False
        worlds = math.prod(batch_shape)
        try:
            return launch.prepare(self._call(), worlds, launch.count_cores())[1].threads == 1
        except Unsupported:  # a call through JAX then says so
            return False

    def on_host(
        self, batch_shape: tuple[int, ...], shared: PyTree, fixed: PyTree, outputs: PyTree
    ) -> Callable[[], None]:
        """A function that runs a "map" from these NumPy arrays into `outputs`, without JAX."""
        arrays, worlds = jax.tree.leaves((shared, fixed, outputs)), math.prod(batch_shape)
        self._check_fit(self._call(), arrays, worlds)
        return launch.bind(*launch.prepare(self._call(), worlds, 1), arrays)

    def _check_fit(self, call: Call, operands: list[Any], worlds: int) -> None:
        """Native code trusts the size of every buffer."""
        counts = [1 if is_shared else worlds for is_shared in call.is_shared]
        types = list(self._input_types)
        for i, result in enumerate(self._result_types):
            if call.is_wanted[i]:
                counts.append(worlds * (call.length or 1) if call.has_time_axis(i) else worlds)
                types.append(result)
        for operand, expected, count in zip(operands, types, counts, strict=True):
            size, dtype = expected.size * count, expected.dtype
            if operand.size != size or (size and operand.dtype != dtype):
                raise TypeError(f"a kernel needs {size, dtype} in place of {jax.typeof(operand)}")


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def _as_data(x: Any) -> Any:
    return jax.random.key_data(x) if _is_key(x) else x


def _like(data: Any, model: Any) -> Any:
    return (
        jax.random.wrap_key_data(data, impl=jax.random.key_impl(model)) if _is_key(model) else data
    )


def _type_of(x: Any) -> jax.ShapeDtypeStruct:
    known = x if isinstance(x, jax.ShapeDtypeStruct) else jax.typeof(x)
    return jax.ShapeDtypeStruct(known.shape, known.dtype, weak_type=known.weak_type)


def _stored_type(x: Any) -> jax.ShapeDtypeStruct:
    data = jax.eval_shape(jax.random.key_data, _type_of(x)) if _is_key(x) else x
    return jax.ShapeDtypeStruct(data.shape, data.dtype)
