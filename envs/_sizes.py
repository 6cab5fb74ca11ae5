"""Refusing sizes at which even one world cannot fit in memory."""

import dataclasses
from collections.abc import Callable

import jvec
from jvec.extend import check_bytes


def check_size(env: jvec.Env, needed: Callable[[], int]) -> None:
    """For `__post_init__`. `needed()` is about the most bytes that stepping one world takes."""
    sizes = {
        field: getattr(env, field.name)
        for field in dataclasses.fields(env)
        if field.type is int and not field.metadata.get("pytree_node", True)
    }
    # `jvec.make` refuses any other value, or converts it to an int and comes here again.
    if all(type(size) is int and size >= 0 for size in sizes.values()):
        chosen = ", ".join(f"{f.name}={size:,}" for f, size in sizes.items() if size != f.default)
        check_bytes(
            needed(), f"One world of {type(env).__name__} with {chosen}", "Make it smaller."
        )
