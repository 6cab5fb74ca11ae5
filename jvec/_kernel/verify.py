"""Checks of what each pass hands on. They run if `JVEC_VERIFY=1`, as in the tests and the fuzzer.

Generated code trusts the IR, so a broken graph may give wrong numbers or touch the wrong memory.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jvec._kernel import ops
from jvec._kernel.dtypes import BOOL, FLOATS, INDEX, INTEGERS, NUMBERS, DType
from jvec._kernel.dump import format_node, format_type
from jvec._kernel.graph import Branch, Loop, Node, Scope
from jvec._kernel.ops import CFunction, Op
from jvec._kernel.scalarize import Scalars
from jvec._kernel.schedule import Nested, Schedule, Statement, Sweep, sweep_size

_VARIABLE = "JVEC_VERIFY"


class InvalidIR(Exception):
    """A pass has a bug. This is not `Unsupported`, which "auto" would hide by running XLA."""

    def __init__(self, node: Node, fault: str) -> None:
        types = ", ".join(map(format_type, node.args))
        reads = f"  # of {types}" if types else ""
        super().__init__(f"%{node.number} {fault}:\n  {format_node(node)}{reads}")


def is_enabled() -> bool:
    return os.environ.get(_VARIABLE) == "1"


def check_graph(program: Scalars) -> None:
    """Check each node's types, and that it reads only what has a value by then."""
    checker = _GraphChecker(program.inputs)
    checker.check_items(program.root)
    for output in filter(None, program.outputs):
        checker.check_read(output, output, "is returned")


def check_schedule(plan: Schedule) -> None:
    """Check that each live node runs once, in its own loops, and can reach what it reads."""
    checker = _ScheduleChecker(plan)
    checker.check_statements(plan.setup, None)
    checker.check_statements(plan.body, None, [*plan.results, *plan.carried.values()])
    for node in plan.live.difference(checker.places):
        _require(node.is_constant, node, "is live, but never runs")


def _require(condition: object, node: Node, fault: str) -> None:
    if not condition:
        raise InvalidIR(node, fault)


# One node.


class _Signature(NamedTuple):
    """Of an operation whose arguments all have one dtype."""

    arity: int
    dtypes: frozenset[DType]


_ANY, _BITS = frozenset(DType), INTEGERS | {BOOL}
_SIGNATURES = {
    op: _Signature(arity, dtypes)
    for group, arity, dtypes in [
        ({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE}, 2, NUMBERS),
        ({Op.MAXIMUM, Op.MINIMUM, *ops.COMPARISONS}, 2, _ANY),
        ({Op.NEGATE, Op.ABS, Op.SQRT, Op.FLOOR, Op.CEIL, Op.ROUND}, 1, FLOATS),
        ({Op.COPYSIGN}, 2, FLOATS),
        ({Op.FMA}, 3, FLOATS),
        ({Op.REMAINDER, *ops.SHIFTS}, 2, INTEGERS),
        ({Op.POPCOUNT, Op.COUNT_LEADING_ZEROS}, 1, INTEGERS),
        (ops.BITWISE, 2, _BITS),
        ({Op.ANY_LANE}, 1, frozenset({BOOL})),
    ]
    for op in group
}
_SIZES = "has an argument of the wrong size"
_OF_TWO_ARGUMENTS = frozenset({CFunction.ATAN2, CFunction.FMOD, CFunction.POW})
_PAYLOADS = {Op.CONSTANT: np.ndarray, Op.LIBRARY: CFunction, Op.FOLD: Op, Op.RUNNING: Op}


def _check_node(node: Node) -> None:
    kind = Op if node.op is Op.PUT and node.payload else _PAYLOADS.get(node.op, type(None))
    _require(isinstance(node.payload, kind), node, f"needs a payload of type {kind.__name__}")
    _RULES.get(node.op, _check_arithmetic)(node)
    if node.op in ops.ELEMENTWISE:
        sizes = {arg.size for arg in node.args}
        _require(sizes - {1} == {node.size} - {1}, node, "does not have the size of its arguments")


