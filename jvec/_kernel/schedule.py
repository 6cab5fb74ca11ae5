"""Pass 3: which nodes run, in what order, and in which loops."""

import collections
import dataclasses
import heapq
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from jvec._kernel.graph import Branch, Loop, Node, Scope
from jvec._kernel.ops import ASSIGNED, IN_MEMORY, OVERWRITES, WRITES, Op
from jvec._kernel.scalarize import Scalars
from jvec._kernel.writes import LARGE

_WORTH_A_BRANCH = 24  # operations
_STORE = 24  # instructions, to store each lane at its own index
_ASSUMED_TRIPS = 8  # of a loop, for estimates


class Sweep(NamedTuple):
    """One loop over rows of the same size."""

    size: int
    nodes: list[Node]


class Nested(NamedTuple):
    scope: Branch | Loop
    body: list["Statement"]


Statement = Node | Sweep | Nested


@dataclasses.dataclass
class Schedule:
    setup: list[Statement]  # what is the same for every world and step
    body: list[Statement]
    live: set[Node]
    stored: set[Node]  # what is read where its register does not reach
    shared: set[Node]  # the inputs that `setup` may read
    uniform: set[Node]  # what is the same in all lanes
    results: Sequence[Node]
    carried: dict[Node, Node]  # each live input's next value


def schedule(
    program: Scalars, results: Sequence[Node], carried: dict[Node, Node], shared: Collection[Node]
) -> Schedule:
    """`carried` maps an input to its next value, which is computed only if the input is read."""
    live = _reachable(results, carried)
    carried = {old: new for old, new in carried.items() if old in live}
    invariant = {*shared}
    hoisted = Scope(None)
    for node in sorted(live, key=lambda node: node.number):
        if node.op not in ASSIGNED and invariant.issuperset(node.args):
            invariant.add(node)
            hoisted.items.append(node)
    setup, body = _order(hoisted, live), _order(program.root, live - invariant)

    stored: set[Node] = set()
    _find_stored(setup, set(), stored)
    in_registers = _find_stored(body, set(), stored)
    stored |= {*results, *carried.values()} - in_registers
    uniform = live - _varying(live, invariant)
    return Schedule(setup, body, live, stored, {*shared}, uniform, results, carried)


def work(body: list[Statement]) -> int:
    """Roughly how many instructions `body` runs."""
    total = 0
    for statement in body:
        if isinstance(statement, Nested):
            trips = _ASSUMED_TRIPS if isinstance(statement.scope, Loop) else 1
            total += trips * work(statement.body)
        elif isinstance(statement, Node) and statement.op is Op.PUT:
            total += _STORE * statement.args[1].size
        else:
            total += statement.size * (len(statement.nodes) if isinstance(statement, Sweep) else 1)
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
        if node.op is Op.VARIABLE:
            pending.append(_update_of(node))
        scope = node.scope
        while scope.parent is not None:
            assert isinstance(scope, Branch | Loop)
            pending.append(scope.mask if isinstance(scope, Branch) else scope.variables[0])
            scope = scope.parent
    return live


def _update_of(variable: Node) -> Node:
    loop = variable.scope
    assert isinstance(loop, Loop)
    return loop.updates[variable.number - loop.variables[0].number]


def _varying(live: set[Node], invariant: set[Node]) -> set[Node]:
    """What depends on a world's own inputs."""
    readers = collections.defaultdict(list)
    for node in live:
        for arg in (*node.args, _update_of(node)) if node.op is Op.VARIABLE else node.args:
            readers[arg].append(node)
    found, pending = set(), [x for x in live - invariant if x.op is Op.INPUT]
    while pending:
        found.add(node := pending.pop())
        pending += readers.pop(node, ())
    return found


def sweep_size(item: Node | Nested) -> int | None:
    """The length of the loop that computes `item`, if one does."""
    if not isinstance(item, Node):
        return None
    if item.op in IN_MEMORY:
        return item.args[1].size if item.op is Op.FOLD else None
    return item.size if item.size > 1 else None


def _order(scope: Scope, live: set[Node]) -> list[Statement]:
    """Split a scope into stages: scalars and inner scopes, and then a sweep for each row size."""
    items = list(_live_items(scope, live))
    owner = {node: i for i, item in enumerate(items) for node in _defined(item)}
    sizes, reads = list(map(sweep_size, items)), [list(_read(item, live)) for item in items]

    # For each item: those that must come first, and whether their sweep must be over too.
    needs = [
        [
            (owner[node], sizes[owner[node]] is not None and not _in_step(item, node))
            for node in reads[i]
            if owner.get(node, i) != i
        ]
        for i, item in enumerate(items)
    ]
    rivals = _other_readers(items, reads)
    order = _writes_last(needs, rivals) if rivals else range(len(items))
    stages: dict[int, int] = {}
    for i in order:
        needs[i] += [(j, sizes[j] is not None) for j in rivals.get(i, ()) if j in stages]
        stages[i] = max((stages[j] + wait for j, wait in needs[i]), default=0)
    # Compute a row as late as its readers allow, so that it more often shares their loop.
    latest: dict[int, int] = {}
    for i in reversed(order):
        if sizes[i] and isinstance(item := items[i], Node) and item.op is not Op.FOLD:
            stages[i] = latest.get(i, stages[i])
        for j, wait in needs[i]:
            latest[j] = min(latest.get(j, stages[i]), stages[i] - wait)

    groups = collections.defaultdict(list)
    for i in order:
        groups[stages[i], sizes[i] or 0].append(items[i])
    body: list[Statement] = []
    for (_, size), members in sorted(groups.items()):
        body += [Sweep(size, members)] if size else _spare_registers(members)  # type: ignore[arg-type]
    return body


