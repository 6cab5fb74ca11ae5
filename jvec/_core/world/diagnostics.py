"""The part of an environment's `info` that is summarised."""

import jax
import jax.numpy as jnp
from jax import Array

from jvec._core.support.arguments import is_key
from jvec.typing import PyTree

_MAX_LENGTH = 64


def numeric_info(info: PyTree, leading_axes: int = 0) -> dict[str, Array]:
    """Return the numbers, flags and short vectors of `info`, by names such as "goal/reached".

    Larger arrays, such as images, are left out.
    """
    return {
        jax.tree_util.keystr(path, simple=True, separator="/") or "info": x
        for path, x in jax.tree.leaves_with_path(info)
        if x.ndim <= leading_axes + 1 and all(0 < n <= _MAX_LENGTH for n in x.shape[leading_axes:])
        if not is_key(x) and not jnp.iscomplexobj(x)
    }


def with_entries(info: dict[str, Array], leading_axes: int) -> dict[str, Array]:
    """Add to `numeric_info`'s result each entry of its vectors, under a name such as "goals/0"."""
    vectors = {name: x for name, x in info.items() if x.ndim > leading_axes and x.shape[-1] > 1}
    return info | {f"{k}/{i}": x[..., i] for k, x in vectors.items() for i in range(x.shape[-1])}
