"""Learners and environments as JSON, with every option spelt out, and back again.

Building never imports anything that a file names: it knows the learners, the wrappers and the
registered environments. Anything else is described, so that it can be compared, but not built.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from flax import linen

import jvec
from jvec._core import registry
from jvec._core.arguments import is_key
from jvec.learn._learner import Learner
from jvec.learn._ppo import PPO
from jvec.learn._pqn import PQN

_WRAPPERS = {name: getattr(jvec.wrappers, name) for name in jvec.wrappers.__all__}
_CLASSES = {"PPO": PPO, "PQN": PQN} | _WRAPPERS


class NeedsCode(Exception):
    """The description names a class or function of the user's."""


def describe(value: Any) -> Any:
    """Plain values stay as they are, and sequences become lists. The rest become tagged objects."""
    if is_key(value):
        return describe(jax.random.key_data(value))
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        array = np.asarray(value)
        if array.ndim == 0:
            return describe(array.item())
        return {"array": describe(array.tolist()), "dtype": str(array.dtype)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {str(key): describe(item) for key, item in value.items()}}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return {"code": getattr(value, "__name__", type(value).__name__)}

    cls, names = type(value), [field.name for field in dataclasses.fields(value) if field.init]
    if isinstance(value, linen.Module):
        names = [name for name in names if name not in ("parent", "name")]
    if isinstance(value, Learner) and value.backend == "auto":  # as in runs from before that option
        names.remove("backend")
    options = {name: describe(getattr(value, name)) for name in names}
    tag = "class" if _CLASSES.get(cls.__name__) is cls else "code"
    entry = {tag: cls.__name__, "options": options}
    return {"id": id, **entry} if (id := _find_id(value)) else entry


def build(entry: Any) -> Any:
    if isinstance(entry, list):
        return tuple(map(build, entry))
    if not isinstance(entry, dict):
        return entry
    if "float" in entry:
        return float(entry["float"])
    if "array" in entry:
        return np.array(build(entry["array"]), entry["dtype"])
    if "dict" in entry:
        return {key: build(item) for key, item in entry["dict"].items()}
    options = {name: build(item) for name, item in entry.get("options", {}).items()}
    if entry.get("id") in jvec.list_envs():
        return jvec.make(entry["id"], **options)
    if "class" in entry:
        return _CLASSES[entry["class"]](**options)
    raise NeedsCode(entry.get("id") or entry["code"])


def differences(old: Any, new: Any, where: str = "") -> Iterator[tuple[str, Any, Any]]:
    """`name, old value, new value` for each option of `old` that `new` does not share."""
    if not all(isinstance(entry, dict) and "options" in entry for entry in (old, new)):
        if old != new:
            yield where, _show(old), _show(new)
    elif _class_of(old) != _class_of(new):
        yield where or "the learner", _show(old), _show(new)
    else:
        for name, value in old["options"].items():
            yield from differences(value, new["options"].get(name), f"{where}.{name}".lstrip("."))


def innermost_env(learner: Any) -> dict[str, Any]:
    """The environment of a described learner, without its wrappers."""
    entry = learner["options"]["env"]
    while "id" not in entry and "env" in entry.get("options", {}):
        entry = entry["options"]["env"]
    return entry


def env_label(learner: Any) -> str:
    """The id, or else the class, of that environment."""
    entry = innermost_env(learner)
    return entry.get("id", _class_of(entry))


def _class_of(entry: dict[str, Any]) -> Any:
    return entry.get("class", entry.get("code"))


def _show(entry: Any) -> Any:
    return (_class_of(entry) or entry) if isinstance(entry, dict) else entry


def _find_id(env: Any) -> str | None:
    """The id that makes this class and whose own defaults fit best. Ids outlive module paths."""
    cls, scores = type(env), {}
    for id, (factory, defaults) in registry._entries.items():
        if factory is cls or factory == f"{cls.__module__}:{cls.__qualname__}":
            agree = [describe(getattr(env, k, None)) == describe(v) for k, v in defaults.items()]
            scores[id] = agree.count(True) - agree.count(False)
    return max(scores, key=scores.__getitem__, default=None)