def _other_readers(items: list[Node | Nested], reads: list[list[Node]]) -> dict[int, set[int]]:
    """For each item that could overwrite a large row, the other items that read it."""
    readers = collections.defaultdict(set)
    for i, nodes in enumerate(reads):
        for node in nodes:
            if node.size > LARGE:
                readers[node].add(i)
    found: dict[int, set[int]] = {}
    for i, item in enumerate(items if readers else ()):
        for node in _defined(item):
            if (
                node.op in OVERWRITES
                and node.size > LARGE
                and (node is not item or node.op in WRITES)
            ):
                found[i] = found.get(i, set()) | (readers[node.args[0]] - {i})
    return found


def _writes_last(needs: list[list[tuple[int, bool]]], rivals: dict[int, set[int]]) -> list[int]:
    """An order in which an item waits for its `rivals`, unless nothing else can run."""
    waiting, followers = [len(each) for each in needs], collections.defaultdict(list)
    for i, each in enumerate(needs):
        for j, _ in each:
            followers[j].append(i)
    done: dict[int, None] = {}
    ready, held = [i for i, count in enumerate(waiting) if not count], list[int]()
    while ready or held:
        if not ready:
            held.remove(i := min(held, key=lambda i: (not done.keys() >= rivals[i], i)))
        elif not done.keys() >= rivals.get(i := heapq.heappop(ready), set()):
            held.append(i)
            continue
        done[i] = None
        for j in followers[i]:
            waiting[j] -= 1
            if not waiting[j]:
                heapq.heappush(ready, j)
    return list(done)


def _spare_registers(items: list[Node | Nested]) -> Iterator[Statement]:
    """Reorder the nodes between inner scopes and writes, which keep their places.

    An array's elements come one operation at a time, so they would all wait in memory for the next.
    """
    nodes: list[Node] = []
    for item in items:
        if isinstance(item, Node) and item.op not in WRITES:
            nodes.append(item)
        else:
            yield from _beside_readers(nodes)
            yield item
            nodes = []
    yield from _beside_readers(nodes)


def _beside_readers(nodes: list[Node]) -> list[Node]:
    """Move each node that is read once to just before its reader."""
    reads = collections.Counter(arg for node in nodes for arg in set(node.args))
    read_once = {node for node in nodes if reads[node] == 1}
    backwards, pending = [], [node for node in nodes if node not in read_once]
    while pending:
        backwards.append(node := pending.pop())
        pending += sorted(read_once.intersection(node.args), key=lambda arg: arg.number)
    return backwards[::-1]


def _live_items(scope: Scope, live: set[Node]) -> Iterator[Node | Nested]:
    for item in scope.items:
        if isinstance(item, Node):
            if item in live and not item.is_constant:
                yield item
        elif body := _order(item, live):
            assert isinstance(item, Branch | Loop)
            if isinstance(item, Branch) and work(body) < _WORTH_A_BRANCH:
                yield from _live_items(item, live)
            else:
                yield Nested(item, body)


def _in_step(reader: Node | Nested, row: Node) -> bool:
    """Whether `reader` needs each element of `row` only as one loop computes them both."""
    if not isinstance(reader, Node) or row.op in IN_MEMORY:
        return False
    is_source = reader.op is Op.TAKE and reader.args[0] is row
    return not is_source and sweep_size(reader) == row.size


def _defined(statement: Statement) -> Iterator[Node]:
    if isinstance(statement, Nested):
        for inner in statement.body:
            yield from _defined(inner)
    else:
        yield from statement.nodes if isinstance(statement, Sweep) else [statement]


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
    for statement in nested.body:
        if isinstance(statement, Nested):
            yield from _controls(statement, live)


def _find_stored(body: list[Statement], in_registers: set[Node], stored: set[Node]) -> set[Node]:
    """Add to `stored` what `body` reads from memory. Return what is in registers after it."""
    for statement in body:
        if isinstance(statement, Sweep):
            _find_stored([*statement.nodes], set(in_registers), stored)
        elif isinstance(statement, Nested):
            inside = _find_stored(statement.body, set(in_registers), stored)
            if isinstance(statement.scope, Branch):
                stored.update({statement.scope.mask} - in_registers)
            else:
                stored.update(set(statement.scope.updates) - inside)
        else:
            stored.update(arg for arg in statement.args if arg not in in_registers)
            if statement.op is Op.TAKE:
                stored.add(statement.args[0])
            in_registers.add(statement)
    return in_registers