def _check_dtypes(node: Node, dtypes: list[DType]) -> None:
    """Check the number of arguments, and the dtype of each."""
    if len(node.args) != len(dtypes):
        raise InvalidIR(node, f"needs {len(dtypes)} arguments")
    if [arg.dtype for arg in node.args] != dtypes:
        raise InvalidIR(node, f"needs arguments of {', '.join(dtype.value for dtype in dtypes)}")


def _check_arithmetic(node: Node) -> None:
    arity, allowed = _SIGNATURES[node.op]
    dtype = node.args[0].dtype if node.args else node.dtype
    _check_dtypes(node, [dtype] * arity)
    _require(dtype in allowed, node, "is not defined for this dtype")
    result = BOOL if node.op in ops.COMPARISONS else dtype
    _require(node.dtype is result, node, "has the wrong dtype for its result")


def _check_constant(node: Node) -> None:
    _check_dtypes(node, [])
    has_type = (node.values.dtype, node.values.shape) == (node.dtype.numpy, (node.size,))
    _require(has_type, node, "does not have the type of its values")


def _check_variable(node: Node) -> None:
    _check_dtypes(node, [node.dtype])
    _require(node.args[0].size == node.size, node, "does not have the size of its first value")


def _check_join(node: Node) -> None:
    _check_dtypes(node, [node.dtype] * max(len(node.args), 1))
    _require(sum(arg.size for arg in node.args) == node.size, node, "is not as long as its parts")


def _check_take(node: Node) -> None:
    _check_dtypes(node, [node.dtype, INDEX])
    source, index = node.args
    _require(index.size == node.size, node, "does not have the size of its index")
    if index.is_constant:  # only a computed index is clamped
        _check_range(node, index, source.size)


def _check_fold(node: Node) -> None:
    assert isinstance(node.payload, Op)
    _require(node.payload in {*ops.ASSOCIATIVE, Op.FMA}, node, "cannot fold with this operation")
    arity, allowed = _SIGNATURES[node.payload]
    _check_dtypes(node, [node.dtype, INDEX, *[node.dtype] * (arity - 1)])
    _require(node.dtype in allowed, node, "is not defined for this dtype")
    initial, index, *terms = node.args
    _require(initial.size == 1, node, "needs a scalar to start from")
    _require(index.is_constant, node, "needs a constant index")
    _require({term.size for term in terms} <= {1, index.size}, node, "needs an index for each term")
    _check_range(node, index, node.size)


def _check_running(node: Node) -> None:
    _check_dtypes(node, [node.dtype, BOOL, node.dtype])
    initial, restarts, terms = node.args
    _require(node.payload in ops.ASSOCIATIVE, node, "cannot run with this operation")
    _require((initial.size, restarts.size, terms.size) == (1, node.size, node.size), node, _SIZES)
    _require(restarts.is_constant and restarts.values[0], node, "must begin with a restart")


def _check_put(node: Node) -> None:
    _check_dtypes(node, [node.dtype, INDEX, node.dtype, BOOL])
    base, index, value, mask = node.args
    _require(node.payload in {None, *ops.ASSOCIATIVE}, node, "cannot write with this operation")
    _require(base.size == node.size and {value.size, mask.size} <= {1, index.size}, node, _SIZES)
    if index.is_constant:
        _check_range(node, index, node.size)


def _check_blend(node: Node) -> None:
    _check_dtypes(node, [node.dtype, BOOL, node.dtype])
    base, flag, value = node.args
    _require(
        (base.size, flag.size) == (node.size, 1) and value.size in (1, node.size), node, _SIZES
    )


def _check_range(node: Node, index: Node, size: int) -> None:
    _require(index.values.view(np.uint32).max() < size, node, "has an index out of range")


def _check_library(node: Node) -> None:
    _check_dtypes(node, [BOOL, *[node.dtype] * (3 if node.payload in _OF_TWO_ARGUMENTS else 2)])
    _require(node.dtype.is_float, node, "is not defined for this dtype")


