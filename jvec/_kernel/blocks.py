"""StableHLO in plain Python objects, and the passes that tidy it before it is taken apart."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from jvec._kernel.dtypes import DType
from jvec._kernel.ops import Negated

SPARSE = "jvec_sparse_"  # begins the name of a function that may be treated as `Graph.sparse` says
_NEGATED = {"add": (None, None), "subtract": (Negated.ADDEND, Negated.PRODUCT)}  # by product's side


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


@dataclasses.dataclass
class Operation:
    """Values are numbered within their function."""

    name: str
    operands: list[int]
    results: list[int]
    types: list[Type]  # of the results
    attributes: dict[str, Any]
    regions: list["Block"]
    callee: "Block | None"  # the body of the function that it calls
    location: Any

    @property
    def is_sparse(self) -> bool:
        return self.attributes.get("callee", "").startswith(SPARSE)


class Block(NamedTuple):
    arguments: list[int]
    ops: list[Operation]
    results: list[int]


def tidy(main: Block) -> Block:
    """Drop what no result depends on, also inside calls and loops, and fuse products."""
    body, _ = _Pruner().function(main, (True,) * len(main.results))
    return body._replace(arguments=main.arguments)


def _kept(items: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return list(itertools.compress(items, flags))


class _Pruner:
    """`wanted` has a flag for each result. `live` gathers the values that are read."""

    def __init__(self) -> None:
        self._functions: dict[tuple[int, tuple[bool, ...]], tuple[Block, list[bool]]] = {}

    def function(self, block: Block, wanted: tuple[bool, ...]) -> tuple[Block, list[bool]]:
        """Also return which arguments it still takes."""
        if (key := (id(block), wanted)) not in self._functions:
            live: set[int] = set()
            body = self._block(block, wanted, live)
            _fuse_products(body, _count_uses(body))
            is_read = [argument in live for argument in block.arguments]
            self._functions[key] = body._replace(arguments=_kept(block.arguments, is_read)), is_read
        return self._functions[key]

    def _block(self, block: Block, wanted: Sequence[bool], live: set[int]) -> Block:
        live.update(results := _kept(block.results, wanted))
        ops = []
        for op in reversed(block.ops):
            if not live.isdisjoint(op.results):
                ops.append(self._op(op, [result in live for result in op.results], live))
                live.update(ops[-1].operands)
        return Block(block.arguments, ops[::-1], results)

    def _op(self, op: Operation, wanted: list[bool], live: set[int]) -> Operation:
        op = dataclasses.replace(op)
        if op.callee is not None:
            op.callee, is_read = self.function(op.callee, tuple(wanted))
            op.operands = _kept(op.operands, is_read)
        elif op.name == "while":
            test, body = op.regions
            op.regions, wanted = self._loop(test, body, wanted, live)
            op.operands = _kept(op.operands, wanted)
        elif op.name == "case":
            op.regions = [self._block(region, wanted, live) for region in op.regions]
        else:
            op.regions = [self._block(x, [True] * len(x.results), live) for x in op.regions]
            return op
        op.results, op.types = _kept(op.results, wanted), _kept(op.types, wanted)
        return op

    def _loop(
        self, test: Block, body: Block, wanted: list[bool], live: set[int]
    ) -> tuple[list[Block], list[bool]]:
        """A loop also carries whatever its test reads, or the next trip does."""
        while True:
            blocks = self._block(test, [True], live), self._block(body, wanted, live)
            pairs = zip(wanted, test.arguments, body.arguments, strict=True)
            needed = [is_wanted or not live.isdisjoint(pair) for is_wanted, *pair in pairs]
            if needed == wanted:
                return [x._replace(arguments=_kept(x.arguments, wanted)) for x in blocks], wanted
            wanted = needed


def _count_uses(block: Block) -> collections.Counter[int]:
    uses = collections.Counter(block.results)
    for op in block.ops:
        uses.update(op.operands)
        for region in op.regions:
            uses.update(_count_uses(region))
    return uses


def _fuse_products(block: Block, uses: collections.Counter[int]) -> None:
    """Round `a * b + c` once, as XLA does, where nothing else reads the product.

    Left to LLVM, the choice would depend on the code around it, and so would the results.
    """
    multiplies = {op.results[0]: op for op in block.ops if op.name == "multiply"}
    products = {r for r, op in multiplies.items() if op.types[0].dtype.is_float and uses[r] == 1}
    fused = set()
    for op in block.ops:
        for region in op.regions:
            _fuse_products(region, uses)
        if op.name in _NEGATED and not products.isdisjoint(op.operands):
            side = int(op.operands[0] not in products)
            fused.add(product := op.operands[side])
            op.attributes = {
                "negated": _NEGATED[op.name][side],
                "has_two_products": multiplies.keys() >= {*op.operands},
            }
            op.name, op.operands = "fma", [*multiplies[product].operands, op.operands[1 - side]]
    block.ops[:] = [op for op in block.ops if fused.isdisjoint(op.results)]
