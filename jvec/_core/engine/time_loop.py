"""The scan over time, in the form that suits each platform."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from jvec._core.engine.backends import is_jit_disabled
from jvec.typing import PyTree

Advance = Callable[[PyTree], tuple[PyTree, PyTree]]

_MOST_STEPS = 8  # in one turn of the loop
_MOST_OPERATIONS = 12_000  # likewise; they set the time to compile
_SMALL_STEPS = 32  # in one turn of a `small_scan`


def scan_time(advance: Advance, carry: PyTree, length: int) -> tuple[PyTree, PyTree]:
    """`lax.scan` of `advance(carry) -> carry, kept`."""
    compiled = jax.jit(advance)  # so that both forms share one trace

    def plainly(carry: PyTree) -> Any:
        return lax.scan(lambda carry, _: compiled(carry), carry, length=length)

    if is_jit_disabled() or length == 1:
        return plainly(carry)
    most = min(_MOST_OPERATIONS // _size(compiled.trace(carry).jaxpr.jaxpr), _MOST_STEPS)
    steps = max((count for count in range(1, most + 1) if length % count == 0), default=1)
    if steps == 1:
        return plainly(carry)
    unrolled = functools.partial(_unrolled, compiled, length, steps)
    result: Any = lax.platform_dependent(carry, cpu=plainly, default=unrolled)
    return result


def small_scan(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, rows: Any, *, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `lax.scan` with a small body. On an accelerator, several steps share each launch."""
    plainly = functools.partial(lax.scan, step, reverse=reverse)
    unrolled = functools.partial(plainly, unroll=_SMALL_STEPS)
    result: Any = lax.platform_dependent(carry, rows, cpu=plainly, default=unrolled)
    return result


def _unrolled(advance: Advance, length: int, steps: int, carry: PyTree) -> Any:
    """An accelerator's time goes on launches, and these steps share those of the loop.

    That is one to write each output, and one to copy each part of the state that an output reads.
    The barrier keeps XLA from computing a step again inside each of the next one's kernels.
    """

    def turn(carry: PyTree, _: None) -> Any:
        rows = []
        for _step in range(steps):
            carry, kept = advance(carry)
            carry = _barrier(carry)
            rows.append(kept)
        return carry, jax.tree.map(lambda *xs: jnp.stack(xs), *rows)

    carry, series = lax.scan(turn, carry, length=length // steps)
    return carry, jax.tree.map(lambda x: x.reshape(length, *x.shape[2:]), series)


def _barrier(tree: PyTree) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, _barrier_p.bind(*leaves))


# The derivative of `lax.optimization_barrier` gives every operand a tangent, even an integer.
_barrier_p = core.Primitive("jvec_barrier")
_barrier_p.multiple_results = True
_barrier_p.def_impl(lambda *xs: xs)
_barrier_p.def_abstract_eval(lambda *xs: xs)
ad.primitive_jvps[_barrier_p] = lambda xs, tangents: (_barrier_p.bind(*xs), tangents)
batching.primitive_batchers[_barrier_p] = lambda xs, axes: (_barrier_p.bind(*xs), axes)
mlir.register_lowering(_barrier_p, mlir.lower_fun(lambda *xs: lax.optimization_barrier(xs)))


def _size(jaxpr: core.Jaxpr) -> int:
    inner = (_size(part) for x in jaxpr.eqns for part in core.jaxprs_in_params(x.params))
    return 1 + len(jaxpr.eqns) + sum(inner)