def _check_cast(node: Node) -> None:
    source = node.args[0].dtype if node.args else node.dtype
    _check_dtypes(node, [source])
    _require(node.dtype not in (source, BOOL), node, "cannot give this dtype")
    if node.op is Op.BITCAST:
        is_as_wide = source is not BOOL and source.itemsize == node.dtype.itemsize
        _require(is_as_wide, node, "changes the number of bits")


_RULES: dict[Op, Callable[[Node], None]] = {
    Op.CONSTANT: _check_constant,
    Op.INPUT: lambda node: _check_dtypes(node, []),
    Op.VARIABLE: _check_variable,
    Op.JOIN: _check_join,
    Op.TAKE: _check_take,
    Op.FOLD: _check_fold,
    Op.RUNNING: _check_running,
    Op.PUT: _check_put,
    Op.BLEND: _check_blend,
    Op.LIBRARY: _check_library,
    Op.SELECT: lambda node: _check_dtypes(node, [BOOL, node.dtype, node.dtype]),
    Op.CONVERT: _check_cast,
    Op.BITCAST: _check_cast,
}


# The graph.


class _GraphChecker:
    def __init__(self, inputs: Iterable[Node | None]) -> None:
        self._inputs = set(inputs)
        self._defined: set[Node] = set()
        self._visible: set[Node] = set()
        # Values that are garbage if their branch was skipped, and takes, puts and joins of them.
        self._unselected: dict[Node, Branch] = {}

    def check_items(self, scope: Scope) -> list[Node]:
        """Return the nodes that became visible in `scope`."""
        own: list[Node] = []
        variables = set(scope.variables) if isinstance(scope, Loop) else set()
        for item in scope.items:
            if isinstance(item, Node):
                self._check_definition(item, scope, variables)
                own.append(item)
            elif isinstance(item, Loop):
                own += self._check_loop(item)
            else:
                assert isinstance(item, Branch)
                own += self._check_branch(item)
        return own

    def check_read(self, node: Node, value: Node, how: str) -> None:
        if value not in self._defined:
            raise InvalidIR(node, f"{how} before %{value.number} is defined")
        if value not in self._visible:
            raise InvalidIR(node, f"{how} outside the scope of %{value.number}")
        if value in self._unselected:
            raise InvalidIR(node, f"{how} where the branch of %{value.number} may be skipped")

    def _check_definition(self, node: Node, scope: Scope, variables: set[Node]) -> None:
        _require(node not in self._defined, node, "is defined twice")
        _require(node.scope is scope, node, "is listed in another scope than its own")
        for position, arg in enumerate(node.args):
            if arg not in self._visible:
                self.check_read(node, arg, "runs")
            elif arg in self._unselected:
                self._check_leaves_branch(node, position)
        _check_node(node)
        if node.op in ops.ASSIGNED:
            listed = self._inputs if node.op is Op.INPUT else variables
            _require(node in listed or not node.size, node, "is never given a value")
        self._defined.add(node)
        self._visible.add(node)

    def _check_leaves_branch(self, node: Node, position: int) -> None:
        """A select may take the value if its mask is true, or if a sibling branch's is false."""
        branch = self._unselected[node.args[position]]
        if node.op in (Op.JOIN, Op.PUT) or (node.op is Op.TAKE and position == 0):
            self._unselected[node] = branch
        elif node.op is Op.BLEND and position == 2:
            return
        elif node.op is not Op.SELECT or position != (1 if node.args[0] is branch.mask else 2):
            self.check_read(node, node.args[position], "runs")

    def _check_branch(self, branch: Branch) -> list[Node]:
        mask = branch.mask
        self.check_read(mask, mask, "is a branch's mask")
        _require((mask.dtype, mask.size) == (BOOL, 1), mask, "is a branch's mask, but no flag")
        inside = self.check_items(branch)
        self._visible.difference_update(self._unselected.keys() & inside)  # of inner branches
        self._unselected.update(dict.fromkeys(inside, branch))
        return inside

    def _check_loop(self, loop: Loop) -> list[Node]:
        first = loop.variables[0]
        _require((first.dtype, first.size) == (BOOL, 1), first, "is a loop's test, but no flag")
        _require(len(loop.updates) == len(loop.variables), first, "has a loop with updates missing")
        for number, variable in enumerate(loop.variables, first.number):
            is_own = variable.op is Op.VARIABLE and variable.scope is loop
            _require(is_own, variable, "is not a variable of the loop that carries it")
            _require(variable.number == number, variable, "does not follow the variable before it")
            for start in variable.args:
                self.check_read(variable, start, "is given its first value")
        inside = self.check_items(loop)
        for variable, update in zip(loop.variables, loop.updates, strict=True):
            self.check_read(variable, update, "is updated")
            has_type = (update.dtype, update.size) == (variable.dtype, variable.size)
            _require(has_type, variable, f"is updated with {format_type(update)}")
        self._visible.difference_update(set(inside).difference(loop.variables))
        return loop.variables


