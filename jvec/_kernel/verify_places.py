"""The check that no row is overwritten while it is still needed. It runs with those of `verify`."""

from collections.abc import Iterable, Sequence

from jvec._kernel.graph import Branch, Node
from jvec._kernel.ops import ASSIGNED, IN_MEMORY, Op
from jvec._kernel.places import Places
from jvec._kernel.schedule import Nested, Schedule, Statement, Sweep
from jvec._kernel.verify import InvalidIR


def check_places(plan: Schedule, places: Places, outputs: Sequence[Node]) -> None:
    """Follow what each piece of memory holds, through two steps and two trips of each loop."""
    memory = _Memory(plan, places)
    memory.write(node for node in plan.live if node.op is Op.INPUT)
    memory.run(plan.setup)
    for _ in range(2):
        memory.run(plan.body)
        for node in [*outputs, *plan.carried.values()]:
            memory.read(node, [node])
        memory.write(plan.carried)


class _Memory:
    def __init__(self, plan: Schedule, places: Places) -> None:
        self._plan, self._places = plan, places
        self._intact: dict[Node, set[Node]] = {}  # by owner: one row, or the rows of one join

    def _outermost(self, row: Node) -> Node:
        return self._outermost(self._places.hosts[row]) if row in self._places.hosts else row

    def _contents(self, row: Node) -> set[Node]:
        whole = self._outermost(row)
        return self._intact.setdefault(self._places.owners.get(whole, whole), set())

    def _is_row(self, node: Node) -> bool:
        is_kept = node.op in IN_MEMORY or node in self._plan.stored
        return node.size > 1 and is_kept and not node.is_constant

    def write(self, nodes: Iterable[Node]) -> None:
        for row in filter(self._is_row, nodes):
            contents, whole = self._contents(row), self._outermost(row)
            contents -= {x for x in contents if self._outermost(x) is not whole}
            contents.add(row)

    def read(self, reader: Node, nodes: Iterable[Node]) -> None:
        for node in nodes:
            row = node.args[0] if node in self._places.deferred else node
            if self._is_row(row) and row not in self._contents(row):
                raise InvalidIR(reader, f"reads %{row.number} after it was overwritten")

    def run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Nested):
                self._nested(statement)
            elif isinstance(statement, Sweep):
                self.write(statement.nodes)
                for node in statement.nodes:
                    self.read(node, [node, *node.args])
            elif statement.op not in ASSIGNED and statement not in self._places.deferred:
                self.read(statement, statement.args)
                self.write([statement])
                self.read(statement, statement.args[statement.op is not Op.JOIN :])

    def _nested(self, nested: Nested) -> None:
        if isinstance(scope := nested.scope, Branch):
            self.read(scope.mask, [scope.mask])
            self.run(nested.body)
            return
        pairs = zip(scope.variables, scope.updates, strict=True)
        updates = {variable: new for variable, new in pairs if variable in self._plan.live}
        for variable in updates:
            self.read(variable, variable.args)
        for _ in range(2):
            self.write(updates)
            self.run(nested.body)
            for variable, new in updates.items():
                self.read(variable, [new])
        self.write(updates)
