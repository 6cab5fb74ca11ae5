"""The loops around a step: over worlds and time, between the call's buffers and the lanes."""

from typing import NamedTuple

from jvec._kernel import dump
from jvec._kernel.codegen.body import Home, Memory
from jvec._kernel.codegen.llvm import Function, Module, Operand
from jvec._kernel.codegen.step import Array, StepWriter
from jvec._kernel.cpu import transpose
from jvec._kernel.program import Call

# The call's buffers; a thread's working memory; the inputs of the block's worlds; and `%Watch`.
_STEP = "ptr noalias %buffers, ptr noalias %scratch, ptr noalias %block, ptr %watch"
# Run the worlds from `first` up to `end`, of `worlds` in all, `group` at a time. Both `first` and
# `group` are multiples of the width.
RUN = "ptr %buffers, ptr %scratch, ptr %watch, i64 %first, i64 %end"
RUN += ", i64 %worlds, i64 %length, i64 %group"
POPULATE = "ptr %buffers, i64 %rows, i64 %part, i64 %parts"
_PREFETCHED = 8192  # bytes of an output; more would push the step's own data out of the cache


class Source(NamedTuple):
    text: str
    scratch_bytes: int  # a thread's, before its blocks
    block_bytes: int
    work: int  # roughly the instructions in a step of one block


def generate(call: Call, width: int) -> Source:
    module, memory = Module(width, is_interruptible=True), Memory(width)
    step = StepWriter(call, memory)
    step.write_setup(module.define("setup", _STEP))
    outputs, flag = step.write(module.define("step", _STEP))
    scratch_bytes = memory.size("%scratch") + 64 * transpose.OVERREAD
    driver = _Driver(module.define("run", RUN, ""), scratch_bytes, memory.size("%block"))
    if flag is None:
        driver.scan(step.starts, outputs, step.finals)
    else:
        driver.queue(step.starts, outputs, flag)
    _define_populate(module, outputs if flag is None else [])
    dump.save(call.program.digest, "4-cpu.ll", module.__str__)
    return Source(str(module), scratch_bytes, memory.size("%block"), step.work)


