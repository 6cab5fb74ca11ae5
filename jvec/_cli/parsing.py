"""Parsing the command line with tyro, with its errors on one line like all the others."""

import contextlib
import dataclasses
import functools
import inspect
import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro

_METAVARS = {int: "INT", float: "FLOAT", str: "NAME", Path: "PATH"}
_PATHS_AS_TEXT = ("against", "config", "out", "seeds", "source", "versus")


def parse(commands: Mapping[str, Any], arguments: Sequence[str] | None) -> Callable[[], None]:
    """The chosen command, with its arguments bound."""
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.extras.subcommand_cli_from_dict(
                {name: _deferred(command) for name, command in commands.items()},
                prog="jvec",
                description="Reinforcement-learning environments as pure JAX functions.",
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff,),
            )
    except SystemExit as exit:
        if not exit.code:  # --help
            raise
        raise ValueError(f"{_summarise(complaint.getvalue())}. See --help") from None


def redeclare(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> Any:
    """`function`, with other parameters for the parser to read."""

    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options)

    call.__name__, call.__doc__ = function.__name__, function.__doc__
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(call)["__signature__"] = inspect.Signature(parameters)
    return call


def _deferred(command: Any) -> Any:
    @functools.wraps(command)
    def bind(*arguments: Any, **options: Any) -> Callable[[], None]:
        given = signature.bind(*arguments, **options)
        given.arguments |= {name: _expand_home(name, x) for name, x in given.arguments.items()}
        return functools.partial(command, *given.args, **given.kwargs)

    signature = inspect.signature(command)
    return redeclare(bind, list(map(_in_plain_words, signature.parameters.values())))


def _expand_home(name: str, value: Any) -> Any:
    """A shell leaves the ~ of --out=~/runs as it is, and that of a quoted path."""
    if isinstance(value, list):
        return [_expand_home(name, item) for item in value]
    if isinstance(value, Path):
        return Path(os.path.expanduser(value))
    return os.path.expanduser(value) if isinstance(value, str) and name in _PATHS_AS_TEXT else value


def _in_plain_words(parameter: inspect.Parameter) -> inspect.Parameter:
    """Show a type and a default as a person would write them. Its own annotations prevail."""
    kind, own, default = parameter.annotation, list[Any](), parameter.default
    if get_origin(kind) is Annotated:
        kind, *own = get_args(kind)
    if dataclasses.is_dataclass(kind):
        return parameter
    is_unsaid = default in (None, (), parameter.empty) or default is False
    metavar = parameter.name.upper() if parameter.kind is parameter.POSITIONAL_ONLY else None
    plain = tyro.conf.arg(
        metavar=None if kind is bool else _metavar(kind, metavar),
        help_behavior_hint="" if is_unsaid else f"By default {default}.",
    )
    return parameter.replace(annotation=Annotated[kind, plain, *own])


def _metavar(kind: Any, name: str | None) -> str:
    parts = [part for part in get_args(kind) if part not in (type(None), ...)]
    if get_origin(kind) is Literal:
        return "|".join(parts)
    if get_origin(kind) in (list, tuple):
        return f"{_metavar(parts[0], name and name.removesuffix('S'))} ..."
    return _metavar(parts[0], name) if parts else name or _METAVARS[kind]


def _summarise(panel: str) -> str:
    """tyro draws a box with a title, the fault, and then a ruled section for each kind of hint."""
    body = re.sub(r"\x1b\[[0-9;]*m|[│╰╯]", "", panel).strip().partition("\n")[2]
    sections = filter(str.strip, re.split("[-─]{5,}", body))  # it draws in ASCII outside UTF-8
    fault, *hints = [" ".join(section.split()).rstrip(".") for section in sections] or [panel]
    for hint in hints:
        if hint.startswith("Available"):
            fault += f". {hint}"
        elif hint.startswith("Perhaps") and (flag := re.search(r"--\w[\w-]*", hint)):
            fault += f" (perhaps {flag[0]})"
    return fault
