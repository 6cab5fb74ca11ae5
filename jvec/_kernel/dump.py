"""The IR as text. With `JVEC_DUMP=FOLDER`, each pass writes its result there."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from jvec._kernel.graph import Branch, Loop, Node, Scope
from jvec._kernel.ops import IN_MEMORY
from jvec._kernel.places import Places
from jvec._kernel.scalarize import Scalars
from jvec._kernel.schedule import Schedule, Statement, Sweep

_VARIABLE = "JVEC_DUMP"
_SHOWN = 8  # elements of a constant


def save(digest: str, name: str, render: Callable[[], str]) -> None:
    """Write `render()` into the program's folder, if dumps are on."""
    if folder := os.environ.get(_VARIABLE):
        text, path = render(), Path(folder, digest[:12], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        variant = hashlib.sha256(text.encode()).hexdigest()[:6]  # a program may have many calls
        path.with_stem(f"{path.stem}-{variant}").write_text(text + "\n", "utf-8")


def format_graph(program: Scalars) -> str:
    return "\n".join([*_scope(program.root), f"return {_operands(program.outputs)}"])


def format_schedule(plan: Schedule, places: Places) -> str:
    shared = sorted(plan.shared & plan.live, key=lambda node: node.number)
    setup = [*map(format_node, shared), *_statements(plan.setup, plan, places)]
    body = [*_statements(plan.body, plan, places), *_updates(plan.carried.items(), plan.live)]
    results = f"return {_operands(plan.results)}"
    return "\n".join([*_block("setup", setup), *_block("step", body), results])


def format_node(node: Node) -> str:
    """It takes broken nodes too, as the verifier's errors quote it."""
    words = [f"%{node.number}: {format_type(node)} =", node.op.name.lower()]
    if isinstance(node.payload, np.ndarray):
        words.append(_values(node.payload))
    elif node.payload is not None:
        words.append(getattr(node.payload, "name", repr(node.payload)).lower())
    return " ".join([*words, _operands(node.args)]).rstrip()


def format_type(node: Node) -> str:
    return f"{node.dtype.value}[{node.size}]" if node.size != 1 else node.dtype.value


def _scope(scope: Scope) -> Iterator[str]:
    for item in scope.items:
        if isinstance(item, Scope):
            yield from _nested(item, _scope(item), None)
        elif not item.is_constant:
            yield format_node(item)


def _statements(statements: Iterable[Statement], plan: Schedule, places: Places) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, Node):
            is_stored = statement in plan.stored and statement.op not in IN_MEMORY
            home = places.hosts.get(statement) or places.owners.get(statement)
            note = f"  # in %{home.number}" if home else "  # stored" * is_stored
            yield format_node(statement) + note
        elif isinstance(statement, Sweep):
            yield from _block(f"sweep {statement.size}", _statements(statement.nodes, plan, places))
        else:
            yield from _nested(
                statement.scope, _statements(statement.body, plan, places), plan.live
            )


def _nested(scope: Scope, lines: Iterable[str], live: Collection[Node] | None) -> Iterator[str]:
    if isinstance(scope, Branch):
        return _block(f"if any {_operand(scope.mask)}", lines)
    assert isinstance(scope, Loop)
    updates = _updates(zip(scope.variables, scope.updates, strict=False), live)
    return _block(f"while any {_operands(scope.variables[:1])}", [*lines, *updates])


def _updates(pairs: Iterable[tuple[Node, Node]], live: Collection[Node] | None) -> Iterator[str]:
    for old, new in pairs:
        if live is None or old in live:
            yield f"next {_operand(old)} = {_operand(new)}"


def _block(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"{title}:"
    yield from (f"  {line}" for line in lines)


def _operands(nodes: Iterable[Node | None]) -> str:
    return ", ".join("empty" if node is None else _operand(node) for node in nodes)


def _operand(node: Node) -> str:
    """A constant is written out where it is read."""
    return _values(node.payload) if isinstance(node.payload, np.ndarray) else f"%{node.number}"


def _values(values: np.ndarray) -> str:
    shown = " ".join(map(str, values.flat[:_SHOWN])) + " ..." * (values.size > _SHOWN)
    return shown if values.size == 1 else f"[{shown}]"
