"""Declaring an environment's parameters, and refusing impossible values."""

import dataclasses
import math
import operator
from collections.abc import Callable
from typing import Any, get_origin

import jax
import numpy as np

from jvec._core.support.arguments import is_traced
from jvec._core.support.node import copy_with, is_static
from jvec._core.world.env import Env

_BOUNDS = {"above": operator.gt, "at_least": operator.ge, "at_most": operator.le}
_KINDS = {float: ("iuf", "a number"), int: ("iu", "an integer"), bool: ("b", "True or False")}


def parameter(
    default: Any = dataclasses.MISSING,
    *,
    above: float | str | None = None,
    at_least: float | str | None = None,
    at_most: float | str | None = None,
    static: bool = False,
) -> Any:
    """Declare a field of an `Env` with bounds. It is traced unless it is `static`.

    A bound is a number or the name of an earlier field. Bounds are checked where values are known,
    which is outside `jit`. Make a field static if it sets a shape or is used in a Python `if`;
    changing it recompiles.
    """
    bounds = {"above": above, "at_least": at_least, "at_most": at_most}
    bounds = {name: bound for name, bound in bounds.items() if bound is not None}
    return dataclasses.field(
        default=default, metadata={"pytree_node": not static, "bounds": bounds}
    )


def prepare(env: Any, *, may_be_batched: bool = False) -> Env:
    """Check the concrete parameters, and give each scalar its annotated Python type.

    To `jit`, 2, 2.0, `np.float32(2)` and `jnp.float32(2)` are different signatures.
    """
    if not isinstance(env, Env):
        hint = ""
        if isinstance(env, str):
            hint = f"; use jvec.make({env!r})"
        elif isinstance(env, type) and issubclass(env, Env):
            hint = f"; make an instance with {env.__name__}()"
        raise TypeError(f"env must be a jvec.Env, got {env!r:.200}{hint}")
    return prepare_fields(env, may_be_batched)


def prepare_fields(owner: Any, may_be_batched: bool = False) -> Any:
    """`prepare` any dataclass whose fields are declared like an environment's."""
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(owner):
        value = getattr(owner, field.name)
        if isinstance(value, Env):
            prepared = prepare_fields(value, may_be_batched)
        else:
            prepared = _prepare_field(owner, field, value, may_be_batched)
        if prepared is not value:
            changes[field.name] = prepared
    owner = copy_with(owner, changes) if changes else owner
    is_played = isinstance(owner, Env) and not may_be_batched
    return owner._as_it_reads_now() if is_played else owner


def _prepare_field(
    owner: Any, field: dataclasses.Field[Any], value: Any, may_be_batched: bool
) -> Any:
    def refuse(error: type[Exception], wanted: str) -> Exception:
        return error(f"{type(owner).__name__}: {field.name} must be {wanted}, got {value!r}")

    kind, bounds = _annotated_kind(field), field.metadata.get("bounds", {})
    if value is None and (kind is None or field.default is None or field.name == "max_steps"):
        return None
    if field.name == "max_steps":
        kind, bounds = int, {"at_least": 1, "at_most": 2**31 - 1}
    if kind and type(value) is kind and _plainly_within(value, bounds):
        return value  # the usual case, checked without NumPy, as this runs on every call
    if field.type in (Env, "Env", "jvec.Env"):
        raise refuse(TypeError, "a jvec.Env")
    if get_origin(field.type) is Callable and not callable(value):
        raise refuse(TypeError, "a function")
    if is_static(field) and is_traced(value):
        raise refuse(TypeError, "a constant, as it is static")
    if kind is None and not is_static(field) and not all(map(is_numeric, jax.tree.leaves(value))):
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            raise refuse(TypeError, "split in two, with all but its arrays in a static field")
        raise refuse(TypeError, "numeric, or else declared with jvec.parameter(..., static=True)")
    if kind and not may_be_batched and np.ndim(value) > 0:
        raise refuse(ValueError, "a scalar (for one value per world, use jax.vmap or Randomize)")
    if is_traced(value) or (kind is None and not bounds):
        return value

    array = np.asarray(value)
    if array.dtype.kind == "V" and jax.dtypes.issubdtype(array.dtype, np.floating):
        array = array.astype(np.float32)  # NumPy does not know bfloat16 for a number
    dtype_kinds, wanted = _KINDS[kind or float]
    is_huge = kind is int and type(value) is int  # NumPy holds one past 64 bits as an object
    if not is_huge and (array.dtype.kind not in dtype_kinds or np.isnan(array).any()):
        raise refuse(ValueError if array.dtype.kind in dtype_kinds else TypeError, wanted)
    for name, bound in bounds.items():
        limit = getattr(owner, bound) if isinstance(bound, str) else bound
        if not is_traced(limit) and not np.all(_BOUNDS[name](array, limit)):
            shown = f"{bound} ({limit})" if isinstance(bound, str) else bound
            raise refuse(ValueError, f"{name.replace('_', ' ')} {shown}")
    return kind(value) if kind and array.ndim == 0 else value


def _plainly_within(value: Any, bounds: dict[str, Any]) -> bool:
    return not math.isnan(value) and all(
        not isinstance(bound, str) and _BOUNDS[name](value, bound) for name, bound in bounds.items()
    )


def _annotated_kind(field: dataclasses.Field[Any]) -> type | None:
    return next((kind for kind in _KINDS if field.type in (kind, kind.__name__)), None)


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex | np.ndarray | np.generic | jax.Array)
