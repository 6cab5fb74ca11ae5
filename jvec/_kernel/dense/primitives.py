"""The JAX primitives of a stack: forward, its tangent, and backward, which is that transposed.

A `custom_vjp` would not do. Under `vmap` it gives every sample a gradient of the weights and then
adds them up, and it forbids forward mode. Each primitive has a plain form, which stands in outside
`jit`, for higher derivatives, for export, and wherever the program is not for one CPU.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from jvec._kernel.cpu import runtime
from jvec._kernel.dense import emitter, xla_cpu
from jvec._kernel.dense.stack import Stack
from jvec._kernel.errors import Unsupported
from jvec._kernel.primitive import can_call_kernels, cores_for_a_device, is_on_one_cpu

_FEWEST_ROWS = 4  # of each member; with fewer, copying the weights costs more than the products
_MOST_WEIGHTS = 2**20  # beyond them, the weights do not stay in a core's cache

Wanted = tuple[bool, ...]
"""Which of `x` and the weights are differentiated."""

forward_p = core.Primitive("jvec_dense")
"""`x, *weights` to the output, or with `keeps` to all that the backward pass reads."""
_tangent_p = core.Primitive("jvec_dense_tangent")
"""`x, *weights, *kept` and the wanted tangents, to the output's tangent."""
_backward_p = core.Primitive("jvec_dense_backward")
"""`x, *weights, *kept` and the output's gradient, to the wanted gradients."""


def apply(stack: Stack, x: Array, *weights: Array) -> Array:
    """`stack.apply`, by a kernel where one can run."""
    is_empty = not all(map(all, stack.weight_shapes))
    if is_empty or any(each.dtype != np.float32 or _is_split(each) for each in (x, *weights)):
        return stack.apply(x, *weights)
    output: Array = forward_p.bind(x, *weights, stack=stack, keeps=False)[0]
    return output


def _is_split(x: Array) -> bool:
    """Whether its type says that devices hold different parts or values of it."""
    known = jax.typeof(x)
    return any(known.sharding.spec) or bool(known.manual_axis_type.varying)


# The plain forms. They compute the activations again, which XLA merges with the forward pass's.


def _forward(*inputs: Array, stack: Stack, keeps: bool) -> list[Array]:
    return stack.keep(*inputs) if keeps else [stack.apply(*inputs)]


def _tangent(*operands: Array, stack: Stack, wanted: Wanted) -> list[Array]:
    function, varied = _vary(stack, operands, wanted)
    return [jax.jvp(function, varied, operands[-len(varied) :])[1]]


def _backward(*operands: Array, stack: Stack, wanted: Wanted) -> list[Array]:
    function, varied = _vary(stack, operands, wanted)
    return list(jax.vjp(function, *varied)[1](operands[-1]))


def _vary(stack: Stack, operands: Sequence[Array], wanted: Wanted) -> tuple[Any, tuple[Array, ...]]:
    """The stack as a function of its wanted inputs, and those."""

    def function(*varied: Array) -> Array:
        given = iter(varied)
        pairs = zip(wanted, operands, strict=False)
        return stack.apply(*(next(given) if is_wanted else x for is_wanted, x in pairs))

    return function, tuple(itertools.compress(operands, wanted))


_PLAIN: dict[core.Primitive, Callable[..., list[Array]]] = {
    forward_p: _forward,
    _tangent_p: _tangent,
    _backward_p: _backward,
}


# Shapes.


def _rows_of(x: Any, width: int) -> Any:
    return x.update(shape=(*x.shape[:-1], width), weak_type=False)


@forward_p.def_abstract_eval
def _forward_types(x: Any, *_: Any, stack: Stack, keeps: bool) -> list[Any]:
    return [_rows_of(x, width) for width in stack.kept_widths[0 if keeps else -1 :]]


@_tangent_p.def_abstract_eval
def _tangent_types(x: Any, *_: Any, stack: Stack, wanted: Wanted) -> list[Any]:
    return [_rows_of(x, stack.kept_widths[-1])]


@_backward_p.def_abstract_eval
def _backward_types(*operands: Any, stack: Stack, wanted: Wanted) -> list[Any]:
    return [x.update(weak_type=False) for x in itertools.compress(operands, wanted)]


# Derivatives.


