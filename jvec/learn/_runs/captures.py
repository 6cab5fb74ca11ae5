"""What sets one function apart from another of the same name: its code, and the values it reads.

The description is the same in every process, so it holds no address and no order of a set.
"""

import collections
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import itertools
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jvec.extend import is_key, is_traced

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_DEPTH, _BREADTH, _MOST = 40, 200, 10_000  # levels, parts of one value, and values in all
_PLAIN = bool | int | float | complex | str | bytes | range | np.dtype | None


def describe_captures(value: Any) -> dict[str, Any]:
    """`"captures"` has text by name, such as "cosine_decay_schedule.init_value".

    Its `"code"` lists the functions, and compares only between equal `"versions"`.
    """
    names: set[str] = set()
    while (walk := _Walk(value, names)).names != names:  # a helper may read more of an object
        names = walk.names
    versions = {
        f"{name} {getattr(sys.modules.get(name), '__version__', '')}".strip()
        for name in walk.packages
    }
    return {
        "captures": {"code": "+".join(walk.functions)} | walk.values,
        "versions": ", ".join([str(sys.implementation.cache_tag), *sorted(versions)]),
    }


def summarise(array: np.ndarray) -> str:
    """To a few digits, as another machine may compute a model's numbers a little differently."""
    if array.size <= 8:
        return ", ".join(f"{x:.6g}" for x in array.ravel())
    finite = np.where(np.isfinite(array), array, np.sign(np.nan_to_num(array)) * 1e3).ravel()
    weights = np.linspace(1, 2, finite.size)  # so that order matters
    sums = (np.maximum(sign * finite, 0) @ weights for sign in (1, -1))
    return f"{array.shape} with weighted sums {' and -'.join(f'{total:.5g}' for total in sums)}"


