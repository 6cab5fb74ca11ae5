"""Algorithms by name. This is the one place where they are listed."""

import fnmatch
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jvec
from jvec.extend import (
    ADAPTED_PACKAGES,
    check_field_names,
    ids_of,
    is_env_id,
    load_object,
    plugins,
    suggest,
)
from jvec.interop.host import HostEnv
from jvec.learn._own_code import Source, load_named, remember
from jvec.learn._protocol import checked, missing_members

Options = Mapping[str, Any]

_PLUGINS = "jvec.algorithms"  # the group of entry points


class Entry(NamedTuple):
    """A registered algorithm: its class, its default options, and its presets by id pattern."""

    cls: type[Any]
    defaults: Options
    presets: Mapping[str, Options]


ALGORITHMS: dict[str, Entry] = {}


def register(
    name: str, cls: type[Any], /, *, presets: Mapping[str, Options] | None = None, **defaults: Any
) -> None:
    """Give an `Algorithm` class a name, for `make`, for the commands and for opening its runs.

    `defaults` are options. `presets` has further ones for the ids that match each pattern, such as
    `{"MinAtar/*": {"gamma": 0.9}}`; every pattern that matches applies, in order. By default a
    subclass inherits its base's presets, except for the options whose defaults it changes.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"an algorithm's name must be a non-empty string, got {name!r:.200}")
    if not isinstance(cls, type):
        raise TypeError(f"{name}: register takes the algorithm's class, got {cls!r:.200}")
    if missing := missing_members(cls):
        raise TypeError(f"{cls.__name__} is not a learn.Algorithm: it has no {', '.join(missing)}")
    entry = Entry(cls, defaults, _inherited_presets(cls, defaults) if presets is None else presets)
    for options in (defaults, *entry.presets.values()):
        check_field_names(cls, options)
    # A notebook's cell, or a script that is also imported, defines its class again.
    known = ALGORITHMS.get(name, entry).cls
    is_from_script = "__main__" in (known.__module__, cls.__module__)
    is_same_place = known.__module__ == cls.__module__ or is_from_script
    if known.__name__ != cls.__name__ or not is_same_place or _is_built_in(known, cls):
        raise ValueError(f"the algorithm {name!r} is already registered; choose another name")
    ALGORITHMS[name] = entry


def _inherited_presets(cls: type[Any], defaults: Options) -> dict[str, Options]:
    """Those of the nearest registered base class, but for options with other defaults here."""
    entries = (x for base in cls.__mro__[1:] for x in ALGORITHMS.values() if x.cls is base)
    if (parent := next(entries, None)) is None:
        return {}

    def is_inherited(name: str) -> bool:
        return name not in defaults and getattr(cls, name, None) is getattr(parent.cls, name, None)

    def inherit(preset: Options) -> Options:
        pair = {"optimizer", "learning_rate"}  # a rate suits only the optimiser it was tuned for
        dropped = pair if "optimizer" in preset and not all(map(is_inherited, pair)) else set()
        return {name: x for name, x in preset.items() if is_inherited(name) and name not in dropped}

    return {pattern: inherit(preset) for pattern, preset in parent.presets.items()}


def _is_built_in(known: type, replacement: type) -> bool:
    return known is not replacement and known.__module__.startswith("jvec.")


def list_algorithms() -> list[str]:
    """Every registered name, sorted."""
    return sorted({*ALGORITHMS, *plugins(_PLUGINS)})


def find_algorithm(name: str) -> Entry | Callable[..., Any]:
    """Return the `Entry` or the factory for a registered name or a "module:name".

    A class is registered as a side effect, so that its options become flags. A factory is not.
    """
    if not isinstance(name, str) or (name not in list_algorithms() and ":" not in name):
        raise ValueError(f"there is no algorithm {name!r}. {suggest(str(name), list_algorithms())}")
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    found = load_named(name) if ":" in name else load_object(plugins(_PLUGINS)[name])
    if name in ALGORITHMS or not isinstance(found, type):  # importing may have registered it
        return ALGORITHMS.get(name, found)
    register(name, found)
    return ALGORITHMS[name]


def make(
    id: str,
    /,
    algorithm: str = "ppo",
    *,
    env_options: Options | None = None,
    host: bool = False,
    workers: int = 0,
    **options: Any,
) -> Any:
    """Build a learner for the environment `id`.

    `id` and `algorithm` are each a registered name, or "module:name". `env_options` go to
    `jvec.make`. `options` override those that were tuned for the environment. With `host`, the id
    is Gymnasium's, and its simulators run on `workers` processes. An algorithm's factory is called
    as `factory(env, **options)`.
    """
    found = find_algorithm(algorithm)
    if not isinstance(found, Entry):
        return checked(found(make_env(id, env_options or {}, host, workers), **options))
    cls, defaults, presets = found
    check_field_names(cls, options)
    env = make_env(id, env_options or {}, host, workers)
    names = [id]
    if not host and is_env_id(id) and id not in jvec.list_envs():  # a reference's id for a port
        names += ids_of(type(env))
    chosen = dict(defaults) | _tuned(presets, names)
    given, tuned_for = options.get("optimizer", chosen.get("optimizer")), chosen.get("optimizer")
    if hasattr(given, "update") or tuned_for not in (None, given):  # the rate would not suit it
        chosen.pop("learning_rate", None)
    if "channels" in options and chosen.get("network") == "mlp":  # which would ignore them
        del chosen["network"]
    return checked(cls(env=env, **(chosen | options)))


def _tuned(presets: Mapping[str, Options], ids: Collection[str]) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for pattern, preset in presets.items():
        chosen |= preset if any(fnmatch.fnmatchcase(id, pattern) for id in ids) else {}
    return chosen


def make_env(id: str, options: Options, host: bool, workers: int) -> jvec.Env:
    """Build the environment for `make`: with `jvec.make`, or as a `HostEnv` if `host` is true."""
    if not isinstance(host, bool):
        raise TypeError(f"host must be True or False, got {host!r:.200}")
    if host:
        return HostEnv.make(id, workers=workers, options=options)
    if workers:
        raise ValueError("workers are for Gymnasium's simulators; add host=True, or --host")
    if not is_env_id(str(id)) and HostEnv.knows(id):
        raise ValueError(f"{id!r} is Gymnasium's and not jvec's; add host=True, or --host")
    if id not in jvec.list_envs() and ":" in str(id):
        load_named(id)
    env = jvec.make(id, **options)
    is_foreign = id.partition("/")[0] in ADAPTED_PACKAGES
    if id not in ids_of(type(env)) and (id in jvec.list_envs() or ":" in id or is_foreign):
        remember(env, Source(id, options))
    return env


def name_of(algorithm: Any) -> str | None:
    """The name of this class whose defaults fit best, as "mappo" does for a central critic.

    What the environment's preset sets anyway does not count.
    """
    scores = {}
    for name, (cls, defaults, presets) in ALGORITHMS.items():
        if cls is type(algorithm):
            own = defaults.keys() - _tuned(presets, ids_of(type(algorithm.env)))
            agree = [bool(getattr(algorithm, key) == defaults[key]) for key in own]
            scores[name] = agree.count(True) - agree.count(False)
    return max(scores, key=scores.__getitem__, default=None)
