"""Print the API page. It reads the source without running it, so it needs no optional package."""

import ast
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADING = """# API

Every public name, with the start of its docstring. `help()` has the rest, and the fields of
classes. `jvec.envs` is in the [catalogue](environments/catalogue.md). `make docs` writes this."""
PAGES = {
    "jvec": "concepts.md",
    "jvec.random": "writing-environments.md",
    "jvec.physics": "physics.md",
    "jvec.testing": "writing-environments.md",
    "jvec.trajectories": "trajectories.md",
    "jvec.wrappers": "wrappers.md",
    "jvec.learn": "training.md",
    "jvec.learn.replay": "replay.md",
    "jvec.learn.curricula": "curricula.md",
    "jvec.learn.networks": "extending.md",
    "jvec.dense": "dense.md",
    "jvec.search": "games.md",
    "jvec.interop": "coming-from.md",
    "jvec.interop.host": "interop/host-simulators.md",
    "jvec.extend": "extending.md",
    "jvec.typing": "extending.md",
}
Definition = ast.FunctionDef | ast.ClassDef | ast.Constant  # the last is the string under a name


def parse(module: str) -> ast.Module:
    path = ROOT.joinpath(*module.split("."))
    return ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    )


def exports(module: str) -> list[str]:
    assignments = (node for node in parse(module).body if isinstance(node, ast.Assign))
    return next(ast.literal_eval(a.value) for a in assignments if "__all__" in ast.unparse(a))


def find(module: str, name: str) -> Definition | None:
    """Follow imports to the definition of `name`; None if it is a module."""
    tree = parse(module)
    for node in reversed(tree.body):  # the last, after any overloads
        if isinstance(node, Definition) and node.name == name:
            return node
    for node, note in itertools.pairwise(tree.body):
        if isinstance(note, ast.Expr) and re.match(rf"{name}(: \w+)? =", ast.unparse(node)):
            return note.value
    for node in ast.walk(tree):
        is_elsewhere = isinstance(node, ast.ImportFrom) and node.module != module
        if is_elsewhere and name in [alias.name for alias in node.names]:
            return find(node.module, name)
    return None


def signature(function: ast.FunctionDef) -> str:
    if any("property" in ast.unparse(decorator) for decorator in function.decorator_list):
        return ""
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(function.args).removeprefix('self').removeprefix(', ')})"


def row(name: str, node: Definition) -> str:
    summary = " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())
    return f"| `{name}` | {summary} |"


def rows(name: str, node: Definition) -> Iterator[str]:
    if isinstance(node, ast.Constant):
        yield f"| `{name}` | {' '.join(node.value.split())} |"
        return
    if isinstance(node, ast.FunctionDef):
        yield row(node.name + signature(node), node)
        return
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    yield row(node.name + (signature(methods["__init__"]) if "__init__" in methods else ""), node)
    for name, method in methods.items():
        if not name.startswith("_") and ast.get_docstring(method):
            yield row(f"{node.name}.{name}{signature(method)}", method)


print(HEADING)
for module, page in PAGES.items():
    print(f"\n## [`{module}`]({page})\n\n| Name | Summary |\n|---|---|")
    for name in exports(module):
        if definition := find(module, name):
            print(*rows(name, definition), sep="\n")
