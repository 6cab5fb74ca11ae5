"""Learners and environments as JSON, with every option spelt out, and back again.

Building never imports anything that a file names: it knows the wrappers, and the registered
algorithms and environments. Anything else is described, so that it can be compared, but not built.
"""

import dataclasses
import enum
import inspect
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import linen

import jvec
from jvec.extend import check_field_names, ids_of, is_key, is_traced
from jvec.interop.host import HostEnv
from jvec.learn._registry import ALGORITHMS, name_of

_WRAPPERS = {name: getattr(jvec.wrappers, name) for name in jvec.wrappers.__all__}
_DEPTH, _BREADTH = 5, 200  # how far into another library's environment its settings are read


class NeedsCode(Exception):
    """The description names a class or function of the user's."""

    def __init__(self, name: str, module: str | None = None) -> None:
        super().__init__(name)
        self.module = module  # which registers it


def describe_algorithm(algorithm: Any) -> dict[str, Any]:
    """`describe`, with what it takes to find the class again."""
    cls, entry = type(algorithm), describe(algorithm)
    options = entry["options"]
    if options.get("backend") == "auto":  # as in runs from before that option
        del options["backend"]
    if (name := name_of(algorithm)) is None:
        return entry
    if cls.__module__.startswith("jvec."):
        return {"class": cls.__name__, "algorithm": name, "options": options}
    script = Path(getattr(sys.modules["__main__"], "__file__", "MODULE")).stem
    # Code among the options need not be built if it is the class's own.
    kept = [x.name for x in dataclasses.fields(cls) if getattr(algorithm, x.name) is x.default]
    module = script if cls.__module__ == "__main__" else cls.__module__
    return entry | {"algorithm": name, "module": module, "defaults": kept}


def build_algorithm(entry: dict[str, Any], *, to_train: bool = True) -> Any:
    """Unless `to_train`, code that only training needs, such as an optimiser, is left out."""
    name = algorithm_name(entry)
    if name not in ALGORITHMS or ALGORITHMS[name].cls.__name__ != _class_of(entry):
        raise NeedsCode(_class_of(entry), entry.get("module"))
    cls, options = ALGORITHMS[name].cls, {}
    optional = [*entry.get("defaults", ()), *([] if to_train else training_options(cls))]
    for option, item in entry["options"].items():
        try:
            options[option] = build(item)
        except NeedsCode:
            if option not in optional:
                raise
    check_field_names(cls, options)
    return cls(**options)


def algorithm_name(entry: dict[str, Any]) -> str:
    """Empty if it was never registered. The first runs stored only the class."""
    is_mappo = entry["options"].get("central_critic") and entry.get("class") == "PPO"
    return entry.get("algorithm", "mappo" if is_mappo else entry.get("class", "").lower())


def training_options(cls: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.metadata.get("only_trains")]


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
    if isinstance(value, HostEnv):
        return _describe_host(value)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        entry = {"code": getattr(value, "__name__", type(value).__name__)}
        if isinstance(value, jvec.Box | jvec.Discrete | enum.Enum):
            return entry | {"settings": dict(_settings(value))}
        if (native := getattr(value, "native_env", None)) is not None:  # another library's
            return entry | {"settings": dict(_settings(native))}
        return entry

    cls, fields = type(value), dataclasses.fields(value)
    names = [field.name for field in fields if field.init and field.name != "_alive"]
    if isinstance(value, linen.Module):
        names = [name for name in names if name not in ("parent", "name")]
    options = {name: describe(getattr(value, name)) for name in names}
    tag = "class" if _WRAPPERS.get(cls.__name__) is cls else "code"
    entry = {tag: cls.__name__, "options": options}
    return {"id": id, **entry} if (id := _find_id(value)) else entry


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
            yield name, _summarise(np.asarray(value, np.float64))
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


def _summarise(array: np.ndarray) -> str:
    """To a few digits, as another machine may compute a model's numbers a little differently."""
    if array.size <= 8:
        return ", ".join(f"{x:.6g}" for x in array.ravel())
    finite = np.where(np.isfinite(array), array, np.sign(np.nan_to_num(array)) * 1e3).ravel()
    weights = np.linspace(1, 2, finite.size)  # so that order matters
    sums = (np.maximum(sign * finite, 0) @ weights for sign in (1, -1))
    return f"{array.shape} with weighted sums {' and -'.join(f'{total:.5g}' for total in sums)}"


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
    if "class" not in entry and "id" not in entry:
        raise NeedsCode(entry["code"])
    options = {name: build(item) for name, item in entry["options"].items()}
    if "workers" in entry:
        return HostEnv.make(entry["id"], workers=entry["workers"], **options)
    if entry.get("id") in jvec.list_envs():
        return jvec.make(entry["id"], **options)
    if "class" in entry:
        return _WRAPPERS[entry["class"]](**options)
    raise NeedsCode(entry["id"])


def differences(old: Any, new: Any, where: str = "") -> Iterator[tuple[str, Any, Any]]:
    """`name, old value, new value` for each option of `old` that `new` does not share."""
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
    elif not _both_have("options", old, new):
        if old != new:
            yield where, _show(old), _show(new)
    elif _class_of(old) != _class_of(new):
        yield where or "the learner", _show(old), _show(new)
    else:
        for name, value in old["options"].items():
            yield from differences(value, new["options"].get(name), f"{where}.{name}".lstrip("."))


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
    """The id, or else the class, of that environment."""
    entry = innermost_env(learner)
    return entry.get("id", _class_of(entry))


def _class_of(entry: dict[str, Any]) -> Any:
    return entry.get("class", entry.get("code"))


def _show(entry: Any) -> Any:
    return (_class_of(entry) or entry) if isinstance(entry, dict) else entry


def _find_id(env: Any) -> str | None:
    """The id that makes this class and whose own defaults fit best. Ids outlive module paths."""
    scores = {}
    for id, defaults in ids_of(type(env)).items():
        agree = [describe(getattr(env, k, None)) == describe(v) for k, v in defaults.items()]
        scores[id] = agree.count(True) - agree.count(False)
    return max(scores, key=scores.__getitem__, default=None)
