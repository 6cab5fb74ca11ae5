"""`--import`: the user's modules, which register environments and algorithms."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

Imports = Annotated[
    tuple[str, ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(
        name="import",
        metavar="MODULE",
        help="A module or .py file that registers your environments or algorithms. Repeatable.",
        help_behavior_hint="",
    ),
]
"""For the help. The modules are imported before the flags are declared, as they may add some."""


def import_modules(arguments: Sequence[str] | None) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="names", action="append", nargs="?", default=[])
    for name in filter(None, parser.parse_known_args(arguments)[0].names):
        path = Path(name)
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
        if (place := str(folder.resolve())) not in sys.path:
            sys.path.insert(0, place)
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ImportError(f"--import {name} failed: {error}") from error