class _Walk:
    """One pass over all that a value reaches.

    Of an object or a dict, only what the code names counts. So a function that reads `args.scale`
    stays the same when `args.seed` or `args.resume` changes.
    """

    def __init__(self, root: Any, names: set[str]) -> None:
        self.names = set(names)
        self.functions: dict[str, None] = {}  # in the order in which they were met
        self.packages: set[str] = set()
        self.values: dict[str, str] = {}
        self._repeats = collections.Counter[str]()
        self._seen: dict[Any, Any] = {}  # it holds each object, so that no other gets its id
        self._visit(root, "", 0)

    def _visit(self, value: Any, name: str, depth: int) -> None:
        if (text := _as_text(value)) is not None:
            self._record(name, text)
        elif depth < _DEPTH and self._is_new(value):
            for label, part in itertools.islice(self._parts(value, name), _BREADTH):
                self._visit(part, label.lstrip("."), depth + 1)

    def _record(self, name: str, text: str) -> None:
        name = name.lstrip(".") or "value"
        self._repeats[name] += 1
        count = self._repeats[name]
        self.values[name if count == 1 and name != "code" else f"{name}#{count}"] = text

    def _is_new(self, value: Any) -> bool:
        if id(value) in self._seen or len(self._seen) >= _MOST:
            return False
        self._seen[id(value)] = value
        return True

    def _parts(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, types.FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, types.CellType):  # functions from one factory share these
            if value != types.CellType():
                yield name, value.cell_contents
        elif isinstance(value, types.MethodType):
            yield from ((name, value.__func__), (name, value.__self__))
        elif isinstance(value, functools.partial):
            yield from ((f"{name}.{i}", x) for i, x in enumerate(value.args))
            yield from ((f"{name}.{key}", x) for key, x in sorted(value.keywords.items()))
            yield name, value.func
        elif isinstance(value, Mapping):
            keys = [key for key in value if key in self.names] or list(value)
            yield from sorted(((f"{name}.{_as_text(k)}", value[k]) for k in keys), key=_label)
        elif isinstance(value, tuple | list):
            labels = getattr(value, "_fields", range(len(value)))
            yield from ((f"{name}.{label}", x) for label, x in zip(labels, value, strict=True))
        elif isinstance(value, property):
            yield name, value.fget
        elif (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            yield name, getattr(value, "__wrapped__", wrapped)  # as by jax.jit
        else:
            yield from self._object_parts(value, name)

    def _function_parts(self, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        """A closure goes by its factory's name, which is the one that its user wrote."""
        code, is_own = function.__code__, _is_users(function)
        factory, *inner = code.co_qualname.split(".<locals>.")
        steps = list(_instructions(code))
        self.names |= {x.argval for x in steps if x.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        if is_own:
            self.names |= {x.argval for x in steps if x.opcode in dis.hasconst and _is_word(x)}
            self.functions[f"{code.co_name}#{_digest(steps)}"] = None
        else:
            self.packages.add(str(function.__globals__.get("__name__")).partition(".")[0])
            self.functions[factory] = None
            if not inner:  # its name says it all
                return
        positional = reversed(code.co_varnames[: code.co_argcount])
        read: dict[str, Any] = dict(
            zip(positional, reversed(function.__defaults__ or ()), strict=False)
        )
        read |= function.__kwdefaults__ or {}
        read |= zip(code.co_freevars, function.__closure__ or (), strict=True)
        if is_own:
            loaded = (x.argval for x in steps if x.opname == "LOAD_GLOBAL")
            read |= {x: function.__globals__[x] for x in loaded if x in function.__globals__}
        read.pop("__class__", None)  # which super() uses
        prefix = "" if is_own else f"{factory}."
        yield from ((prefix + key, part) for key, part in read.items())

    def _object_parts(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, types.ModuleType) and not _is_users(value):
            return
        if not isinstance(value, types.ModuleType):
            own_name = inspect.getattr_static(value, "__name__", None)
            kind = value if isinstance(value, type) or inspect.isbuiltin(value) else type(value)
            self.functions[own_name if isinstance(own_name, str) else kind.__name__] = None
        if callable(value) and isinstance(call := type(value).__call__, types.FunctionType):
            yield name, call
        names = [x for x in dir(value) if x in self.names and not x.startswith("__")]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [field.name for field in dataclasses.fields(value)]
            names += [] if set(names) & set(fields) else fields  # it is passed on whole
        for key in names:
            part = inspect.getattr_static(value, key, None)
            if isinstance(part, types.MemberDescriptorType):  # a slot
                part = getattr(value, key, None)
            method = getattr(part, "fget", part)
            is_inherited = key not in getattr(value, "__dict__", ())
            if not (is_inherited and inspect.isroutine(method)) or _is_users(method):
                yield f"{name}.{key}", part


def _as_text(value: Any) -> str | None:
    """None for a value that has parts."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, _PLAIN):
        return str(value)
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(str(_as_text(item)) for item in value))
    if is_key(value) and not is_traced(value):
        return _as_text(jax.random.key_data(value).ravel().tolist())
    if isinstance(value, jax.Array | np.ndarray | np.generic) and not is_traced(value):
        is_real = jax.dtypes.issubdtype(value.dtype, np.floating) or value.dtype.kind in "biu"
        return summarise(np.asarray(value, np.float64)) if is_real else str(value.shape)
    if isinstance(value, tuple | list) and all(isinstance(x, _PLAIN) for x in value):
        text = "x".join(map(str, value))
        return text if len(value) <= 8 else hashlib.sha256(text.encode()).hexdigest()[:8]
    return None


def _label(part: tuple[str, Any]) -> str:
    return part[0]


def _is_word(instruction: dis.Instruction) -> bool:
    return isinstance(instruction.argval, str)


def _is_users(code: Any) -> bool:
    """Whether a function or a module is neither jvec's nor part of an installed library."""
    scope = vars(code) if isinstance(code, types.ModuleType) else getattr(code, "__globals__", {})
    package = str(scope.get("__name__", "builtins")).partition(".")[0]
    is_installed = str(scope.get("__file__")).startswith(_LIBRARIES)
    return not (is_installed or package == "jvec" or package in sys.stdlib_module_names)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and comprehensions inside it."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from _instructions(instruction.argval)
        else:
            yield instruction


def _digest(steps: list[dis.Instruction]) -> str:
    """Comments, layout and the names of local variables do not count."""
    words = []
    for step in steps:
        if step.opcode in dis.hasconst or step.opcode in dis.hasname:
            words.append(_as_text(step.argval) or repr(step.argval))
        elif step.opname not in ("NOP", "EXTENDED_ARG", "PUSH_NULL"):
            words.append(step.opname if step.opcode in dis.hasjrel else f"{step.opname} {step.arg}")
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:8]
