"""Pass 4: which rows share memory.

A row may lie in the join that it is a part of, overwrite the row that it changes, or take the
memory of one that is no longer read.
"""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jvec._kernel.graph import Branch, Node
from jvec._kernel.ops import ASSIGNED, IN_MEMORY, OVERWRITES, SOURCES, Op
from jvec._kernel.schedule import Nested, Schedule, Statement, Sweep


class Places(NamedTuple):
    hosts: dict[Node, Node]  # the join that a row is computed in
    owners: dict[Node, Node]  # the first row that had the same memory
    deferred: set[Node]  # elements at constant indices, which are loaded where they are needed


def place(plan: Schedule, outputs: Sequence[Node]) -> Places:
    """`outputs` are read after the step. The inputs that are carried may be overwritten."""
    live = sorted(plan.live, key=lambda node: node.number)
    changes = {node: node.args[0] for node in live if node.op in OVERWRITES and node.size > 1}
    changing = {*changes, *changes.values()}
    deferred = {x for x in live if _is_known_element(x) and x.args[0] not in changes.values()}
    hosts: dict[Node, Node] = {}
    for join in (x for x in reversed(live) if x.op is Op.JOIN and x not in changing):
        for part in join.args:
            if part.size > 1 and part.op not in SOURCES and part not in changing:
                hosts.setdefault(part, join)

    times = _Timeline(deferred, plan.carried)
    times.walk(plan.body, plan.live)
    times.tick([*outputs, *plan.carried.values()])
    spans = {
        node: times.span(node)
        for node in live
        if node.size > 1 and (node.op in IN_MEMORY or node in plan.stored)
    }
    for part in sorted(hosts.keys() & spans.keys(), key=lambda node: node.number):
        (first, last), (join_first, join_last) = spans.pop(part), spans[hosts[part]]
        spans[hosts[part]] = min(first, join_first), max(last, join_last)

    owners: dict[Node, Node] = {}
    busy_until: dict[tuple[int, int], dict[Node, float]] = collections.defaultdict(dict)
    overwritten = set()
    for node, (first, last) in sorted(spans.items(), key=lambda item: item[1][0]):
        peers, base = busy_until[node.dtype.itemsize, node.size], changes.get(node)
        if base and times.may_overwrite(node, base) and (base, first) not in overwritten:
            overwritten.add((base, first))
            owner = owners.get(base, base)
        else:
            owner = next((x for x, until in reversed(peers.items()) if until < first), node)
        peers[owner] = max(peers.get(owner, last), last)
        if owner is not node:
            owners[node] = owner
    return Places(hosts, owners, deferred)


def _is_known_element(node: Node) -> bool:
    return node.op is Op.TAKE and node.size == 1 and node.args[1].is_constant


class _Timeline:
    """When each row is written and read. A sweep is one moment."""

    def __init__(self, deferred: set[Node], carried: Iterable[Node]) -> None:
        self._deferred, self._now = deferred, 0
        self._written = dict.fromkeys(carried, 0)
        self._reads: dict[Node, list[int]] = collections.defaultdict(list)
        self._loop_ends: dict[Node, int] = {}  # when a variable gets its next value

    def tick(self, read: Iterable[Node], written: Iterable[Node] = ()) -> set[Node]:
        """Return the rows that are read."""
        self._now += 1
        rows = {x.args[0] if x in self._deferred else x for x in read}
        for row in (rows := {x for x in rows if x.size > 1}):
            self._reads[row].append(self._now)
        self._written.update(dict.fromkeys(written, self._now))
        return rows

    def walk(self, statements: Sequence[Statement], live: set[Node]) -> set[Node]:
        read: set[Node] = set()
        for statement in statements:
            if isinstance(statement, Nested):
                read |= self._nested(statement, live)
            elif isinstance(statement, Sweep):
                read |= self.tick((x for n in statement.nodes for x in n.args), statement.nodes)
            elif statement.op not in ASSIGNED and statement not in self._deferred:
                read |= self.tick(statement.args, [statement])
        return read

    def _nested(self, nested: Nested, live: set[Node]) -> set[Node]:
        if isinstance(scope := nested.scope, Branch):
            return self.tick([scope.mask]) | self.walk(nested.body, live)
        pairs = zip(scope.variables, scope.updates, strict=True)
        updates = {variable: new for variable, new in pairs if variable in live}
        firsts = self.tick((variable.args[0] for variable in updates), updates)
        start = self._now
        read = self.walk(nested.body, live) | self.tick(updates.values())
        self._loop_ends.update(dict.fromkeys(updates, self._now))
        # The next trip reads again what comes from outside.
        self.tick(row for row in read if self._written.get(row, 0) < start)
        return firsts | read

    def span(self, row: Node) -> tuple[int, float]:
        """When it needs its memory. Inputs and the setup's rows keep theirs from step to step."""
        if not (first := self._written.get(row, 0)):
            return 0, math.inf
        return first, max(first, self._loop_ends.get(row, 0), *self._reads[row])

    def may_overwrite(self, node: Node, base: Node) -> bool:
        if node not in self._written or base not in self._written or base in node.args[1:]:
            return False
        now, renewed = self._written[node], self._loop_ends.get(base, 0)
        end = renewed if now < renewed else math.inf
        return not any(now < time <= end for time in self._reads[base])
