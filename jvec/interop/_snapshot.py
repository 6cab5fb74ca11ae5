"""Another library's environment as a static field, equal to any that was built alike."""

import hashlib
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

import jax

_JITTED = type(jax.jit(lambda: None))


class Snapshot:
    """Holds `env`, and compares by what `env` contains.

    The libraries' own objects compare by identity, so each new one would compile everything again.
    One that cannot be pickled still does.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.__name__ = type(env).__name__  # what a checkpoint records
        reader = _ContentReader()
        try:
            reader.dump(env)
        except Exception:  # an object's own pickling code may raise anything
            reader.identities.append(env)
        self._identities = reader.identities  # kept alive, so that their ids stay theirs
        self._key = reader.digest.digest(), tuple(map(id, reader.identities))

    @property
    def native_env(self) -> Any:
        """A checkpoint records the settings of what it finds under this name."""
        return self.env

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.env,)

    def __repr__(self) -> str:
        return self.__name__


class _ContentReader(pickle.Pickler):
    """Hashes an object's data, and lists the code that it refers to. Nothing is ever unpickled."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.identities: list[Any] = []
        super().__init__(types.SimpleNamespace(write=self.digest.update), protocol=4)

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            return sys.intern(value)  # pickle would tell equal strings apart by address
        is_global = isinstance(value, types.FunctionType) and "<locals>" not in value.__qualname__
        if is_global or isinstance(value, type | types.ModuleType | types.CodeType):
            self.identities.append(value)
            return 0
        return None

    def reducer_override(self, value: Any) -> Any:
        """A constructor makes its closures anew, so they count as their code and their values."""
        if isinstance(value, _JITTED):
            return tuple, (), [value.__wrapped__]  # type: ignore[attr-defined]
        if isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return tuple, (), [value.__code__, cells, defaults, vars(value)]
        return NotImplemented


def copy_layers(env: Any, link: str, edit: Callable[[Any], Any] = lambda layer: layer) -> Any:
    """Shallow copies of `env` and of the environments that it wraps through the attribute `link`.

    `edit` gets each copy, innermost first. It may change it, and returns what takes its place.
    """
    layer = object.__new__(type(env))  # copy.copy recurses for ever in some wrappers' __getattr__
    vars(layer).update(vars(env))
    if link in vars(env):
        setattr(layer, link, copy_layers(getattr(env, link), link, edit))
    return edit(layer)
