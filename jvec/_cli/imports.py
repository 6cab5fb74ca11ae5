"""The user's modules, which define or register environments and algorithms.

A folder of runs that somebody sent may look just like the user's project, pyproject.toml and all.
So a file in it never decides that code is imported: the user must have named that module there.
"""

import argparse
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import platformdirs
import tyro

import jvec
from jvec._cli.files import read_toml
from jvec.learn import list_algorithms
from jvec.learn.extend import (
    NeedsCode,
    allow,
    find_algorithm,
    holds_run_files,
    is_written_by_jvec,
    load_stored,
)

_OPEN_NO_RUN = ("bench", "check", "list", "sweep", "train")  # unless they resume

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


class _Module(NamedTuple):
    name: str
    folder: Path
    is_local: bool
    """Whether it is taken from that folder, rather than installed."""

    @property
    def mark(self) -> Path:
        """An empty file, which says that the user has named it. It lies outside every project."""
        key = os.fsencode(f"{self.folder}\n{self.name.partition('.')[0]}\n{self.is_local}")
        return platformdirs.user_state_path("jvec") / "named" / hashlib.sha256(key).hexdigest()


def import_modules(arguments: Sequence[str]) -> None:
    """Those of `--import`, of `--algorithm module:name`, and of the project's pyproject.toml."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="names", action="append", nargs="?", default=[])
    parser.add_argument("--algorithm", nargs="?")
    given = parser.parse_known_args(arguments)[0]
    for name in filter(None, given.names):
        _import(_find(name, Path()), f"--import {name}")
    opens_runs = not arguments or arguments[0] not in _OPEN_NO_RUN or "--resume" in arguments
    _import_for_project(opens_runs)
    if given.algorithm and (":" in given.algorithm or given.algorithm in list_algorithms()):
        find_algorithm(in_working_folder(given.algorithm))


def in_working_folder(name: str) -> str:
    """Let a "module:name" that the user typed be found in the working folder."""
    if ":" in name:
        _accept(_find(name.partition(":")[0], Path()))
    return name


def check_named_code(file: Path, names: Iterable[Any]) -> None:
    """The user answers for a `--config` file's "module:name", but not if it came with a run."""
    if not is_written_by_jvec(file) and not (
        file.name in ("options.toml", "sweep.toml") and _holds_runs(file.parent)
    ):
        return
    for name in filter(_is_code, names := list(names)):
        if (module := _find(name.partition(":")[0], Path())).mark.exists():
            _import(module, f"importing {module.name} for {file}")
    check_allowed(str(file), names)


def check_allowed(subject: str, names: Iterable[Any]) -> None:
    """Refuse a stored "module:name" whose module the user has not allowed."""
    for name in filter(_is_code, names):
        try:
            load_stored(name)
        except NeedsCode as code:
            advice = f"add --import {code.module}" if code.module else "name it yourself"
            raise ValueError(f"{subject} uses {name}; {advice}") from None


@contextlib.contextmanager
def safe_children() -> Iterator[None]:
    """Keep a simulator's worker from importing out of the working folder as it starts.

    Until it has our path, it imports only standard modules, and `pickle` looks for Jython's `org`.
    A simulator's own scripts would inherit the variable, so it is set only where it matters.
    """
    if {name.partition(".")[0] for name in os.listdir()}.isdisjoint(
        {*sys.stdlib_module_names, "org"}
    ):
        yield
        return
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        del os.environ["PYTHONSAFEPATH"]
        os.environ |= {} if before is None else {"PYTHONSAFEPATH": before}


def _is_code(name: Any) -> bool:
    return isinstance(name, str) and ":" in name and name not in jvec.list_envs()


def _import_for_project(opens_runs: bool) -> None:
    """New work in a project that holds no run counts as naming the modules that it lists."""
    projects = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    project = next(filter(Path.is_file, projects), None)
    if not project or b"jvec" not in project.read_bytes():  # another project's faults are not ours
        return
    names = read_toml(project).get("tool", {}).get("jvec", {}).get("imports", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f'{project}: [tool.jvec] imports must be a list, such as ["walk"]')
    for name in names:
        module = _find(name, project.parent)
        if module.mark.exists() or not (opens_runs or _holds_runs(project.parent)):
            _import(module, f"importing {name} for {project}")
        else:
            warnings.warn(
                f"{project} lists {name}, which stays unimported, as it may have come with "
                f"somebody's runs; if it is yours, give --import {name} once in that folder",
                stacklevel=2,
            )


def _find(name: str, root: Path) -> _Module:
    """A module, or a .py file. It imports nothing."""
    if (path := root / os.path.expanduser(name)).suffix == ".py":
        return _Module(path.stem, path.parent.resolve(), True)
    local, package = _Module(name, root.resolve(), True), name.partition(".")[0]
    if not package or not importlib.machinery.PathFinder.find_spec(package, [str(local.folder)]):
        return local._replace(is_local=False)
    if str(local.folder) in sys.path or local.mark.exists():
        return local
    if package in sys.modules:
        return local._replace(is_local=False)
    # Beside runs, a module may have been sent to stand in for the installed one of its name.
    is_installed = importlib.util.find_spec(package) is not None
    return local._replace(is_local=not (is_installed and _holds_runs(root)))


def _holds_runs(folder: Path) -> bool:
    return holds_run_files(folder)


def _accept(module: _Module) -> None:
    """Only a folder that has the module is searched, as its other files could shadow libraries."""
    if module.is_local and str(module.folder) not in sys.path:
        sys.path.insert(0, str(module.folder))
    with contextlib.suppress(OSError):  # without a home to write in, --import is needed each time
        module.mark.parent.mkdir(parents=True, exist_ok=True)
        module.mark.touch()


def _import(module: _Module, doing: str) -> None:
    _accept(module)
    try:
        allow(module.name)
    except (ImportError, SyntaxError) as error:
        raise ImportError(f"{doing} failed: {error}") from error
