"""The user's modules, which define or register environments and algorithms."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from jvec._cli.files import read_toml
from jvec.learn import _own_code, _registry

Imports = Annotated[
    tuple[str, ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(
        name="import",
        metavar="MODULE",
        help="A module or .py file of yours that the command may use. Repeatable.",
    ),
]
"""For the help. The modules are imported before the flags are declared, as they may add some."""


def import_modules(arguments: Sequence[str] | None) -> None:
    """Those of `--import`, of `--algorithm module:name`, and of the project's pyproject.toml."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="names", action="append", nargs="?", default=[])
    parser.add_argument("--algorithm", nargs="?")
    given = parser.parse_known_args(arguments)[0]
    for name in filter(None, given.names):
        _import(name, Path(), f"--import {name}")
    projects = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    project = next(filter(Path.is_file, projects), None)
    if project and b"jvec" in project.read_bytes():  # another project's faults are not ours
        names = read_toml(project).get("tool", {}).get("jvec", {}).get("imports", [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f'{project}: [tool.jvec] imports must be a list, such as ["walk"]')
        for name in names:
            _import(name, project.parent, f"importing {name} for {project}")
    if given.algorithm and (
        ":" in given.algorithm or given.algorithm in _registry.list_algorithms()
    ):
        _registry.find_algorithm(in_working_folder(given.algorithm))


def in_working_folder(name: str) -> str:
    """Let a "module:name" that the user typed be found in the working folder."""
    if ":" in name:
        _search_in(Path())
    return name


def _import(name: str, root: Path, doing: str) -> None:
    path = root / name
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (root, name)
    _search_in(folder)
    try:
        _own_code.allow(module)
    except (ImportError, SyntaxError) as error:
        raise ImportError(f"{doing} failed: {error}") from error


def _search_in(folder: Path) -> None:
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, place)
