"""A flag of `jvec train` for each option of each registered algorithm."""

import ast
import dataclasses
import functools
import inspect
import itertools
import textwrap
from collections.abc import Callable
from typing import Annotated, Any

import tyro

from jvec._cli.parsing import redeclare
from jvec.extend import public_fields
from jvec.learn.extend import ALGORITHMS

_METAVARS = {tuple: "INT [INT ...]", bool: "{true,false}", int: "INT", float: "FLOAT"}


def with_learner_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with a dataclass of those flags as the type of its last parameter."""
    *others, last = inspect.signature(command).parameters.values()
    flags = _declare([parameter.name for parameter in others])
    kind: Any = Annotated[flags, tyro.conf.arg(name="")]
    return redeclare(command, [*others, last.replace(annotation=kind, default=flags())])


def _declare(taken: list[str]) -> Any:
    """The flags take text, so that "not given" differs from None."""
    owners: dict[str, dict[str, Any]] = {}
    for name, entry in ALGORITHMS.items():
        for field in public_fields(entry.cls):
            if field.name not in taken and "no_flag" not in field.metadata:
                owners.setdefault(field.name, {})[name] = field
    fields = []
    for option, users in owners.items():
        kinds = [type(field.default) for field in users.values()]
        kind = tuple if tuple in kinds else kinds[0]
        classes = (cls for name in users for cls in ALGORITHMS[name].cls.__mro__)
        note = next(filter(None, (_field_notes(cls).get(option) for cls in classes)), "")
        scope = f" For {', '.join(users)}." * (len(users) < len(ALGORITHMS))
        flag = tyro.conf.arg(
            metavar=_METAVARS.get(kind, "NAME"), help=(note + scope).strip(), help_behavior_hint=""
        )
        text: Any = tuple[str, ...] if kind is tuple else str
        annotation: Any = Annotated[text | None, tyro.conf.DisallowNone, flag]
        fields.append((option, annotation, dataclasses.field(default=None)))
    about = "The learner's options. By default, those that were tuned for the environment."
    return dataclasses.make_dataclass(
        "LearnerFlags", fields, namespace={"__doc__": about}, frozen=True
    )


@functools.cache
def _field_notes(cls: type) -> dict[str, str]:
    """The string under each field, which Python does not keep."""
    if not inspect.get_annotations(cls):
        return {}
    try:
        body: Any = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, TypeError):  # it has no source file
        return {}
    return {
        field.target.id: str(note.value.value)
        for field, note in itertools.pairwise(body.body)
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
        if isinstance(note, ast.Expr) and isinstance(note.value, ast.Constant)
    }
