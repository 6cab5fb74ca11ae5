"""What every view of a jvec environment needs: the environment, and its values as plain data."""

import dataclasses
import multiprocessing
import os
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import jax

from jvec import Env, make
from jvec.extend import Backend, agents_of, check_backend, name_of, prepare
from jvec.interop._gymnasium_spaces import children_of
from jvec.typing import PyTree
from jvec.wrappers import Wrapper


def as_env(env: Env | str, options: Mapping[str, Any]) -> Env:
    """An environment, from itself or from its id, with `options` as its parameters."""
    if multiprocessing.parent_process() is not None:
        # By default each worker of a vector environment would claim three quarters of the GPU.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if isinstance(env, str):
        return prepare(make(env, **options))
    return prepare(prepare(env).replace(**options) if options else env)


def with_backend(env: Env | str, options: Mapping[str, Any], backend: Any) -> tuple[Env, Backend]:
    """`as_env`, and the view's backend. An environment may have a parameter of that name too."""
    made = as_env(env, options)
    has_own = any(field.name == "backend" for field in dataclasses.fields(made))
    if has_own and backend not in get_args(Backend):
        return as_env(env, {**options, "backend": backend}), "auto"
    return made, check_backend(backend)


def layers(env: Env) -> Iterator[Env]:
    """The environment, and those that it wraps, from the outside in."""
    yield env
    if isinstance(env, Wrapper):
        yield from layers(env.env)


def has_one_agent(env: Env) -> bool:
    if getattr(env.action_space, "shape", None) == ():
        return True  # without the time that tracing takes
    return getattr(agents_of(env), "shape", None) == ()


def check_one_agent(env: Env, library: str) -> None:
    if not has_one_agent(env):
        raise ValueError(
            f"{name_of(env)} pays a reward to each of its agents, and {library} expects one "
            "scalar reward. Use jvec.interop.to_pettingzoo."
        )


def plain(tree: PyTree) -> Any:
    """The same leaves in the same order, in nothing but dicts and tuples."""
    if jax.tree_util.all_leaves([tree]):
        return tree
    parts = children_of(tree)
    if isinstance(parts, dict):
        return {name: plain(part) for name, part in parts.items()}
    return tuple(map(plain, parts))


def rebuild(space: Any, leaves: Iterator[Any]) -> Any:
    """The structure of a `plain` space, filled with `leaves`."""
    if isinstance(space, dict):
        return {name: rebuild(part, leaves) for name, part in space.items()}
    if isinstance(space, tuple):
        return tuple(rebuild(part, leaves) for part in space)
    return next(leaves)


def match(space: Any, value: Any, label: str) -> Iterator[tuple[str, Any, Any]]:
    """`(label, space, value)` for each leaf of a `plain` space, if `value` has its structure."""
    keys: Any
    if isinstance(space, dict):
        keys = space.keys()
        if not isinstance(value, Mapping) or value.keys() != keys:
            raise TypeError(f"{label} should be a dict of {list(keys)}, got {value!r:.200}")
    elif isinstance(space, tuple):
        keys = range(len(space))
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(space):
            raise TypeError(f"{label} should be a tuple of {len(space)}, got {value!r:.200}")
    else:
        yield label, space, value
        return
    for key in keys:
        yield from match(space[key], value[key], f"{label}[{key!r}]")


def as_info(info: PyTree) -> dict[str, Any]:
    """Diagnostics as nested dicts with string keys. A lone array goes under `"info"`."""
    nested: dict[str, Any] = {}
    for path, leaf in jax.tree.leaves_with_path(info):
        *outer, name = [jax.tree_util.keystr((key,), simple=True) for key in path] or ["info"]
        level = nested
        for key in outer:
            level = level.setdefault(key, {})
        level[name] = leaf
    return nested
