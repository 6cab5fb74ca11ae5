"""Skipping work that no world needs, and work that XLA would repeat."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.interpreters import batching, mlir

from jvec import _kernel

T = TypeVar("T")

# A primitive chooses its code when the program is lowered. Only then are the devices known.
_worth_running = core.Primitive("jvec_worth_running")
_worth_running.def_impl(lambda needed: needed)
_worth_running.def_abstract_eval(lambda needed: needed)


def worth_running(needed: Array) -> Array:
    """Return the predicate for a `cond` that skips work unless it is `needed`.

    The work must be harmless when it is not needed, as it may run anyway. Under `vmap` the result
    is one flag for all worlds, and in a kernel one for all SIMD lanes. It is always true on
    accelerators and across shards, where a branch synchronises.
    """
    result: Array = _worth_running.bind(needed)
    return result


def draw_once(draw: Callable[[Array], T], key: Array) -> T:
    """Return `draw(key)`, computed only once however many operations read the result.

    On a CPU, XLA would repeat the hash inside each of those operations, which is slow to compile
    and to run. So the draw goes inside a branch: XLA fuses nothing across a branch, and cannot see
    that this one is always taken.
    """

    def blank(key: Array) -> T:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, key))

    return jax.lax.cond(worth_running(jax.random.key_data(key)[0] | 1 > 0), draw, blank, key)


def _lower(context: Any, needed: Any) -> Any:
    if _kernel.is_lowering():
        return _kernel.any_lane(context, needed)
    always = mlir.lower_fun(jnp.ones_like, multiple_results=False)
    return [needed] if _kernel.is_on_one_cpu(context) else always(context, needed)


# A cached rule would be lowered in a function of its own, away from any `shard_map`.
mlir.register_lowering(_worth_running, _lower, cacheable=False)
batching.primitive_batchers[_worth_running] = lambda xs, _: (worth_running(xs[0].any()), None)
