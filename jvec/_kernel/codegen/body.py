"""The code of one step, for one block of worlds: as many as a vector has lanes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jvec._kernel.codegen import instructions
from jvec._kernel.codegen.llvm import Function, Operand, element_type, indices, literal
from jvec._kernel.dtypes import BOOL, DType
from jvec._kernel.graph import Branch, Loop, Node
from jvec._kernel.ops import ASSIGNED, IN_MEMORY, CFunction, Op
from jvec._kernel.places import Places
from jvec._kernel.schedule import Nested, Schedule, Statement, Sweep

_CACHE_LINE = 64


class Home(NamedTuple):
    """Where a node's elements are, each as a vector of lanes."""

    base: str
    offset: int


class Memory:
    """A node has a home, unless it is a constant or shared input, with one value for all lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.shared: dict[Node, int] = {}  # each shared input's index among the buffers
        self.places = Places({}, {}, set())
        self.homes: dict[Node, Home] = {}
        self._ends = {"%scratch": 0, "%block": 0}

    def size(self, base: str) -> int:
        return -(-self._ends[base] // _CACHE_LINE) * _CACHE_LINE

    def stride(self, dtype: DType) -> int:
        return self.width * dtype.itemsize

    def allocate(self, dtype: DType, size: int, base: str = "%scratch") -> Home:
        alignment = min(self.stride(dtype) * 2 ** min(size - 1, 4), _CACHE_LINE)
        start = -(-self._ends[base] // alignment) * alignment
        self._ends[base] = start + size * self.stride(dtype)
        return Home(base, start)

    def home(self, node: Node) -> Home:
        if node in self.homes:
            return self.homes[node]
        if node in self.places.hosts:
            home = next(home for x, home in self.parts(self.places.hosts[node]) if x is node)
        elif node in self.places.owners:
            home = self.home(self.places.owners[node])
        else:
            home = self.allocate(node.dtype, node.size)
        return self.homes.setdefault(node, home)

    def is_table(self, node: Node) -> bool:
        return node.is_constant or node in self.shared

    def parts(self, join: Node) -> Iterator[tuple[Node, Home]]:
        base, offset = self.home(join)
        for part in join.args:
            yield part, Home(base, offset)
            offset += part.size * self.stride(part.dtype)


class Body:
    def __init__(self, code: Function, memory: Memory, schedule: Schedule) -> None:
        self.code = code
        self._vector, self._memory, self._schedule = code.module.vector, memory, schedule
        self._registers: dict[Node, str] = {}
        self._position: Operand = 0  # in the current sweep

    def run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Node):
                self._node(statement)
            elif isinstance(statement, Sweep):
                self._sweep(statement)
            else:
                self._nested(statement)

    def result(self, node: Node) -> Home:
        """Where `node` is after the step, when the inputs may have been overwritten."""
        owner = self._memory.places.owners.get(node, node)
        if node.size > 1 and owner.op not in (Op.CONSTANT, Op.INPUT):
            return self._memory.home(node)
        return self._stage(node)

    def assign(self, pairs: Sequence[tuple[Node, Node]]) -> None:
        """Give each input or variable its new value, all at once."""
        pairs = [(target, new) for target, new in pairs if target is not new]
        rows = {target: new for target, new in pairs if new.size > 1}
        home, is_table = self._memory.home, self._memory.is_table
        changing = {home(x) for x, new in rows.items() if is_table(new) or home(x) != home(new)}
        staged = {}
        for _, new in pairs:
            if new.size == 1:
                self._value(new)
            elif not is_table(new) and home(new) in changing:
                staged[new] = self._stage(new)
        for target, new in pairs:
            if new in staged:
                self._copy_bytes(new, staged[new], self._memory.home(target))
            else:
                self._copy(new, self._memory.home(target))

    def _stage(self, node: Node) -> Home:
        home = self._memory.allocate(node.dtype, node.size)
        self._copy(node, home)
        return home

    # Control flow.

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        """What is computed inside may be skipped, so its registers end with it."""
        outer = self._registers
        self._registers = dict(outer)
        yield
        self._registers = outer

    @contextlib.contextmanager
    def _positions(self, size: int) -> Iterator[None]:
        with self._scope(), self.code.count(0, size) as self._position:
            yield
        self._position = 0

    def _sweep(self, sweep: Sweep) -> None:
        for node in sweep.nodes:
            if node.op is Op.FOLD:
                initial = self._value(node.args[0])
                with self._positions(node.size):
                    self._store(node.dtype, initial, self._memory.home(node), self._position)
        with self._positions(sweep.size):
            self.run(sweep.nodes)

    def _nested(self, nested: Nested) -> None:
        code, scope = self.code, nested.scope
        if isinstance(scope, Branch):
            with code.when(code.any(self._value(scope.mask))), self._scope():
                self.run(nested.body)
            return
        assert isinstance(scope, Loop)
        pairs = zip(scope.variables, scope.updates, strict=True)
        updates = [pair for pair in pairs if pair[0] in self._schedule.live]
        self.assign([(variable, variable.args[0]) for variable, _ in updates])
        with self._scope(), code.forever() as after:
            code.leave_unless(code.any(self._value(scope.variables[0])), after)
            code.return_if_interrupted()
            self.run(nested.body)
            self.assign(updates)

    # Nodes.

    def _node(self, node: Node) -> None:
        if node.op in instructions.OPS:
            value = instructions.compute(self.code, node, list(map(self._value, node.args)))
        elif node.op in ASSIGNED or node in self._memory.places.deferred:
            return  # loaded where it is needed
        elif node.op is Op.JOIN:
            for part, home in self._memory.parts(node):
                self._copy(part, home)
            return
        elif node.op in IN_MEMORY:
            {Op.BLEND: self._blend, Op.FOLD: self._fold, Op.PUT: self._put}[node.op](node)
            return
        elif node.op is Op.RUNNING:
            value = self._running(node)
        else:
            value = self._take(*node.args) if node.op is Op.TAKE else self._library(node)
        self._registers[node] = value
        if node in self._schedule.stored:
            position = self._position if node.size > 1 else 0
            self._store(node.dtype, value, self._memory.home(node), position)

    def _fold(self, node: Node) -> None:
        assert isinstance(node.payload, Op)
        index, terms = self._constant_index(node.args[1]), map(self._value, node.args[2:])
        total = instructions.operate(
            self.code, node.payload, node.dtype, [*terms, self._load(node, index)]
        )
        self._store(node.dtype, total, self._memory.home(node), index)

    def _running(self, node: Node) -> str:
        assert isinstance(node.payload, Op)
        (initial, restarts, term), dtype = map(self._value, node.args), node.dtype
        last = self._memory.allocate(dtype, 1)
        before = self._select(dtype, restarts, initial, self._load_from(dtype, last, 0))
        total = instructions.operate(self.code, node.payload, dtype, [before, term])
        self._store(dtype, total, last)
        return total

    def _put(self, node: Node) -> None:
        (base, index, value, mask), dtype = node.args, node.dtype
        self._copy(base, home := self._memory.home(node))
        with self._positions(index.size) if index.size > 1 else contextlib.nullcontext():
            new = self._value(value)
            if node.payload or not (mask.is_constant and mask.values.all()):
                old = self._take(node, index)
                if isinstance(node.payload, Op):
                    new = instructions.operate(self.code, node.payload, dtype, [old, new])
                new = self._select(dtype, self._value(mask), new, old)
            if (position := self._common_position(node, index)) is not None:
                self._store(dtype, new, home, position)
                return
            stored = f"{self._vector(dtype, in_memory=True)} {self._to_memory(dtype, new)}"
            name, *arguments = self._lane_by_lane("scatter", node, index)
            self.code.call("void", name, stored, *arguments)

    def _blend(self, node: Node) -> None:
        (base, flag, value), code, home = node.args, self.code, self._memory.home(node)
        mask = self._value(flag)
        is_in_place = not self._memory.is_table(base) and self._memory.home(base) == home
        with (
            code.when(code.any(mask)) if is_in_place else contextlib.nullcontext(),
            self._positions(node.size),
        ):
            new = self._select(node.dtype, mask, self._value(value), self._value(base))
            self._store(node.dtype, new, home, self._position)

    def _take(self, source: Node, index: Node) -> str:
        if (position := self._common_position(source, index)) is not None:
            return self._load(source, position)
        vector = self._vector(source.dtype, in_memory=True)
        call = self._lane_by_lane("gather", source, index)
        return self._from_memory(source.dtype, self.code.call(vector, *call, f"{vector} poison"))

    def _clamped(self, row: Node, index: Node) -> str:
        """This repeats the graph's own clamp, so that no mistake there can reach out of bounds."""
        words = self._vector(index.dtype)
        arguments = f"{words} {self._value(index)}", f"{words} splat (i32 {row.size - 1})"
        return self.code.call(words, f"llvm.umin.v{self._memory.width}i32", *arguments)

    def _common_position(self, row: Node, index: Node) -> Operand | None:
        """The index, if all lanes have the same."""
        if index.is_constant:
            return self._constant_index(index)
        if self._memory.width > 1 and index not in self._schedule.uniform:
            return None
        words = f"{self._vector(index.dtype)} {self._clamped(row, index)}"
        return self.code.let(f"zext i32 {self.code.let(f'extractelement {words}, i32 0')} to i64")

    def _lane_by_lane(self, access: str, row: Node, index: Node) -> list[str]:
        """The name of LLVM's gather or scatter, and then its addresses, alignment and mask."""
        code, width, dtype = self.code, self._memory.width, row.dtype
        words, element = self._vector(index.dtype), element_type(dtype, in_memory=True)
        at = self._clamped(row, index)
        if not self._memory.is_table(row):
            at = code.let(f"mul {words} {at}, splat (i32 {width})")
            at = code.let(f"add {indices(range(width))}, {at}")
        addresses = code.let(f"getelementptr {element}, ptr {self._start(row)}, {words} {at}")
        return [
            f"llvm.masked.{access}.{code.module.suffix(dtype)}.v{width}p0",
            f"<{width} x ptr> {addresses}",
            f"i32 {dtype.itemsize}",
            f"<{width} x i1> splat (i1 true)",
        ]

    def _select(self, dtype: DType, mask: str, if_true: str, if_false: str) -> str:
        flags, vector = self._vector(BOOL), self._vector(dtype)
        return self.code.let(f"select {flags} {mask}, {vector} {if_true}, {vector} {if_false}")

    def _library(self, node: Node) -> str:
        """Call the C library lane by lane, if any lane needs it."""
        assert isinstance(node.payload, CFunction)
        code, dtype = self.code, node.dtype
        mask, fallback, *arguments = map(self._value, node.args)
        homes, element = [self._memory.allocate(dtype, 1) for _ in arguments], element_type(dtype)
        with code.when(code.any(mask), is_rare=True):
            for value, home in zip(arguments, homes, strict=True):
                self._store(dtype, value, home)
            width, name = self._memory.width, code.module.library_prefix + node.payload.value
            with code.count(0, width) if width > 1 else contextlib.nullcontext(0) as lane:
                places = [code.address(code.address(*h), lane, dtype.itemsize) for h in homes]
                scalars = [f"{element} {code.let(f'load {element}, ptr {p}')}" for p in places]
                result = code.call(element, name + "f" * (dtype.itemsize == 4), *scalars)
                code.do(f"store {element} {result}, ptr {places[0]}")
        return self._select(dtype, mask, self._load_from(dtype, homes[0], 0), fallback)

    # Values and memory.

    def _value(self, node: Node) -> str:
        """A scalar, or a row's element at the current position."""
        if node not in self._registers:
            if node.is_constant and node.size == 1:
                return f"splat ({element_type(node.dtype)} {literal(node.values)})"
            if node in self._memory.places.deferred:
                self._registers[node] = self._take(*node.args)
            else:
                self._registers[node] = self._load(node, self._position if node.size > 1 else 0)
        return self._registers[node]

    def _constant_index(self, index: Node) -> Operand:
        if index.size == 1:
            return int(index.values[0])
        code = self.code
        word = code.let(f"load i32, ptr {code.address(self._start(index), self._position, 4)}")
        return code.let(f"zext i32 {word} to i64")

    def _start(self, node: Node) -> str:
        code = self.code
        if node.is_constant:
            return code.module.table(node.values)
        if node in self._memory.shared:
            return code.let(
                f"load ptr, ptr {code.address('%buffers', self._memory.shared[node], 8)}"
            )
        return code.address(*self._memory.home(node))

    def _load(self, node: Node, position: Operand) -> str:
        code, dtype = self.code, node.dtype
        vector, element = self._vector(dtype, in_memory=True), element_type(dtype, in_memory=True)
        if not self._memory.is_table(node):
            return self._load_from(dtype, self._memory.home(node), position)
        address = code.address(self._start(node), position, dtype.itemsize)
        scalar = code.let(f"load {element}, ptr {address}, align {dtype.itemsize}")
        first = code.let(f"insertelement {vector} poison, {element} {scalar}, i32 0")
        lanes = f"<{self._memory.width} x i32> zeroinitializer"
        value = code.let(f"shufflevector {vector} {first}, {vector} poison, {lanes}")
        return self._from_memory(dtype, value)

    def _load_from(self, dtype: DType, home: Home, position: Operand) -> str:
        vector, address = self._vector(dtype, in_memory=True), self._element(dtype, home, position)
        value = self.code.let(f"load {vector}, ptr {address}, align {dtype.itemsize}")
        return self._from_memory(dtype, value)

    def _to_memory(self, dtype: DType, value: str) -> str:
        if dtype is not BOOL:
            return value
        return self.code.let(f"zext {self._vector(dtype)} {value} to <{self._memory.width} x i8>")

    def _from_memory(self, dtype: DType, value: str) -> str:
        if dtype is not BOOL:
            return value
        return self.code.let(f"icmp ne <{self._memory.width} x i8> {value}, zeroinitializer")

    def _store(self, dtype: DType, value: str, home: Home, position: Operand = 0) -> None:
        code, vector = self.code, self._vector(dtype, in_memory=True)
        value, address = self._to_memory(dtype, value), self._element(dtype, home, position)
        code.do(f"store {vector} {value}, ptr {address}, align {dtype.itemsize}")

    def _element(self, dtype: DType, home: Home, position: Operand) -> str:
        stride = self._memory.stride(dtype)
        if isinstance(position, int):
            return self.code.address(home.base, home.offset + position * stride)
        return self.code.address(self.code.address(*home), position, stride)

    def _copy(self, node: Node, target: Home) -> None:
        if node.size == 1:
            self._store(node.dtype, self._value(node), target)
        elif self._memory.is_table(node):
            with self._positions(node.size):
                self._store(node.dtype, self._value(node), target, self._position)
        elif self._memory.home(node) != target:
            self._copy_bytes(node, self._memory.home(node), target)

    def _copy_bytes(self, node: Node, source: Home, target: Home) -> None:
        code, size = self.code, node.size * self._memory.stride(node.dtype)
        places = (f"ptr align {node.dtype.itemsize} {code.address(*x)}" for x in (target, source))
        code.call("void", "llvm.memcpy.p0.p0.i64", *places, f"i64 {size}", "i1 false")
