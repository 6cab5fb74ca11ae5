"""Pass 3: which nodes run, in what order, and in which loops."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jvec._kernel.graph import Branch, Loop, Node, Scope
from jvec._kernel.scalarize import Scalars

_IN_MEMORY = ("constant", "input", "variable", "join", "fold")  # whole, never in a loop's register
_WORTH_A_BRANCH = 24  # operations
_ASSUMED_TRIPS = 8  # of a loop, for estimates


class Sweep(NamedTuple):
    """One loop over rows of the same size."""

    size: int
    nodes: list[Node]


class Nested(NamedTuple):
    scope: Branch | Loop
    steps: list["Step"]


Step = Node | Sweep | Nested


@dataclasses.dataclass
class Schedule:
    setup: list[Step]  # what is the same for every world and step
    steps: list[Step]
    live: set[Node]
    stored: set[Node]  # what is read where its register does not reach


def schedule(
    program: Scalars, results: Sequence[Node], carried: dict[Node, Node], shared: Iterable[Node]
) -> Schedule:
    """`carried` maps an input to its next value, which is computed only if the input is read."""
    live = _reachable(results, carried)
    invariant = {*shared}
    hoisted = Scope(None)
    for node in sorted(live, key=lambda node: node.number):
        if node.op not in ("input", "variable") and invariant.issuperset(node.args):
            invariant.add(node)
            hoisted.items.append(node)
    setup, steps = _order(hoisted, live), _order(program.root, live - invariant)

    stored: set[Node] = set()
    _find_stored(setup, set(), stored)
    in_registers = _find_stored(steps, set(), stored)
    for node in (*results, *(carried[node] for node in carried if node in live)):
        stored.update({node} - in_registers)
    return Schedule(setup, steps, live, stored)


def work(steps: list[Step]) -> int:
    """Roughly how many instructions `steps` run."""
    total = 0
    for step in steps:
        if isinstance(step, Nested):
            total += work(step.steps) * (_ASSUMED_TRIPS if isinstance(step.scope, Loop) else 1)
        else:
            total += step.size * (len(step.nodes) if isinstance(step, Sweep) else 1)
    return total


def _reachable(results: Sequence[Node], carried: dict[Node, Node]) -> set[Node]:
    live: set[Node] = set()
    pending = list(results)
    while pending:
        if (node := pending.pop()) in live:
            continue
        live.add(node)
        pending += node.args
        if node in carried:
            pending.append(carried[node])
        if isinstance(scope := node.scope, Loop) and node.op == "variable":
            pending.append(scope.updates[node.number - scope.variables[0].number])
        while scope.parent is not None:
            assert isinstance(scope, Branch | Loop)
            pending.append(scope.mask if isinstance(scope, Branch) else scope.variables[0])
            scope = scope.parent
    return live


def _sweep_size(item: Node | Nested) -> int | None:
    """The length of the loop that computes `item`, if one does."""
    if isinstance(item, Node) and item.op == "fold":
        return item.args[1].size
    is_swept = isinstance(item, Node) and item.size > 1 and item.op not in _IN_MEMORY
    return item.size if isinstance(item, Node) and is_swept else None


def _order(scope: Scope, live: set[Node]) -> list[Step]:
    """Split a scope into stages: scalars and inner scopes, and then a sweep for each row size."""
    items = list(_live_items(scope, live))
    owner = {node: i for i, item in enumerate(items) for node in _defined(item)}
    sizes = list(map(_sweep_size, items))

    # For each item: those that it reads, and whether their sweep must be over first.
    needs = [
        [
            (owner[node], sizes[owner[node]] is not None and not _in_step(item, node))
            for node in _read(item, live)
            if owner.get(node, i) != i
        ]
        for i, item in enumerate(items)
    ]
    stages: list[int] = []
    for reads in needs:
        stages.append(max((stages[j] + wait for j, wait in reads), default=0))
    # Compute a row as late as its readers allow, so that it more often shares their loop.
    latest: dict[int, int] = {}
    for i, item in reversed(list(enumerate(items))):
        if sizes[i] and isinstance(item, Node) and item.op != "fold":
            stages[i] = latest.get(i, stages[i])
        for j, wait in needs[i]:
            latest[j] = min(latest.get(j, stages[i]), stages[i] - wait)

    groups = collections.defaultdict(list)
    for item, stage, size in zip(items, stages, sizes, strict=True):
        groups[stage, size or 0].append(item)
    steps: list[Step] = []
    for (_, size), members in sorted(groups.items()):
        steps += [Sweep(size, members)] if size else members  # type: ignore[arg-type]
    return steps


def _live_items(scope: Scope, live: set[Node]) -> Iterator[Node | Nested]:
    for item in scope.items:
        if isinstance(item, Node):
            if item in live and item.op != "constant":
                yield item
        elif steps := _order(item, live):
            assert isinstance(item, Branch | Loop)
            if isinstance(item, Branch) and work(steps) < _WORTH_A_BRANCH:
                yield from _live_items(item, live)
            else:
                yield Nested(item, steps)


def _in_step(reader: Node | Nested, row: Node) -> bool:
    """Whether `reader` needs each element of `row` only as one loop computes them both."""
    if not isinstance(reader, Node) or row.op in _IN_MEMORY:
        return False
    is_source = reader.op == "take" and reader.args[0] is row
    return not is_source and _sweep_size(reader) == row.size


def _defined(step: Step) -> Iterator[Node]:
    if isinstance(step, Nested):
        for inner in step.steps:
            yield from _defined(inner)
    else:
        yield from step.nodes if isinstance(step, Sweep) else [step]


def _read(item: Node | Nested, live: set[Node]) -> Iterator[Node]:
    for node in _defined(item):
        yield from node.args
    if isinstance(item, Nested):
        yield from _controls(item, live)


def _controls(nested: Nested, live: set[Node]) -> Iterator[Node]:
    """The masks and updates that a scope and those inside it read."""
    if isinstance(scope := nested.scope, Branch):
        yield scope.mask
    else:
        yield from (u for v, u in zip(scope.variables, scope.updates, strict=True) if v in live)
    for step in nested.steps:
        if isinstance(step, Nested):
            yield from _controls(step, live)


def _find_stored(steps: list[Step], in_registers: set[Node], stored: set[Node]) -> set[Node]:
    """Add to `stored` what `steps` read from memory. Return what is in registers after them."""
    for step in steps:
        if isinstance(step, Sweep):
            _find_stored([*step.nodes], set(in_registers), stored)
        elif isinstance(step, Nested):
            inside = _find_stored(step.steps, set(in_registers), stored)
            if isinstance(step.scope, Branch):
                stored.update({step.scope.mask} - in_registers)
            else:
                stored.update(set(step.scope.updates) - inside)
        else:
            stored.update(arg for arg in step.args if arg not in in_registers)
            stored.update(step.args[:1] * (step.op == "take"))
            in_registers.add(step)
    return in_registers