def _plain_jvp(primitive: core.Primitive, primals: Any, tangents: Any, **params: Any) -> Any:
    plain = functools.partial(_PLAIN[primitive], **params)
    return jax.jvp(plain, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


def _forward_jvp(primals: Any, tangents: Any, *, stack: Stack, keeps: bool) -> Any:
    if keeps:
        return _plain_jvp(forward_p, primals, tangents, stack=stack, keeps=keeps)
    kept = forward_p.bind(*primals, stack=stack, keeps=True)
    wanted = tuple(not isinstance(each, ad.Zero) for each in tangents)
    given = itertools.compress(tangents, wanted)
    return kept[-1:], _tangent_p.bind(*primals, *kept, *given, stack=stack, wanted=wanted)


def _transpose(cotangents: Any, *operands: Any, stack: Stack, wanted: Wanted) -> list[Any]:
    known, tangents = operands[: -sum(wanted)], operands[-sum(wanted) :]
    if isinstance(cotangents[0], ad.Zero):
        return [None] * len(operands)
    gradients = _backward_p.bind(*known, *cotangents, stack=stack, wanted=wanted)
    pairs = zip(tangents, gradients, strict=True)
    return [None] * len(known) + [x if ad.is_undefined_primal(of) else None for of, x in pairs]


# Mapping.


def _map(primitive: core.Primitive, operands: Any, axes: Any, **params: Any) -> Any:
    """A new axis gives more members if the weights have it, and otherwise more rows."""
    weights = range(1, 1 + len(params["stack"].weight_shapes))
    has_members = any(axes[index] is not None for index in weights)
    is_for_each_row = not has_members and any(params.get("wanted", ())[1:])
    if primitive is _tangent_p or is_for_each_row or any(map(_is_split, operands)):
        results = jax.vmap(functools.partial(_PLAIN[primitive], **params), axes)(*operands)
        return results, [0] * len(results)
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    place = 0 if has_members else operands[1].ndim - 2

    def move(index: int, x: Array, axis: int | None) -> Array:
        if axis is not None:
            return jnp.moveaxis(x, axis, place)
        if index in weights and not has_members:
            return x
        return jnp.broadcast_to(
            jnp.expand_dims(x, place), (*x.shape[:place], size, *x.shape[place:])
        )

    results = primitive.bind(*map(move, itertools.count(), operands, axes), **params)
    return results, [place] * len(results)


# Kernels.


def _lower(primitive: core.Primitive, context: Any, *operands: Any, **params: Any) -> Any:
    if primitive is not _tangent_p and (plan := _plan(context, **params)):
        context.module_context.add_keepalive(plan.kernel)
        function = functools.partial(_call, plan, context.avals_out, params.get("wanted"))
    else:
        if set(context.module_context.platforms) == {"cpu"} and can_call_kernels(context):
            params["stack"] = dataclasses.replace(params["stack"], multiply=xla_cpu.multiply)
        function = functools.partial(_PLAIN[primitive], **params)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def _plan(
    context: Any, stack: Stack, keeps: bool = False, wanted: Wanted = ()
) -> emitter.Plan | None:
    if not (stack.may_be_kernel and is_on_one_cpu(context) and can_call_kernels(context)):
        return None
    x, kernel, *_ = context.avals_in
    members, rows = math.prod(kernel.shape[:-2]), math.prod(x.shape[kernel.ndim - 2 : -1])
    if not members or rows < _FEWEST_ROWS or stack.num_weights > _MOST_WEIGHTS:
        return None
    backward = wanted and emitter.Backward(stack, wanted[0], any(wanted[1:]))
    try:
        task = backward or emitter.Forward(stack, keeps)
        return emitter.prepare(task, members, rows, cores_for_a_device(context))
    except Unsupported:  # `jvec.explain` says why kernels cannot run here
        return None


def _call(plan: emitter.Plan, types: Any, wanted: Wanted | None, *operands: Array) -> list[Array]:
    def run(shapes: list[tuple[int, ...]]) -> list[Array]:
        results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
        call = jax.ffi.ffi_call(runtime.FFI_TARGET, results)
        return list(call(*operands, launch=plan.launch.as_array()))

    if not (wanted and any(wanted[1:])):
        return run([each.shape for each in types])
    x, *weights = operands[: len(wanted)]
    members = weights[0].shape[:-2]
    sizes = [math.prod(each.shape[len(members) :]) for each in weights]
    *results, shares = run([x.shape] * wanted[0] + [(*members, plan.shares, sum(sizes))])
    total = functools.reduce(jnp.add, jnp.unstack(shares, axis=-2))  # in a fixed order
    parts = jnp.split(total, np.cumsum(sizes[:-1]), axis=-1)
    gradients = (part.reshape(like.shape) for part, like in zip(parts, weights, strict=True))
    return [*results, *itertools.compress(gradients, wanted[1:])]


for _primitive, _plain in _PLAIN.items():
    _primitive.multiple_results = True
    _primitive.def_impl(_plain)
    ad.primitive_jvps[_primitive] = functools.partial(_plain_jvp, _primitive)
    batching.primitive_batchers[_primitive] = functools.partial(_map, _primitive)
    # A cached rule would be lowered in a function of its own, away from any `shard_map`.
    mlir.register_lowering(_primitive, functools.partial(_lower, _primitive), cacheable=False)
ad.primitive_jvps[forward_p] = _forward_jvp
ad.primitive_transposes[_tangent_p] = _transpose
