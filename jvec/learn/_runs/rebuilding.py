"""Learners and environments from their descriptions.

Nothing that a file names is imported, unless the user has allowed its module.
"""

import dataclasses
from typing import Any

import numpy as np

import jvec
from jvec.extend import check_field_names, is_env_id
from jvec.interop.host import HostEnv
from jvec.learn._own_code import NeedsCode, Source, load_stored, remember
from jvec.learn._registry import ALGORITHMS, find_algorithm, list_algorithms
from jvec.learn._runs.config import CLASSES, algorithm_name, class_of


def build_algorithm(entry: dict[str, Any], *, to_train: bool = True) -> Any:
    """Unless `to_train`, code that only training needs, such as an optimiser, is left out."""
    if (name := algorithm_name(entry)) in list_algorithms():
        find_algorithm(name)  # it may be a plugin's
    known, options = ALGORITHMS.get(name), {}
    cls = known.cls if known and known.cls.__name__ == class_of(entry) else _own_class(entry)
    optional = [*entry.get("defaults", ()), *([] if to_train else training_options(cls))]
    for option, item in entry["options"].items():
        try:
            options[option] = build(item)
        except NeedsCode:
            if option not in optional:
                raise
    check_field_names(cls, options)
    return cls(**options)


def training_options(cls: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.metadata.get("only_trains")]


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
    if "source" in entry:
        return _build_from_source(entry)
    if "options" not in entry:
        if "from" in entry:
            return load_stored(entry["from"])
        raise NeedsCode(entry["code"])
    if "workers" in entry:
        return HostEnv.make(entry["id"], workers=entry["workers"], **_build_options(entry))
    if entry.get("id") in jvec.list_envs():
        return jvec.make(entry["id"], **_build_options(entry))
    cls = CLASSES[entry["class"]] if "class" in entry else _own_class(entry)
    return cls(**_build_options(entry))


def _build_options(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: build(item) for name, item in entry["options"].items()}


def _own_class(entry: dict[str, Any]) -> Any:
    if "from" not in entry or not dataclasses.is_dataclass(cls := load_stored(entry["from"])):
        raise NeedsCode(entry.get("id") or class_of(entry))
    return cls


def _build_from_source(entry: dict[str, Any]) -> jvec.Env:
    """The stored options come first, as the factory may have changed since."""
    source = Source(entry["source"]["id"], build(entry["source"]["options"]))
    try:
        env = build({key: value for key, value in entry.items() if key != "source"})
    except (NeedsCode, TypeError):
        if not is_env_id(source.id):
            if ":" not in source.id:
                raise NeedsCode(source.id, "the module that registers it") from None
            load_stored(source.id)
        env = jvec.make(source.id, **source.options)
    remember(env, source)
    return env
