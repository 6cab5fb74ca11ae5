"""Copies between a world's row of a buffer and its thread's own memory.

A card moves 32 bytes at a time. Neighbouring threads have neighbouring rows, so narrow rows fill
those together. Wide rows pass through a tile of shared memory, in which a warp's threads trade
their own rows for neighbouring pieces of one row.
"""

from collections.abc import Iterator

from jvec._kernel.codegen.llvm import Function, Operand, element_type
from jvec._kernel.codegen.step import Array
from jvec._kernel.graph import UNROLL
from jvec._kernel.ops import Op

WARP = 32  # threads
MAX_BLOCK = 128  # threads
_WIDEST_PIECE = 16  # bytes in one load or store
_WIDEST_DIRECT = 32  # bytes in a row that needs no tile
_SEGMENT = 128  # bytes of each row that a tile holds
_TILE_BYTES = WARP * (_SEGMENT + _WIDEST_PIECE)


class Warp:
    """As one of its threads sees it. Those past the last world must have left."""

    def __init__(self, code: Function, thread: str, world: str) -> None:
        self._code, self._lane = code, code.integer("and", thread, WARP - 1)
        first = code.integer("sub", world, self._lane)
        self._size = code.minimum(code.integer("sub", "%worlds", first), WARP)
        everyone = code.integer("sub", code.integer("shl", 1, self._size), 1)
        self._mask = code.let(f"trunc i64 {everyone} to i32")
        tiles = f"[{MAX_BLOCK // WARP * _TILE_BYTES} x i8]"
        code.module.declare(f"@tiles = internal addrspace(3) global {tiles} undef, align 16")
        start = code.let("addrspacecast ptr addrspace(3) @tiles to ptr")
        self._tile = code.address(start, code.integer("udiv", thread, WARP), _TILE_BYTES)

    def copy(self, array: Array, row: Operand, *, is_store: bool) -> None:
        """All threads must make the same calls, each with the row after its neighbour's."""
        code, size = self._code, array.row_bytes
        start = code.let(f"load ptr, ptr {code.address('%buffers', array.buffer, 8)}")
        outside = start if array.is_shared else code.address(start, row, size)
        mover, home = _Mover(code, array, is_store), code.address(*array.home)
        if array.is_shared or size <= _WIDEST_DIRECT:
            for alignment in mover.alignments(start):
                for offset in mover.offsets(size, mover.piece):
                    mover.move(code.address(home, offset), code.address(outside, offset), alignment)
            return
        first_row = code.address(outside, code.integer("sub", 0, self._lane), size)
        whole, rest = size - size % _SEGMENT, size % _SEGMENT
        for offset in mover.offsets(whole, _SEGMENT):
            places = code.address(home, offset), code.address(first_row, offset)
            self._through_tile(mover, *places, start, _SEGMENT)
        if rest:
            places = code.address(home, whole), code.address(first_row, whole)
            self._through_tile(mover, *places, start, rest)

    def _through_tile(self, mover: "_Mover", home: str, rows: str, start: str, size: int) -> None:
        """`size` bytes of each of the warp's rows."""
        code, piece = self._code, mover.piece
        pitch, count = _SEGMENT + max(piece, 4), size // piece  # the padding spreads the banks

        def own_row() -> None:
            mine = code.address(self._tile, self._lane, pitch)
            for offset in mover.offsets(size, piece):
                mover.move(code.address(home, offset), code.address(mine, offset), piece)

        def all_rows() -> None:
            end = code.integer("mul", self._size, count)
            for alignment in mover.alignments(start):
                with code.count(self._lane, end, self._size) as index:
                    narrow = code.let(f"trunc i64 {index} to i32")  # which divides faster
                    row = code.let(f"zext i32 {code.let(f'udiv i32 {narrow}, {count}')} to i64")
                    column = code.integer("sub", index, code.integer("mul", row, count))
                    inner = code.address(code.address(self._tile, row, pitch), column, piece)
                    outer = code.address(code.address(rows, row, mover.row_bytes), column, piece)
                    mover.move(inner, outer, alignment, inner_alignment=piece)

        for phase in (own_row, all_rows) if mover.is_store else (all_rows, own_row):
            phase()
            code.call("void", "llvm.nvvm.bar.warp.sync", f"i32 {self._mask}")


class _Mover:
    """Moves one array in one direction, in the widest pieces that divide its rows."""

    def __init__(self, code: Function, array: Array, is_store: bool) -> None:
        self._code, self._node, self.is_store = code, array.node, is_store
        self._itemsize, self.row_bytes = array.node.dtype.itemsize, array.row_bytes
        self.piece = min(array.row_bytes & -array.row_bytes, _WIDEST_PIECE)

    def alignments(self, start: str) -> Iterator[int]:
        """A branch for each. XLA may pass a slice of a buffer, aligned only to its elements."""
        code = self._code
        if self.piece == self._itemsize:
            yield self.piece
            return
        past = code.integer("and", code.let(f"ptrtoint ptr {start} to i64"), self.piece - 1)
        with code.when(code.integer("icmp eq", past, 0)):
            yield self.piece
        with code.when(code.integer("icmp ne", past, 0), is_rare=True):
            yield self._itemsize

    def offsets(self, size: int, step: int) -> Iterator[Operand]:
        """Constants if the elements may be in registers, and otherwise a loop's counter."""
        if self._node.size <= UNROLL or self._node.op is Op.JOIN or size <= step:
            yield from range(0, size, step)
        else:
            with self._code.count(0, size, step) as offset:
                yield offset

    def move(self, inner: str, outer: str, alignment: int, inner_alignment: int = 0) -> None:
        """One piece. `inner` is the nearer to the thread."""
        code, element = self._code, element_type(self._node.dtype, in_memory=True)
        vector = f"<{self.piece // self._itemsize} x {element}>"
        places = [f"ptr {inner}, align {inner_alignment or self._itemsize}"]
        places.insert(self.is_store, f"ptr {outer}, align {alignment}")
        code.do(f"store {vector} {code.let(f'load {vector}, {places[0]}')}, {places[1]}")
