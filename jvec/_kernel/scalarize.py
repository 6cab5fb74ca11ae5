"""Pass 2: StableHLO into a graph of scalar operations."""

import collections
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import NamedTuple

import numpy as np

from jvec._kernel import arrays, elementwise
from jvec._kernel.blocks import Block, Operation, Type
from jvec._kernel.dtypes import BOOL
from jvec._kernel.errors import Unsupported
from jvec._kernel.graph import Branch, Graph, Loop, Node, Scope
from jvec._kernel.ops import ASSIGNED, Op
from jvec._kernel.tensor import Tensor, concatenate, stack

_UNROLLED_OPS = 1000  # a loop of known length is written out if it runs no more than these
_MAX_OPS = 200_000  # so that a huge program is refused quickly
_ALSO_ELEMENTWISE = ("compare", "constant", "convert", "fma")

Values = MutableMapping[int, Tensor]


class Scalars(NamedTuple):
    """One world's program. An array with no elements is None."""

    root: Scope
    inputs: list[Node | None]
    outputs: list[Node | None]
    slow: Unsupported | None  # why XLA would be faster, if it would
    num_nodes: int


def scalarize(main: Block, types: Sequence[Type]) -> Scalars:
    interpreter = _Interpreter()
    graph = interpreter.graph
    inputs = [graph.fresh(Op.INPUT, dtype, math.prod(shape)) for shape, dtype in types]
    tensors = [Tensor.of(graph, n, shape) for n, (shape, _) in zip(inputs, types, strict=True)]
    results = interpreter.run(main, tensors, {})
    outputs = [result.row() if result.size else None for result in results]
    present = [node if node.size else None for node in inputs]
    return Scalars(graph.root, present, outputs, interpreter.slow, len(graph.nodes))


