"""Choosing between a kernel and XLA.

The choice depends on the program alone, never on the batch shape or the number of steps, so that
those change no result.
"""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import jax
from jax.extend import core

from jvec._core.support.arguments import suggest
from jvec._kernel import Kernel, KernelError, Unsupported, dense_p, has_gpu

Backend = Literal["auto", "kernel", "xla"]
"""What `backend=` takes."""

_VARIABLE = "JVEC_BACKEND"
_SMALL_POLICY = 512  # multiply-adds in matrix products; above it, XLA's own products are faster


def set_backend(backend: Backend) -> None:
    """Set the back end that `backend="auto"` selects, in this process and those that it starts.

    It sets the environment variable `JVEC_BACKEND`. A change empties JAX's caches, so that
    functions that were compiled earlier follow it too.
    """
    if check_backend(backend) != os.environ.get(_VARIABLE, "auto"):
        os.environ[_VARIABLE] = backend
        jax.clear_caches()


def check_backend(backend: Any, name: str = "backend") -> Backend:
    """Return `backend`, or raise `ValueError` unless it is "auto", "kernel" or "xla"."""
    if not isinstance(backend, str) or backend not in get_args(Backend):
        hint = suggest(str(backend), get_args(Backend))
        raise ValueError(f"{name} cannot be {backend!r:.200}. {hint}")
    return backend  # type: ignore[return-value]


def resolve(backend: Any) -> Backend:
    """The backend of one call, with the process's own in place of "auto"."""
    if check_backend(backend) != "auto":
        return backend
    return check_backend(os.environ.get(_VARIABLE) or "auto", _VARIABLE)


class Choice(NamedTuple):
    """The kernels that stand in for XLA."""

    whole: Kernel | None = None  # with the policy inside
    parts: tuple[Kernel, ...] = ()  # or else one for each function of a world
    reason: Unsupported | None = None  # why no more is in a kernel


XLA = Choice()


def choose(
    backend: Backend,
    name: str,
    shared: Any,
    parts: Sequence[tuple[Callable[[Any, Any], Any], Any]],
    whole: Callable[[], Kernel] | None = None,
) -> Choice:
    """The `whole` kernel if it can run, or else kernels for all the `parts`, or else XLA.

    A part is a `function(shared, inputs)`, and one world's inputs. This is the one place that
    chooses. It raises if a kernel was demanded in vain, with the environment's `name`.
    """
    first = _attempt(backend, whole) if whole else None
    if isinstance(first, Kernel):
        return Choice(whole=first)
    kernels = []
    for part in parts:
        if isinstance(kernel := _attempt(backend, functools.partial(_map, shared, *part)), Kernel):
            kernels.append(kernel)
        elif backend == "kernel" and not is_jit_disabled():
            raise KernelError.of(name, kernel)
        else:
            return Choice(reason=kernel)
    return Choice(parts=tuple(kernels), reason=first)


def _map(shared: Any, function: Callable[[Any, Any], Any], inputs: Any) -> Kernel:
    return Kernel(lambda shared, x, _: (None, function(shared, x)), "map", shared, inputs)


def _attempt(backend: Backend, build: Callable[[], Kernel]) -> Kernel | Unsupported:
    """The kernel, or why XLA should run in its place."""
    if backend == "xla":
        return Unsupported('the backend is set to "xla"')
    if is_jit_disabled():
        return Unsupported("jit is disabled")
    if (platform := jax.default_backend()) != "cpu":
        if not has_gpu():
            return Unsupported(f"kernels run on CPU and CUDA, and JAX is on {platform}")
        if backend == "auto":
            return Unsupported('on a GPU, kernels are unproven, and need backend="kernel"')
    try:
        kernel = build()
    except Unsupported as reason:
        return reason
    kernel.is_demanded = backend == "kernel"
    return kernel.slow if kernel.slow and backend == "auto" else kernel


def is_on_accelerator() -> bool:
    """There, launches cost more than arithmetic."""
    return jax.default_backend() != "cpu"


def is_jit_disabled() -> bool:
    return bool(jax.config.values["jax_disable_jit"])


def prefer(kernel: Kernel | None, plain: Any, *arguments: Any) -> Any:
    """`Kernel.instead_of`, if there is a kernel."""
    return kernel.instead_of(plain, *arguments) if kernel is not None else plain


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Both back ends use a user's function, but its Python should run only once for a call."""
    return jax.jit(functools.partial(function))  # a new object, so no other call shares the trace


def check_policy_is_small(jaxpr: Any) -> None:
    if (count := _multiply_adds(jaxpr)) > _SMALL_POLICY:
        raise Unsupported(f"the policy is a network, of {count:,} multiply-adds")


def _multiply_adds(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        total += sum(map(_multiply_adds, core.jaxprs_in_params(equation.params)))
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            terms = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += terms * equation.outvars[0].aval.size
        elif equation.primitive is dense_p:
            each_row = sum(x.inputs * x.outputs for x in equation.params["stack"].layers)
            total += each_row * math.prod(equation.invars[0].aval.shape[:-1])
    return total


def one_world(tree: Any, rank: int) -> Any:
    """The shapes and dtypes of one world of a batch."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[rank:], x.dtype), tree)
