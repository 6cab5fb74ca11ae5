"""The JAX primitive that puts a kernel's results in place of plain JAX's.

Its operands are the kernel's inputs, and then the same results as plain JAX computes them. Lowered
for one CPU or GPU, it calls the kernel, and XLA drops the plain program, which nothing reads.
Elsewhere it passes the plain results on. So whatever transforms a program sees plain operations.
"""

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from jvec._kernel.cpu import launch, runtime
from jvec._kernel.cuda import launch as cuda
from jvec._kernel.errors import KernelError, Unsupported
from jvec._kernel.program import Call
from jvec._kernel.stablehlo import is_lowering

kernel_p = core.Primitive("jvec_kernel")
kernel_p.multiple_results = True


def _plain(operands: Sequence[Any], call: Call) -> list[Any]:
    return list(operands[len(call.is_shared) :])


kernel_p.def_impl(lambda *operands, call, batch_shape: _plain(operands, call))
kernel_p.def_abstract_eval(lambda *operands, call, batch_shape: _plain(operands, call))
ad.primitive_jvps[kernel_p] = lambda primals, tangents, call, batch_shape: (
    _plain(primals, call),
    _plain(tangents, call),
)


def _sole_platform(context: Any) -> str | None:
    """If this is one device's code: the whole program, or the inside of a `shard_map`."""
    platforms, axes = context.module_context.platforms, context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        is_one = set(axes.manual_axes) == set(axes.mesh.axis_names)
    else:
        is_one = getattr(axes, "num_devices", None) == 1
    return platforms[0] if is_one and len(set(platforms)) == 1 else None


def is_on_one_cpu(context: Any) -> bool:
    return _sole_platform(context) == "cpu"


def can_call_kernels(context: Any) -> bool:
    """An exported program cannot, and neither can a kernel."""
    return not (context.module_context.lowering_parameters.for_export or is_lowering())


def cores_for_a_device(context: Any) -> int:
    mesh = getattr(context.module_context.axis_context, "mesh", None)
    return launch.count_cores() // getattr(mesh, "size", 1)


def _for_cpu(context: Any, call: Call, worlds: int) -> tuple[str, Any]:
    kernel, plan = launch.prepare(call, worlds, cores_for_a_device(context))
    context.module_context.add_keepalive(kernel)
    return runtime.FFI_TARGET, plan.as_array()


def _for_cuda(context: Any, call: Call, worlds: int) -> tuple[str, Any] | None:
    return (cuda.FFI_TARGET, cuda.prepare(call, worlds)) if call.is_demanded else None


TARGETS = {"cpu": _for_cpu, "cuda": _for_cuda}
"""Each compiles a call, and returns its handler's name and its attribute, or else declines."""


def _lower(context: Any, *operands: Any, call: Call, batch_shape: tuple[int, ...]) -> Any:
    target, worlds = TARGETS.get(_sole_platform(context) or ""), math.prod(batch_shape)
    if not can_call_kernels(context):
        return _plain(operands, call)
    try:
        prepared = target and worlds and target(context, call, worlds)
    except Unsupported as reason:
        if call.is_demanded:
            raise KernelError.of("This call", reason) from reason
        logging.getLogger("jvec").warning("XLA runs in place of a kernel, because %s.", reason)
        prepared = None
    if not prepared:
        return _plain(operands, call)
    count = len(call.is_shared)
    return jax.ffi.ffi_lowering(prepared[0])(
        context.replace(avals_in=context.avals_in[:count]), *operands[:count], launch=prepared[1]
    )


# A cached rule would be lowered in a function of its own, away from any `shard_map`.
mlir.register_lowering(kernel_p, _lower, cacheable=False)


def _add_worlds(
    operands: Sequence[Any], axes: Sequence[int | None], *, call: Call, batch_shape: tuple[int, ...]
) -> tuple[list[Any], list[int | None]]:
    """Under `vmap`, the new axis is one more batch axis."""
    mapped = [(x, axis) for x, axis in zip(operands, axes, strict=True) if axis is not None]
    if any(jax.typeof(x).sharding.spec[axis] for x, axis in mapped):  # split among devices
        return _plain(operands, call), _plain(axes, call)
    size = mapped[0][0].shape[mapped[0][1]]

    def move(x: Any, axis: int | None, place: int) -> Any:
        if axis is None:
            return jnp.repeat(jnp.expand_dims(x, place), size, place)
        return jnp.moveaxis(x, axis, place)

    inputs, is_shared = [], []
    for x, axis, was_shared in zip(operands, axes, call.is_shared, strict=False):
        is_shared.append(was_shared and axis is None)
        if not is_shared[-1]:
            x = move(x, axis, 0)
        if was_shared and axis is not None:
            x = jnp.expand_dims(x, range(1, 1 + len(batch_shape)))
            x = jnp.broadcast_to(x, (size, *batch_shape, *x.shape[1 + len(batch_shape) :]))
        inputs.append(x)
    wanted = itertools.compress(itertools.count(), call.is_wanted)
    places: list[Any] = [int(call.has_time_axis(result)) for result in wanted]
    plain = map(move, _plain(operands, call), _plain(axes, call), places)
    call = call._replace(is_shared=tuple(is_shared))
    return kernel_p.bind(*inputs, *plain, call=call, batch_shape=(size, *batch_shape)), places


batching.primitive_batchers[kernel_p] = _add_worlds


def _drop_unused(is_used: list[bool], *others: Any) -> tuple[list[bool], Any]:
    """What the caller's program does not read is neither computed nor written."""
    equation = others[-1]  # newer JAX passes more before it
    if not any(is_used):
        return [False] * len(equation.invars), None
    call, flags = equation.params["call"], iter(is_used)
    call = call._replace(is_wanted=tuple(wanted and next(flags) for wanted in call.is_wanted))
    is_read = [True] * len(call.is_shared) + list(is_used)
    return is_read, equation.replace(
        invars=list(itertools.compress(equation.invars, is_read)),
        outvars=list(itertools.compress(equation.outvars, is_used)),
        params=equation.params | {"call": call},
    )


partial_eval.dce_rules[kernel_p] = _drop_unused