class _Interpreter:
    def __init__(self) -> None:
        self.graph = Graph()
        self.slow: Unsupported | None = None
        self._ops_run = 0
        self._stack: list[tuple[Operation, Values]] = []
        self._masks: list[Tensor] = []  # a lane's results are dropped unless all are true

    def run(self, block: Block, arguments: Sequence[Tensor], values: Values) -> list[Tensor]:
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            self._stack.append((op, values))
            try:
                results = self._run_op(op, [values[operand] for operand in op.operands], values)
            except Unsupported as error:
                error.add_location(op.location)
                raise
            self._stack.pop()
            results = [results] if isinstance(results, Tensor) else results
            values.update(zip(op.results, results, strict=True))
        return [values[result] for result in block.results]

    def elementwise(self, block: Block) -> Callable[..., list[Tensor]]:
        outer, is_arithmetic = self._stack[-1][1], _is_arithmetic(block)

        def run(*arguments: Tensor) -> list[Tensor]:
            return self.run(block, arguments, collections.ChainMap({}, outer))

        def function(*arguments: Tensor, where: Tensor | None = None) -> list[Tensor]:
            shape = arguments[0].shape
            if is_arithmetic:
                return [result.moved(np.broadcast_to, shape) for result in run(*arguments)]
            elements = []
            for i in np.ndindex(shape):
                with contextlib.nullcontext() if where is None else self._only_for(where[i]):
                    elements.append(run(*(argument[i] for argument in arguments)))
            return [stack(results).reshape(shape) for results in zip(*elements, strict=True)]

        return function

    def note_slow(self, reason: str) -> None:
        if self.slow is None:
            self.slow = Unsupported(reason)
            for op, _ in reversed(self._stack):
                self.slow.add_location(op.location)

    def _run_op(
        self, op: Operation, operands: list[Tensor], values: Values
    ) -> Tensor | Sequence[Tensor]:
        self._ops_run += 1
        if self._ops_run > _MAX_OPS:
            raise Unsupported(f"the program is too large: it has over {_MAX_OPS:,} operations")
        if op.name in elementwise.RULES:
            return elementwise.RULES[op.name](*operands)
        if op.callee is not None:
            with self.graph.sparse() if op.is_sparse else contextlib.nullcontext():
                return self.run(op.callee, operands, {})
        if op.name in _CONTROL_FLOW:
            return _CONTROL_FLOW[op.name](self, op, operands, values)
        if op.name not in arrays.RULES:
            name = "pure_callback" if "python_cpu_callback" in op.name else op.name
            raise Unsupported(f"`{name}` is not supported")
        if not any(math.prod(shape) for shape, _ in op.types):
            return [Tensor(self.graph, dtype, np.zeros(shape)) for shape, dtype in op.types]
        return arrays.RULES[op.name](self, op, *operands)

    @contextlib.contextmanager
    def _only_for(self, mask: Tensor) -> Iterator[None]:
        """The other lanes enter no loop inside: on their values, it might never end."""
        self._masks.append(mask)
        yield
        self._masks.pop()

    def _case(self, op: Operation, operands: list[Tensor], values: Values) -> list[Tensor]:
        """Run each branch that any lane takes. An index out of range takes the last."""
        index, last = operands[0], len(op.regions) - 1
        masks = [index.equals(i) for i in range(last)] + [(index < 0) | (index >= last)]
        if last == 1 and (cast := index.operand()).op is Op.CONVERT and cast.args[0].dtype is BOOL:
            flag = Tensor.of(self.graph, cast.args[0], ())  # as `lax.cond` lowers
            masks = [~flag, flag]
        results: list[Tensor] = []
        for mask, block in zip(masks, op.regions, strict=True):
            if (known := mask.values()) is not None:
                results = self.run(block, (), values) if known else results
                continue
            node = mask.operand()
            with self.graph.inside(Branch) as branch, self._only_for(mask):
                branch.mask = node
                taken = [x.gathered() for x in self.run(block, (), values)]
            results = list(map(mask.where, taken, results)) if results else taken
        return results

    def _while(self, op: Operation, initial: list[Tensor], values: Values) -> list[Tensor]:
        test, body = (functools.partial(self.run, block, values=values) for block in op.regions)
        carried, limit = initial, self._ops_run + _UNROLLED_OPS * (not self.graph.is_sparse)
        while (known := test(carried)[0].values()) is not None and self._ops_run < limit:
            if not known:
                return carried
            carried = body(carried)

        # A lane that is finished keeps its values until the others are.
        fixed = list(map(int.__eq__, op.regions[1].arguments, op.regions[1].results))
        is_needed = functools.reduce(operator.and_, self._masks, test(initial)[0])
        starts = [is_needed, *(x for x, f in zip(initial, fixed, strict=True) if not f)]
        first_values = [node for start in starts for node in _variables(start)]
        with self.graph.inside(Loop) as loop:
            loop.variables = [
                self.graph.fresh(Op.VARIABLE, n.dtype, n.size, n) for n in first_values
            ]
            remaining = iter(loop.variables)
            active, *moving = (_from_variables(start, remaining) for start in starts)
            unused = iter(moving)
            carried = [x if f else next(unused) for x, f in zip(initial, fixed, strict=True)]
            with self._only_for(active):
                after = body(carried)
                goes_on = test(after)[0]
            ends = [x for x, f in zip(after, fixed, strict=True) if not f]
            if not _is_counted(goes_on, moving, ends):
                ends = list(map(active.where, ends, moving))
            loop.updates = [node for end in (active & goes_on, *ends) for node in _variables(end)]
        return carried


_CONTROL_FLOW = {"case": _Interpreter._case, "while": _Interpreter._while}


def _is_arithmetic(block: Block) -> bool:
    """Whether a function of scalars can run on whole arrays in their place."""
    return all(
        _is_arithmetic(op.callee)
        if op.callee is not None
        else (op.name in elementwise.RULES or op.name in _ALSO_ELEMENTWISE)
        and not any(shape for shape, _ in op.types)
        for op in block.ops
    )


def _is_counted(test: Tensor, variables: list[Tensor], updates: list[Tensor]) -> bool:
    """Whether a loop's test depends on constants alone, so that all lanes finish together."""
    scalars = ((x, new) for x, new in zip(variables, updates, strict=True) if x.size == 1)
    following = {x.operand(): new.operand() for x, new in scalars}
    seen, pending = set(), [test.operand()]
    while pending:
        if (node := pending.pop()) in seen:
            continue
        if node.op in ASSIGNED and node not in following:
            return False
        seen.add(node)
        pending += [*node.args, following.get(node, node)]
    return True


def _variables(tensor: Tensor) -> list[Node]:
    return tensor.elements() if tensor.graph.unrolls(tensor.size) else [tensor.row()]


def _from_variables(like: Tensor, variables: Iterator[Node]) -> Tensor:
    nodes = [next(variables) for _ in range(like.size if like.graph.unrolls(like.size) else 1)]
    parts = [Tensor.of(like.graph, node, (node.size,)) for node in nodes]
    return concatenate(parts).reshape(like.shape) if parts else like