# The schedule.


class _ScheduleChecker:
    def __init__(self, plan: Schedule) -> None:
        self._plan = plan
        # For each node that has run, the id of its list of statements. Its register ends with that.
        self.places: dict[Node, int] = dict.fromkeys(plan.shared, -1)
        self._open: list[int] = []

    def check_statements(
        self, statements: Sequence[Statement], scope: Scope | None, read_last: Iterable[Node] = ()
    ) -> None:
        """`scope` is the innermost loop or branch around them."""
        self._open.append(id(statements))
        for statement in statements:
            if isinstance(statement, Node):
                _require(sweep_size(statement) is None, statement, "is a row outside a sweep")
                self._check_run(statement, scope)
            elif isinstance(statement, Sweep):
                self._check_sweep(statement, scope)
            else:
                self._check_nested(statement)
        for node in read_last:
            self._check_read(node, node)
        self._open.pop()

    def _check_sweep(self, sweep: Sweep, scope: Scope | None) -> None:
        self._open.append(id(sweep.nodes))
        for node in sweep.nodes:
            _require(sweep_size(node) == sweep.size, node, f"is in a sweep of {sweep.size}")
            self._check_run(node, scope)
            for position, arg in enumerate(node.args):
                needs_all = arg.op is Op.FOLD or (node.op is Op.TAKE and position == 0)
                if needs_all and self.places.get(arg) == self._open[-1]:
                    raise InvalidIR(node, f"reads %{arg.number} before its sweep is over")
        self._open.pop()

    def _check_nested(self, nested: Nested) -> None:
        updates = []
        if isinstance(scope := nested.scope, Branch):
            self._check_read(scope.mask, scope.mask)
        else:
            for variable, update in zip(scope.variables, scope.updates, strict=True):
                if variable in self._plan.live:
                    self._check_read(variable, variable.args[0])
                    updates.append(update)
        self.check_statements(nested.body, scope, updates)

    def _check_run(self, node: Node, scope: Scope | None) -> None:
        _require(node in self._plan.live, node, "runs, but is not live")
        _require(node not in self.places, node, "runs twice")
        if self._open[0] == id(self._plan.setup):
            _require(node.op not in ops.ASSIGNED, node, "is in the setup, but changes")
        else:
            own = node.scope
            while own is not scope and isinstance(own, Branch) and own.parent:  # a cheap branch
                own = own.parent
            is_placed = own is scope if scope else own.parent is None
            _require(is_placed, node, "runs in the wrong loop or branch")
        for position, arg in enumerate(node.args):
            self._check_read(node, arg, from_memory=position == 0 and node.op is Op.TAKE)
        self.places[node] = self._open[-1]

    def _check_read(self, node: Node, value: Node, *, from_memory: bool = False) -> None:
        if value not in self.places and not value.is_constant:
            raise InvalidIR(node, f"needs %{value.number} before it has run")
        if value.op in ops.IN_MEMORY or value in self._plan.stored:
            return
        if from_memory or self.places[value] not in self._open:
            raise InvalidIR(node, f"needs %{value.number} from memory, but it is not stored")
