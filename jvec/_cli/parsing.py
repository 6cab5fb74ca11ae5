"""Parsing the command line with tyro, with its errors on one line like all the others."""

import contextlib
import functools
import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tyro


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


def _deferred(command: Any) -> Any:
    @functools.wraps(command)
    def bind(*arguments: Any, **options: Any) -> Callable[[], None]:
        return functools.partial(command, *arguments, **options)

    return bind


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
