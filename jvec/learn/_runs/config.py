"""Learners and environments as JSON, with every option spelt out, and their differences."""

import dataclasses
import enum
import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import optax
from flax import linen

import jvec
from jvec.extend import ADAPTED_PACKAGES, Captured, ids_of, is_key, is_traced, public_fields
from jvec.interop.host import HostEnv
from jvec.learn import curricula
from jvec.learn._own_code import path_of, source_of
from jvec.learn._registry import name_of
from jvec.learn._runs.captures import describe_captures, summarise

_PUBLIC = (
    getattr(module, name) for module in (jvec.wrappers, curricula) for name in module.__all__
)
CLASSES = {cls.__name__: cls for cls in _PUBLIC if isinstance(cls, type)}
"""Those that a stored run may name."""
_DEPTH, _BREADTH = 5, 200  # how far into another library's environment its settings are read


def describe_algorithm(algorithm: Any) -> dict[str, Any]:
    """`describe`, with what it takes to find the class again."""
    cls, entry = type(algorithm), describe(algorithm)
    options = entry["options"]
    options["env"] |= describe_source(algorithm.env)
    named = {"algorithm": name} if (name := name_of(algorithm)) else {}
    if cls.__module__.startswith("jvec."):
        return {"class": cls.__name__, **named, "options": options}
    # Code among the options need not be built if it is the class's own.
    kept = [x.name for x in dataclasses.fields(cls) if getattr(algorithm, x.name) is x.default]
    return entry | named | {"defaults": kept}


def describe_source(env: jvec.Env) -> dict[str, Any]:
    """What to add to an environment's description: the call that made it, if that is known."""
    source = source_of(env)
    return {"source": {"id": source.id, "options": describe(source.options)}} if source else {}


def algorithm_name(entry: dict[str, Any]) -> str:
    """Return a described learner's registered name, or "" if it was never registered."""
    return entry.get("algorithm", "")


def describe(value: Any) -> Any:
    """Return a description of `value` that can be stored as JSON.

    Plain values stay as they are, and sequences become lists. The rest become tagged objects.
    """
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
    if isinstance(value, optax.GradientTransformation):  # which is also a tuple
        return {"code": "an optax optimiser"} | describe_captures(value)
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {str(key): describe(item) for key, item in value.items()}}
    if isinstance(getattr(value, "captured", None), Captured):  # a function, as a policy
        return describe(value.policy)
    if isinstance(value, HostEnv):
        return _describe_host(value)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        entry = {"code": getattr(value, "__name__", type(value).__name__)} | _origin(value)
        if isinstance(value, jvec.Box | jvec.Discrete | enum.Enum):
            return entry | {"settings": dict(_settings(value))}
        if (native := getattr(value, "native_env", None)) is not None:  # another library's
            return entry | {"settings": dict(_settings(native))}
        if callable(value) and not isinstance(value, type):
            return entry | describe_captures(value)
        if (network := getattr(value, "network", None)) is not None:  # its weights follow a seed
            shapes = [x.shape for x in jax.tree.leaves(network) if hasattr(x, "shape")]
            return entry | {"settings": {"shapes": str(shapes)}}
        return entry

    cls, names = type(value), [field.name for field in public_fields(value)]
    if isinstance(value, linen.Module):
        names = [name for name in names if name not in ("parent", "name")]
    options = {name: describe(getattr(value, name)) for name in names}
    tag = "class" if CLASSES.get(cls.__name__) is cls else "code"
    entry = {tag: cls.__name__, "options": options} | _origin(cls)
    if "<locals>" in cls.__qualname__:  # its methods may read the arguments of its factory
        methods = (
            getattr(x, "fget", x)
            for name, x in vars(cls).items()
            if name[:2] != "__" or name == "__call__"
        )
        if closures := [x for x in methods if getattr(x, "__closure__", None)]:
            entry |= describe_captures(closures)
    if isinstance(value, jvec.Env) and isinstance(getattr(cls, "fingerprint", None), property):
        entry |= {"fingerprint": found} if (found := value.fingerprint) else {}  # type: ignore[attr-defined]
    return {"id": id, **entry} if (id := _find_id(value)) else entry


def _origin(code: Any) -> dict[str, str]:
    return {"from": path} if (path := path_of(code)) else {}


def _describe_host(env: HostEnv) -> dict[str, Any]:
    own = env.simulators
    if own.id is None:
        spaces = {"observation_space": own.observation_space, "action_space": own.action_space}
        return {"code": "Pool", "options": {name: describe(x) for name, x in spaces.items()}}
    options = {"options": describe(own.options)}
    return {
        "id": own.id,
        "code": f"Gymnasium's {own.id}",
        "workers": own.workers,
        "options": options,
    }


