"""Hints for XLA's CPU backend. None changes a result, and other platforms never see them.

Each is a primitive, because a primitive chooses its code when the program is lowered. Only then
are the platform and the devices known.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

_Tree = TypeVar("_Tree")


def once(tree: _Tree) -> _Tree:
    """Compute each array once, for all its readers.

    A CPU kernel has one output, and repeats every "cheap" operation that leads to it, however
    many there are: a hash that four fields depend on would run four times.
    """
    result: _Tree = jax.tree.map(_once.bind, tree)
    return result


def batch_last(x: Array) -> Array:
    """`x`, which a `vmap` around this call copies so that its own axis varies fastest."""
    result: Array = _batch_last.bind(x)
    return result


def worth_running(needed: Array) -> Array:
    """The predicate of a `cond` around work that is harmless when it is not `needed`.

    It is always true, so that the branch folds away, wherever asking would cost: an accelerator
    would wait for the host, and shards for one another. Under `vmap` it is one flag for all.
    """
    result: Array = _worth_running.bind(needed)
    return result


def _divide_by_one(x: Array) -> Array:
    """XLA never repeats a division. It cannot see that this one is by 1, but LLVM can, later.

    `lax.optimization_barrier` would say this plainly, but XLA drops it before fusing.
    """
    if x.dtype == jnp.bool_:
        return _divide_by_one(x.astype(jnp.uint8)) != 0
    if x.dtype not in (np.uint8, np.int32, np.uint32, np.float32, np.float64):
        return x
    word = lax.bitcast_convert_type(x, f"uint{8 * x.dtype.itemsize}")
    return lax.div(x, ((word | 1) & 1).astype(x.dtype))


def _is_on_cpu(context: Any) -> bool:
    return set(context.module_context.platforms) == {"cpu"}


def _is_on_one_cpu(context: Any) -> bool:
    """Whether this is one device's code: the whole program, or the inside of a `shard_map`."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        return _is_on_cpu(context) and set(axes.manual_axes) == set(axes.mesh.axis_names)
    return _is_on_cpu(context) and getattr(axes, "num_devices", None) == 1


def _keep_result(context: Any, x: Any) -> Any:
    divide = mlir.lower_fun(_divide_by_one, multiple_results=False)
    return divide(context, x) if _is_on_cpu(context) else [x]


def _ask_if_free(context: Any, needed: Any) -> Any:
    always = mlir.lower_fun(jnp.ones_like, multiple_results=False)
    return [needed] if _is_on_one_cpu(context) else always(context, needed)


def _move_last(xs: Any, axes: Any) -> tuple[Array, int]:
    return once(jnp.moveaxis(xs[0], axes[0], -1)), xs[0].ndim - 1


def _identity(name: str, lowering: Any) -> core.Primitive:
    primitive = core.Primitive(name)
    primitive.def_impl(lambda x: x)
    primitive.def_abstract_eval(lambda x: x)
    ad.deflinear2(primitive, lambda cotangent, _: [cotangent])
    batching.defvectorized(primitive)
    # A cached rule would be lowered in a function of its own, away from any `shard_map`.
    mlir.register_lowering(primitive, lowering, cacheable=False)
    return primitive


_once = _identity("jvec_once", _keep_result)
_batch_last = _identity("jvec_batch_last", lambda _, x: [x])
batching.primitive_batchers[_batch_last] = _move_last
_worth_running = _identity("jvec_worth_running", _ask_if_free)
batching.primitive_batchers[_worth_running] = lambda xs, _: (worth_running(xs[0].any()), None)
