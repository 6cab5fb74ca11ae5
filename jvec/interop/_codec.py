"""Members of a jvec space as members of the matching Gymnasium space, and back."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jvec import Discrete
from jvec.extend import describe_array, saturating_cast
from jvec.interop._gymnasium_spaces import to_gymnasium_space
from jvec.interop._views import match, plain, rebuild
from jvec.typing import Shape


class Codec:
    """Whatever goes through is copied, so that neither side can change what the other holds."""

    def __init__(self, space: Any) -> None:
        self.space = to_gymnasium_space(space)
        self._plain = plain(space)
        self._parts = jax.tree.leaves(space)
        self._structure: Any = jax.tree.structure(space)

    def export(self, value: Any, index: Any = ..., integer: type = int) -> Any:
        """Each leaf of `value` at `index`. One choice is an `integer`."""
        leaves = zip(self._parts, jax.tree.leaves(value), strict=True)
        return rebuild(self._plain, (_export(part, leaf[index], integer) for part, leaf in leaves))

    def export_each(self, value: Any, worlds: np.ndarray) -> Iterator[Any]:
        """`export` for each world where `worlds` is true, with one copy for them all."""
        leaves = zip(self._parts, jax.tree.leaves(value), strict=True)
        columns = [_split(part, _export(part, leaf[worlds])) for part, leaf in leaves]
        return (rebuild(self._plain, iter(row)) for row in zip(*columns, strict=True))

    def export_mask(self, mask: Any, index: Any = ...) -> dict[str, Any]:
        """The `info` entry for a mask at `index`, if any. It is what `space.sample` takes."""
        if mask is None or not jax.tree.leaves(mask):
            return {}
        leaves = self._structure.flatten_up_to(mask)
        parts = (None if legal is None else _rows(legal[index].copy()) for legal in leaves)
        return {"action_mask": rebuild(self._plain, parts)}

    def accept(self, value: Any, label: str, batch: Shape = ()) -> Any:
        """`value` in the space's own structure and dtypes, if its shapes and kinds are right."""
        leaves = []
        for name, part, leaf in match(self._plain, value, label):
            leaf, shape = np.asarray(leaf), batch + part.shape
            if leaf.shape != shape or not _is_right_kind(part, leaf.dtype):
                error = ValueError if leaf.shape != shape else TypeError
                wanted = describe_array(jax.ShapeDtypeStruct(shape, part.dtype))
                raise error(f"{name} should be {wanted} for {part}, got {describe_array(leaf)}")
            may_wrap = part.dtype.kind in "iu" and leaf.dtype != part.dtype
            leaves.append(
                saturating_cast(leaf, part.dtype) if may_wrap else leaf.astype(part.dtype)
            )
        return self._structure.unflatten(leaves)


def copy_info(info: dict[str, Any], index: Any = ()) -> dict[str, Any]:
    """One world's diagnostics, as scalars and new arrays."""

    def copy(value: Any) -> Any:
        if isinstance(value, dict):
            return copy_info(value, index)
        own = value[index].copy()
        return bool(own) if type(own) is np.bool_ else own  # Gymnasium stacks those as objects

    return {name: copy(value) for name, value in info.items()}


def _export(space: Any, leaf: np.ndarray, integer: type = int) -> Any:
    if isinstance(space, Discrete):
        return np.array(leaf, np.int64) if leaf.ndim else integer(leaf)
    return np.array(leaf, space.dtype)


def _split(space: Any, batch: np.ndarray) -> list[Any]:
    if space.shape:
        return list(batch)
    return batch.tolist() if isinstance(space, Discrete) else [np.array(x) for x in batch]


def _rows(mask: np.ndarray) -> Any:
    return mask if mask.ndim == 1 else tuple(map(_rows, mask))


def _is_right_kind(space: Any, dtype: np.dtype[Any]) -> bool:
    """Gymnasium's environments take `[0]` for `[0.0]`, and so do these views."""
    return dtype == space.dtype or space.accepts(dtype) or (space.dtype.kind + dtype.kind == "fi")