def _settings(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The numbers, words and classes in an object, by the path of attributes to each."""
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        if not is_traced(value) and not is_key(value) and value.dtype.kind in "biuf":
            yield name, summarise(np.asarray(value, np.float64))
    elif isinstance(value, enum.Enum):
        yield name or "member", value.name
    elif value is None or isinstance(value, bool | int | float | str | np.dtype):
        yield name, str(value)
    elif depth < _DEPTH and not inspect.isroutine(value) and not inspect.ismodule(value):
        parts = getattr(value, "__dict__", {}) if not isinstance(value, type) else {}
        if isinstance(value, Mapping | tuple | list):
            parts = value if isinstance(value, Mapping) else dict(enumerate(value))
            yield f"{name}.length".lstrip("."), str(len(parts))
        else:
            yield f"{name}.class".lstrip("."), getattr(value, "__name__", type(value).__name__)
        for key, part in itertools.islice(parts.items(), _BREADTH):
            if isinstance(key, str | int):
                yield from _settings(part, f"{name}.{key}".lstrip("."), depth + 1)


def differences(old: Any, new: Any, where: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield `name, old value, new value` for each option of `old` that differs in `new`."""
    if isinstance(old, list) and isinstance(new, list) and _has_code(old) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif _both_have("dict", old, new) and old["dict"].keys() == new["dict"].keys():
        for name, value in old["dict"].items():
            yield from differences(value, new["dict"][name], f"{where}[{name!r}]")
    elif _both_have("code", old, new) and old["code"] == new["code"] and "options" not in old:
        # An older run has no settings, and another version of a library may have others.
        for name, value in old.get("settings", {}).items():
            if (other := new.get("settings", {}).get(name, value)) != value:
                yield f"{where}.{name}", value, other
        yield from _other_captures(old, new, where)
    elif isinstance(old, list) and _both_have("captures", new) and _has_code(old):
        return  # an older run has only the names of an optimiser's two functions
    elif not _both_have("options", old, new):
        if old != new:
            yield where, _show(old), _show(new)
    elif class_of(old) != class_of(new):
        yield where or "the learner", _show(old), _show(new)
    else:
        for name, value in old["options"].items():
            yield from differences(value, new["options"].get(name), f"{where}.{name}".lstrip("."))
        yield from _other_captures(old, new, where)
        if old.get("fingerprint", given := new.get("fingerprint")) != given:
            yield f"the fingerprint of {where}'s file", old["fingerprint"], given


def _other_captures(old: Any, new: Any, where: str) -> Iterator[tuple[str, Any, Any]]:
    """Under other versions of Python or of a library, only the values that both have can tell."""
    if not _both_have("captures", old, new):  # an older run has none
        return
    before, after = old["captures"], new["captures"]
    shared = [name for name in before if name in after and name != "code"]
    for name in before | after if old["versions"] == new["versions"] else shared:
        if before.get(name) != after.get(name):
            yield f"{where}.{name}".lstrip("."), before.get(name), after.get(name)


def _both_have(tag: str, *entries: Any) -> bool:
    return all(isinstance(entry, dict) and tag in entry for entry in entries)


def _has_code(entries: list[Any]) -> bool:
    return any(isinstance(entry, dict | list) for entry in entries)


def innermost_env(learner: Any) -> dict[str, Any]:
    """The environment of a described learner, without its wrappers."""
    entry = learner["options"]["env"]
    while "id" not in entry and "env" in entry.get("options", {}):
        entry = entry["options"]["env"]
    return entry


def env_label(learner: Any) -> str:
    """Return the id, or else the class name, of a described learner's `innermost_env`."""
    entry = innermost_env(learner)
    source = entry.get("source", {}).get("id", "")
    is_foreign = source.partition("/")[0] in ADAPTED_PACKAGES
    return entry.get("id", source if is_foreign else class_of(entry))


def class_of(entry: dict[str, Any]) -> Any:
    return entry.get("class", entry.get("code"))


def _show(entry: Any) -> Any:
    return (class_of(entry) or entry) if isinstance(entry, dict) else entry


def _find_id(env: Any) -> str | None:
    """The id that makes this class and whose own defaults fit best. Ids outlive module paths."""
    scores = {}
    for id, defaults in ids_of(type(env)).items():
        agree = [describe(getattr(env, k, None)) == describe(v) for k, v in defaults.items()]
        scores[id] = agree.count(True) - agree.count(False)
    return max(scores, key=scores.__getitem__, default=None)
