"""Running small compiled calls on the caller's own thread.

On CPU, XLA hands a call to another thread and splits its loops among more. For a call that takes
a tenth of a millisecond and is awaited at once, waking those threads doubles the time.
"""

import contextlib
import functools
from typing import Any

import jax

UNSPLIT_LOOPS: Any = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}  # compiler options

_SMALL = 2**19  # bytes


def device_for(arrays: list[Any]) -> Any:
    """A device that runs calls inline, if that suits work on `arrays`. Otherwise None."""
    is_small = sum(array.nbytes for array in arrays) < _SMALL
    is_suited = is_small and jax.default_backend() == "cpu" and jax.process_count() == 1
    return _inline_device() if is_suited else None


def outside_any_mesh() -> Any:
    """A context in which arrays on one device can be used, even if the caller has set a mesh."""
    return (
        contextlib.nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None)
    )


@functools.cache
def _inline_device() -> Any:
    """JAX's own switch, `jax_cpu_enable_async_dispatch`, would change the caller's programs too."""
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    except (ImportError, TypeError):  # jaxlib does not promise this function; only speed needs it
        return None
    return client.local_devices()[0]
