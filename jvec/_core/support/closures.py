"""Today's values of whatever a plain function reads besides its arguments.

`jit` knows a function by its identity, and would keep the weights that it read when it was first
traced. So each call traces the function again. Its numbers become arguments of the compiled
program, and the rest of its trace says whether that program still fits.
"""

import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.extend import core

from jvec._core.support.arguments import is_key, is_traced
from jvec._core.support.node import Node

_LIBRARIES = "flax", "jax", "jvec", "math", "numpy"
# Each trace has new objects for these parameters, which do not affect its values.
_IGNORED = {
    "custom_jvp_call": ("jvp_jaxpr_fun",),
    "custom_vjp_call": ("fwd_jaxpr_thunk", "bwd", "out_trees"),
    "debug_callback": ("callback",),
}
_OUTLINES: weakref.WeakKeyDictionary[Any, Hashable] = weakref.WeakKeyDictionary()


class Captured(Node):
    """The values that a function read when `capture` traced it. Changing them never recompiles."""

    values: list[Any] | None = None
    outline: Hashable = struct.field(default=None, pytree_node=False)

    @classmethod
    def uncached(cls) -> "Captured":
        """Return a `Captured` that equals no other, so that the enclosing program is retraced."""
        return cls(outline=object())

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, with the captured values in place of those that it reads."""
        if not is_traced(self.values):  # no compiled program keeps what it reads
            return function(*arguments)
        program, read, structure = _trace(function, arguments)
        given: Any = self.values
        types: list[Any] = [x.aval for x in program.invars[: len(read)]]
        if [x.shape for x in types] != [x.shape for x in given]:
            raise RuntimeError(f"{function!r:.200} read other arrays in a second trace")
        values = [
            x if x.dtype == wanted.dtype else x.astype(wanted.dtype)
            for x, wanted in zip(given, types, strict=True)
        ]
        results = jax.core.eval_jaxpr(program, [], *values, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(structure, results)


def capture(function: Callable[..., Any], *arguments: Any) -> Captured:
    """Trace `function` on arrays or shapes, and keep the arrays and floats that it reads."""
    try:
        program, values, structure = _trace(function, arguments)
        outline = _outline(program), structure
        hash(outline)
    except Exception:  # the real call raises this with its context, or works uncached
        return Captured.uncached()
    return Captured(values, outline)


def may_change(function: Any) -> bool:
    """Whether `function` may read outside values, which could change between calls.

    It is False if the function clearly reads only its arguments, its own leaves as a pytree, and
    libraries.
    """
    if isinstance(function, jax.tree_util.Partial):
        return may_change(function.func)
    if not isinstance(function, types.FunctionType):
        return jax.tree_util.all_leaves([function])
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return True
    read = (function.__globals__.get(name, jax) for name in _names_in(function.__code__))
    return not all(
        isinstance(x, types.ModuleType) and x.__name__.partition(".")[0] in _LIBRARIES for x in read
    )


def holds_tracers(function: Any) -> bool:
    """Whether it closes over a traced value, or is bound to one."""
    cells = getattr(function, "__closure__", None) or ()
    bound = function, getattr(function, "__self__", None), getattr(function, "args", None)
    try:
        return is_traced([bound, *(cell.cell_contents for cell in cells)])
    except ValueError:  # a variable with no value yet, or a dict that JAX cannot sort
        return False


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _trace(function: Callable[..., Any], arguments: Any) -> tuple[core.Jaxpr, list[Any], Any]:
    """A program that first takes its constants and float literals; those; and its result's form.

    Integer literals stay, as most are indices, which are much faster when they are known.
    """
    fresh = functools.partial(function)  # JAX would reuse its last trace of `function` itself
    closed, result = jax.make_jaxpr(fresh, return_shape=True)(*arguments)
    program, constants = closed.jaxpr, dict(zip(closed.jaxpr.constvars, closed.consts, strict=True))

    def lift(atom: Any) -> Any:
        if not isinstance(atom, core.Literal):
            return atom
        known: Any = atom.aval
        if not known.shape and not jnp.issubdtype(known.dtype, jnp.inexact):
            return atom
        constants[variable := core.Var(atom.aval)] = atom.val
        return variable

    equations = [each.replace(invars=[*map(lift, each.invars)]) for each in program.eqns]
    outputs = [*map(lift, program.outvars)]
    inputs = [*constants, *program.invars]
    program = program.replace(constvars=[], invars=inputs, eqns=equations, outvars=outputs)
    # NumPy's arrays are copied, as the caller may write to them while the program is running.
    values = [
        x if isinstance(x, jax.Array) else np.array(x, variable.aval.dtype)
        for variable, x in constants.items()
    ]
    return program, values, jax.tree.structure(result)


def _outline(program: core.Jaxpr) -> Hashable:
    """Equal for two traces that compute the same from their constants and arguments."""
    numbers: dict[core.Var, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, core.Literal):
            return atom.aval, _as_bytes(atom.val)
        return atom.aval, numbers.setdefault(atom, len(numbers))

    def describe(equation: core.JaxprEqn) -> Hashable:
        ignored = _IGNORED.get(equation.primitive.name, ())
        options = [(k, _parameter(x)) for k, x in equation.params.items() if k not in ignored]
        return equation.primitive, *map(name, (*equation.invars, *equation.outvars)), *options

    inputs = tuple(map(name, (*program.constvars, *program.invars)))
    return inputs, *map(describe, program.eqns), tuple(map(name, program.outvars))


def _parameter(value: Any) -> Hashable:
    if isinstance(value, tuple | list):
        return tuple(map(_parameter, value))
    if not isinstance(value, core.ClosedJaxpr | core.Jaxpr):
        return value
    if value not in _OUTLINES:  # that of a jitted network is the same object in every trace
        program: Any = getattr(value, "jaxpr", value)
        constants = tuple(map(_as_bytes, getattr(value, "consts", ())))
        _OUTLINES[value] = _outline(program), constants
    return _OUTLINES[value]


def _as_bytes(constant: Any) -> bytes:
    with jax.ensure_compile_time_eval():
        return np.asarray(jax.random.key_data(constant) if is_key(constant) else constant).tobytes()
