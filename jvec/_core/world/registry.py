"""Environments by id."""

import difflib
import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

from jvec._core.support.arguments import suggest
from jvec._core.support.loading import load_object, plugins
from jvec._core.support.node import check_field_names
from jvec._core.world.env import Env
from jvec._core.world.parameters import prepare

Factory = Callable[..., Env]

ADAPTED_PACKAGES = "brax", "craftax", "gymnax", "jaxmarl", "jumanji", "pgx", "xminigrid"
"""The libraries whose environments have ids: the package's name, a slash, and its own id."""


def _catalogue() -> Any:
    """By name, and only when it is needed: environments depend on the core, never the reverse."""
    return importlib.import_module("jvec.envs._catalogue")


def _foreign() -> Any:
    return importlib.import_module("jvec.interop._ids")


def _is_foreign(id: str) -> bool:
    return id.startswith(tuple(f"{package}/" for package in ADAPTED_PACKAGES))


@functools.cache
def _entries() -> dict[str, tuple[Factory | str, dict[str, Any]]]:
    return dict(_catalogue().IDS)


def register(id: str, factory: Factory | str, /, **defaults: Any) -> None:
    """Give an environment an id.

    `factory` is an `Env` subclass, a function that returns an environment, or `"module:name"` of
    either, which is imported on first use. `defaults` are options that `make` can override.
    """
    if not isinstance(id, str) or not id:
        raise TypeError(f"an environment id must be a non-empty string, got {id!r}")
    if not callable(factory) and not (isinstance(factory, str) and ":" in factory):
        raise TypeError(
            f"{id}: the factory must be an Env subclass, a function or 'module:name', "
            f"got {factory!r:.200}"
        )
    if _entries().setdefault(id, (factory, defaults)) != (factory, defaults):
        raise ValueError(f"{id!r} is already registered; choose another id or version")


def make(id: str, /, **options: Any) -> Env:
    """Build an environment from its id, or from "module:name" of a class or a factory.

    Another library's id follows its package's name and a slash, as in "jumanji/Snake-v1".
    `options` set its parameters. Installed packages add ids by entry points in "jvec.envs".
    """
    env = build_env(id, **options)
    if options and hasattr(env, "_refuse_overridden"):  # a wrapper
        env._refuse_overridden(options, functools.partial(build_env, id))
    return env


def build_env(id: str, /, **options: Any) -> Env:
    """`make`, which here accepts an option that has no effect, as a stored run may have one."""
    if not isinstance(id, str):
        raise TypeError(f"an environment id must be a string, got {id!r:.200}")
    if id not in _entries() and ":" not in id and id not in plugins("jvec.envs"):
        if found := _catalogue().resolve(id):
            return build_env(found[0], **(found[1] | options))
        if _is_foreign(id) and id in list_envs(id.partition("/")[0]):
            return prepare(_foreign().make(id, **options), may_be_batched=True)
        raise ValueError(f"there is no environment {id!r}. {suggest_id(id)}")
    factory, defaults = _entries().get(id) or (plugins("jvec.envs").get(id, id), {})
    build: Any = load_object(factory) if isinstance(factory, str) else factory
    if isinstance(build, type) and issubclass(build, Env):
        check_field_names(build, defaults | options)
    return prepare(build(**(defaults | options)), may_be_batched=True)


def list_envs(package: str | None = None) -> list[str]:
    """Every registered id, sorted; or those of another library, such as "jumanji"."""
    if package is None:
        return sorted({*_entries(), *plugins("jvec.envs")})
    if package not in ADAPTED_PACKAGES:
        hint = suggest(str(package), ADAPTED_PACKAGES)
        raise ValueError(f"jvec has no adapter for {package!r:.200}. {hint}")
    return list(_foreign().ids(package))


def is_env_id(id: str) -> bool:
    """Whether `id` is registered, is the original id of a port, or has a library's prefix."""
    return id in list_envs() or _is_foreign(id) or _catalogue().resolve(id) is not None


def ids_of(cls: type[Env]) -> dict[str, dict[str, Any]]:
    """The ids that were registered for this class, each with its defaults."""
    names = cls, f"{cls.__module__}:{cls.__qualname__}"
    known = {id: (path, dict[str, Any]()) for id, path in plugins("jvec.envs").items()} | _entries()
    return {id: dict(defaults) for id, (factory, defaults) in known.items() if factory in names}


def suggest_id(id: str) -> str:
    """Return a sentence that suggests known ids close to `id`.

    It also finds a task's name among other words, as in another library's "Breakout-MinAtar".
    """

    def letters(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    if _is_foreign(id):
        return suggest(id, list_envs(id.partition("/")[0]))
    prefix, slash, name = id.partition("/")
    if slash and (close := difflib.get_close_matches(prefix.lower(), ADAPTED_PACKAGES, 1, 0.8)):
        return f"Did you mean '{close[0]}/{name}'?"
    ids = list_envs()
    if id.startswith("MiniGrid-"):
        return suggest(id, _catalogue().ALIASES)
    tasks = {known: letters(re.sub(r".*/|[-_]v[0-9]+$", "", known)) for known in ids}
    found = {known: len(task) for known, task in tasks.items() if task and task in letters(id)}
    if not found or difflib.get_close_matches(id, ids, cutoff=0.9):
        return suggest(id, ids)
    best = [known for known, length in found.items() if length == max(found.values())]
    return f"Did you mean {' or '.join(map(repr, best))}?"
