"""Under `jax.distributed`, the first process does the writing. Alone, these add nothing."""

import builtins
import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jvec.typing import PyTree

T = TypeVar("T")


def are_several() -> bool:
    return jax.process_count() > 1


def is_first() -> bool:
    return jax.process_index() == 0


def on_first(function: Callable[[], T]) -> T:
    """Call it in the first process. All wait, and then get its result, as JSON, or its error."""
    if not are_several():
        return function()
    if not is_first():
        result, kind, message = _broadcast(None)
        if kind:
            raise getattr(builtins, kind)(message)
        return result
    try:
        result = function()
    except Exception as error:
        kind = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        _broadcast([None, kind.__name__, str(error)])
        raise
    return _broadcast([result, None, None])[0]


def to_host(tree: PyTree) -> PyTree:
    """Whole NumPy arrays in every process."""

    def gather(leaf: Any) -> Any:
        is_spread = isinstance(leaf, jax.Array) and not leaf.is_fully_replicated
        return multihost_utils.process_allgather(leaf, tiled=True) if is_spread else leaf

    return jax.device_get(jax.tree.map(gather, tree) if are_several() else tree)


def _broadcast(value: Any) -> Any:
    """Padded to a power of two, as each length compiles."""
    text = json.dumps(value).encode()
    size = int(
        multihost_utils.broadcast_one_to_all(np.int32(max(256, 1 << len(text).bit_length())))
    )
    sent = multihost_utils.broadcast_one_to_all(np.frombuffer(text.ljust(size), np.uint8))
    return json.loads(np.asarray(sent, np.uint8).tobytes())