class _Driver:
    def __init__(self, code: Function, scratch_bytes: int, block_bytes: int) -> None:
        self.code, self.width, self._block_bytes = code, code.module.width, block_bytes
        self._blocks = code.address("%scratch", scratch_bytes)
        self._worlds_of_lanes = code.let(f"alloca [{self.width + 1} x i64]")
        self._call("setup", self._blocks)

    def scan(self, starts: list[Array], outputs: list[Array], finals: list[Array]) -> None:
        """Time is the outer loop of a group of blocks, so that each output is written in runs."""
        code = self.code
        with code.count("%first", "%end", "%group") as first:
            end = code.minimum(code.integer("add", first, "%group"), "%end")
            with code.count(first, end, self.width) as world:
                block, valid = self._block(first, world)
                self._load(starts, block, world, valid)
            with code.count(0, "%length") as time, code.count(first, end, self.width) as world:
                block, valid = self._block(first, world)
                row = code.integer("add", code.integer("mul", time, "%worlds"), world)
                self._prefetch(outputs, row)
                self._call("step", block)
                with code.when(code.integer("icmp eq", valid, self.width)):
                    for array in outputs:
                        places = self._rows(array, row), self._lanes(array, block, 0)
                        transpose.store_rows(
                            code, *places, array.node.size, array.node.dtype.itemsize
                        )
                with code.when(code.integer("icmp ne", valid, self.width)):
                    self._store(outputs, block, row, valid)
            with code.count(first, end, self.width) as world:
                block, valid = self._block(first, world)
                self._store(finals, block, world, valid)

    def queue(self, starts: list[Array], outputs: list[Array], flag: Home) -> None:
        """A lane whose world is finished takes the next one, so that none waits for another.

        When there is no next one, it plays the first world again, and keeps nothing.
        """
        code, block, width = self.code, self._blocks, self.width
        following = code.address(self._worlds_of_lanes, width, 8)

        def take_world(lane: str) -> None:
            world = code.let(f"load i64, ptr {following}")
            code.do(f"store i64 {code.integer('add', world, 1)}, ptr {following}")
            code.do(f"store i64 {world}, ptr {code.address(self._worlds_of_lanes, lane, 8)}")
            exists = code.integer("icmp slt", world, "%end")
            source = code.let(f"select i1 {exists}, i64 {world}, i64 %first")
            self._load(starts, block, source, 1, lane)

        code.do(f"store i64 %first, ptr {following}")
        with code.count(0, width) as lane:
            take_world(lane)
        with code.forever() as after:
            worlds = code.let(f"load <{width} x i64>, ptr {self._worlds_of_lanes}, align 8")
            oldest = code.call(
                "i64", f"llvm.vector.reduce.smin.v{width}i64", f"<{width} x i64> {worlds}"
            )
            code.leave_unless(code.integer("icmp slt", oldest, "%end"), after)
            with code.forever() as some_finished:
                self._call("step", block)
                flags = code.let(f"load i{8 * width}, ptr {code.address(*flag)}, align 1")
                code.leave_unless(code.let(f"icmp eq i{8 * width} {flags}, 0"), some_finished)
            with code.count(0, width) as lane:
                finished = code.let(f"load i8, ptr {code.address(code.address(*flag), lane)}")
                with code.when(code.let(f"icmp ne i8 {finished}, 0")):
                    world = code.let(
                        f"load i64, ptr {code.address(self._worlds_of_lanes, lane, 8)}"
                    )
                    with code.when(code.integer("icmp slt", world, "%end")):
                        self._store(outputs, block, world, 1, lane)
                    take_world(lane)

    def _prefetch(self, arrays: list[Array], row: str) -> None:
        """Fetch the cache lines that this step will write, while it computes."""
        code, hints = self.code, ("i32 1", "i32 3", "i32 1")  # to write, to keep, and as data
        for array in arrays:
            rows, size = self._rows(array, row), min(array.row_bytes * self.width, _PREFETCHED)
            with code.count(0, size, 64) as offset:
                code.call("void", "llvm.prefetch.p0", f"ptr {code.address(rows, offset)}", *hints)

    def _call(self, name: str, block: str) -> None:
        self.code.call("void", name, "ptr %buffers", "ptr %scratch", f"ptr {block}", "ptr %watch")
        self.code.return_if_interrupted()

    def _block(self, first: str, world: str) -> tuple[str, str]:
        """The memory of the block that starts at `world`, and how many worlds it has."""
        code = self.code
        block = code.address(
            self._blocks, code.integer("sub", world, first), self._block_bytes // self.width
        )
        return block, code.minimum(code.integer("sub", "%end", world), self.width)

    def _rows(self, array: Array, row: str) -> str:
        start = self.code.let(f"load ptr, ptr {self.code.address('%buffers', array.buffer, 8)}")
        return start if array.is_shared else self.code.address(start, row, array.row_bytes)

    def _lanes(self, array: Array, block: str, lane: Operand) -> str:
        base = block if array.home.base == "%block" else array.home.base
        start = self.code.address(base, array.home.offset)
        return self.code.address(start, lane, array.node.dtype.itemsize)

    def _load(
        self,
        arrays: list[Array],
        block: str,
        row: str,
        valid: Operand,
        lane: Operand | None = None,
    ) -> None:
        """Fill one lane, or else all: those past the `valid` ones repeat the last world."""
        for array in arrays:
            places = self._lanes(array, block, lane or 0), self._rows(array, row)
            counts = (self.width if lane is None else 1), (1 if array.is_shared else valid)
            self._move("jvec_load", array, *places, *counts)

    def _store(
        self, arrays: list[Array], block: str, row: str, valid: Operand, lane: Operand = 0
    ) -> None:
        for array in arrays:
            places = self._lanes(array, block, lane), self._rows(array, row)
            self._move("jvec_store", array, *places, valid)

    def _move(self, name: str, array: Array, lanes: str, rows: str, *counts: Operand) -> None:
        numbers = (f"i64 {number}" for number in (array.node.size, self.width, *counts))
        name = f"{name}{8 * array.node.dtype.itemsize}"
        self.code.call("void", name, f"ptr {lanes}", f"ptr {rows}", *numbers)


def _define_populate(module: Module, outputs: list[Array]) -> None:
    """Map one of `parts` shares of each output's pages. An output has `rows` rows."""
    code = module.define("populate", POPULATE, "")
    total = code.integer("mul", "%rows", sum(array.row_bytes for array in outputs))
    for array in outputs:
        start = code.let(f"load ptr, ptr {code.address('%buffers', array.buffer, 8)}")
        size = code.integer("mul", "%rows", array.row_bytes)
        code.call(
            "void",
            "jvec_populate",
            f"ptr {start}",
            f"i64 {size}",
            f"i64 {total}",
            "i64 %part",
            "i64 %parts",
        )
