"""Adapters between jvec and other libraries. Each imports its library on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jvec.interop import host
    from jvec.interop._from_brax import from_brax
    from jvec.interop._from_craftax import from_craftax
    from jvec.interop._from_gymnax import from_gymnax
    from jvec.interop._from_jaxmarl import from_jaxmarl
    from jvec.interop._from_jumanji import from_jumanji
    from jvec.interop._from_pgx import from_pgx
    from jvec.interop._from_xminigrid import from_xminigrid
    from jvec.interop._register_gymnasium import register_gymnasium
    from jvec.interop._to_gymnasium import to_gymnasium, to_gymnasium_vector
    from jvec.interop._to_gymnax import to_gymnax
    from jvec.interop._to_pettingzoo import to_pettingzoo
    from jvec.interop._to_pettingzoo_aec import to_pettingzoo_aec
    from jvec.interop._to_sb3 import to_sb3

__all__ = [
    "from_brax",
    "from_craftax",
    "from_gymnax",
    "from_jaxmarl",
    "from_jumanji",
    "from_pgx",
    "from_xminigrid",
    "host",
    "register_gymnasium",
    "to_gymnasium",
    "to_gymnasium_vector",
    "to_gymnax",
    "to_pettingzoo",
    "to_pettingzoo_aec",
    "to_sb3",
]

# Every other function lives in the private module of its own name.
_SHARED_MODULES = {"to_gymnasium_vector": "to_gymnasium"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "host":
        return importlib.import_module(f"{__name__}.host")
    module = f"{__name__}._{_SHARED_MODULES.get(name, name)}"
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError:
        # The install hint waits for a call, or else help() and `import *` would need every extra.
        return lambda *args, **kwargs: getattr(importlib.import_module(module), name)(
            *args, **kwargs
        )


def __dir__() -> list[str]:
    return list(__all__)
