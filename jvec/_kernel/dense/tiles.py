"""Copies and products of float32 matrices, in LLVM's IR."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from jvec._kernel.codegen.llvm import Function, Operand, indices
from jvec._kernel.cpu.transpose import butterfly
from jvec._kernel.dtypes import DType

ZERO = "zeroinitializer"
ROW_MULTIPLE = 24  # every block's height divides it
_MOST_ROWS = 12  # in a block, which is enough to hide the latency of a multiply-add
_WORD = 64  # numbers that are compared with zero at once
_SPARSE_RATIO = 5  # how many terms of a product cost as much as visiting one


class Matrix(NamedTuple):
    """Strides are in floats. With a row stride of 0, one row stands for all."""

    address: str
    row_stride: int
    column_stride: int = 1

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.address, self.column_stride, self.row_stride)


class Tiles:
    """A padded matrix is one whose rows go on, with zeros, to the end of a vector."""

    def __init__(self, code: Function, registers: int) -> None:
        self.code, self.width = code, code.module.width
        self.vector = code.module.vector(DType.FLOAT32)
        # A block of a product keeps 6 x 2 or 6 x 4 vectors, and the other registers feed them.
        self._sums, self._most_vectors = registers * 3 // 4, registers // 8

    def at(self, matrix: Matrix, row: Operand, column: Operand = 0) -> Matrix:
        """The part that starts at this element."""
        address = self.code.address(matrix.address, row, 4 * matrix.row_stride)
        address = self.code.address(address, column, 4 * matrix.column_stride)
        return matrix._replace(address=address)

    def load(self, start: Matrix, count: int | None = None) -> str:
        """A vector, or its first `count` lanes and zeros."""
        part = f"<{count or self.width} x float>"
        value = self.code.let(f"load {part}, ptr {start.address}, align 4")
        if part == self.vector or count is None:
            return value
        lanes = indices([min(lane, count) for lane in range(self.width)])
        return self.code.let(f"shufflevector {part} {value}, {part} {ZERO}, {lanes}")

    def store(self, start: Matrix, value: str, count: int | None = None) -> None:
        part, whole = f"<{count or self.width} x float>", self.vector
        if count and part != whole:
            lanes = indices(range(count))
            value = self.code.let(f"shufflevector {whole} {value}, {whole} poison, {lanes}")
        self.code.do(f"store {part} {value}, ptr {start.address}, align 4")

    def spread(self, scalar: str) -> str:
        whole = self.vector
        first = self.code.let(f"insertelement {whole} poison, float {scalar}, i32 0")
        lanes = indices([0] * self.width)
        return self.code.let(f"shufflevector {whole} {first}, {whole} poison, {lanes}")

    def swap(self, value: str, distance: int) -> str:
        """Exchange each lane with the one whose index differs in the bit `distance`."""
        whole, lanes = self.vector, indices([lane ^ distance for lane in range(self.width)])
        return self.code.let(f"shufflevector {whole} {value}, {whole} poison, {lanes}")

    def call(self, intrinsic: str, *vectors: str) -> str:
        arguments = (f"{self.vector} {each}" for each in vectors)
        return self.code.call(self.vector, f"llvm.{intrinsic}.v{self.width}f32", *arguments)

    def blocks(self, total: int, size: int) -> Iterator[tuple[Operand, int]]:
        """Yields a start and a size: inside a loop over the whole blocks, and for any rest."""
        if total >= 2 * size:
            with self.code.count(0, total - size + 1, size) as start:
                yield start, size
        elif total >= size:
            yield 0, size
        if rest := total % size:
            yield total - rest, rest

    def fill(self, padded: Matrix, source: Matrix | None, rows: Operand, columns: int) -> None:
        """Copy `source` in, or else zeros."""
        with self.code.count(0, rows) as row:
            for column, count in self._vectors(columns):
                value = self.load(self.at(source, row, column), count) if source else ZERO
                self.store(self.at(padded, row, column), value)

    def drain(self, padded: Matrix, target: Matrix, rows: Operand, columns: int) -> None:
        """Copy out to `target`, and not a byte beyond it."""
        with self.code.count(0, rows) as row:
            for column, count in self._vectors(columns):
                value = self.load(self.at(padded, row, column))
                self.store(self.at(target, row, column), value, count)

    def fill_transposed(self, padded: Matrix, source: Matrix, rows: int, columns: int) -> None:
        """`source` is `[rows, columns]`. It moves in squares of a vector's side."""
        for row, height in self.blocks(rows, self.width):
            for column, count in self.blocks(columns, self.width):
                corner, target = self.at(source, row, column), self.at(padded, column, row)
                square = [self.load(self.at(corner, i), count) for i in range(height)]
                square += [ZERO] * (self.width - height)
                for i, value in enumerate(butterfly(self.code, self.vector, square)[:count]):
                    self.store(self.at(target, i), value)

    def multiply(
        self,
        result: Matrix,
        start: Matrix | None,
        left: Matrix,
        right: Matrix,
        shape: tuple[Operand, Operand, int],
    ) -> None:
        """`result = start + left @ right`, for a `shape` of rows, terms and columns.

        All but `left` are padded. Terms are added in order, whatever the size of a block.
        A count of rows that is not a constant is rounded up, at most to a `ROW_MULTIPLE`.
        """
        rows, terms, columns = shape
        for column, count in self.blocks(columns, self._most_vectors * self.width):
            vectors = -(-count // self.width)
            for row, height in self._rows(rows, min(self._sums // vectors, _MOST_ROWS)):
                self._multiply_block(
                    self.at(result, row, column),
                    start and self.at(start, row, column),
                    self.at(left, row),
                    self.at(right, 0, column),
                    (height, terms, vectors),
                )

    def is_sparse(self, row: Matrix, columns: int) -> str:
        """Whether so few of a row's numbers are not zero that visiting them beats a product."""
        with self.code.count(0, columns - _WORD + 1, _WORD, total := ["0"], "i64") as column:
            bits = self._nonzero_bits(self.at(row, 0, column))
            found = self.code.call("i64", "llvm.ctpop.i64", f"i64 {bits}")
            total[0] = self.code.integer("add", total[0], found)
        return self.code.integer("icmp sle", total[0], columns // _WORD * _WORD // _SPARSE_RATIO)

    @contextlib.contextmanager
    def nonzeros(self, matrix: Matrix, rows: Operand, columns: int) -> Iterator[tuple[str, ...]]:
        """A loop over the numbers that are not zero, row by row. Yields row, column and value.

        There must be at least `_WORD` columns. A row's last word overlaps the one before it.
        """
        code = self.code
        with code.count(0, rows) as row, code.count(0, columns, _WORD) as first:
            start = code.minimum(first, columns - _WORD)
            bits = self._nonzero_bits(self.at(matrix, row, start))
            left = [code.integer("lshr", bits, code.integer("sub", first, start))]
            found = code.call("i64", "llvm.ctpop.i64", f"i64 {left[0]}")
            with code.when(code.integer("icmp ne", found, 0)), code.count(0, found, 1, left, "i64"):
                lowest = code.call("i64", "llvm.cttz.i64", f"i64 {left[0]}", "i1 true")
                column = code.integer("add", first, lowest)
                address = self.at(matrix, row, column).address
                yield row, column, self.spread(code.let(f"load float, ptr {address}, align 4"))
                left[0] = code.integer("and", left[0], code.integer("sub", left[0], 1))

    def add_multiple(self, total: Matrix, factor: str, row: Matrix, columns: int) -> None:
        """`total += factor * row`, for two padded rows."""
        for column, _ in self._vectors(columns):
            place = self.at(total, 0, column)
            term = self.load(self.at(row, 0, column))
            self.store(place, self.call("fma", factor, term, self.load(place)))

    def _nonzero_bits(self, start: Matrix) -> str:
        """An i64 with a bit for each of the next numbers. NaN is not zero."""
        part = f"<{_WORD} x float>"
        values = self.code.let(f"load {part}, ptr {start.address}, align 4")
        flags = self.code.let(f"fcmp une {part} {values}, {ZERO}")
        return self.code.let(f"bitcast <{_WORD} x i1> {flags} to i64")

    def _vectors(self, columns: int) -> Iterator[tuple[Operand, int]]:
        """As `blocks` of one vector, with four in each turn of the loop."""
        for start, count in self.blocks(columns, 4 * self.width):
            for offset in range(0, count, self.width):
                yield self.code.integer("add", start, offset), min(count - offset, self.width)

    def _rows(self, rows: Operand, height: int) -> Iterator[tuple[Operand, int]]:
        if isinstance(rows, int):
            yield from self.blocks(rows, height)
        else:
            with self.code.count(0, rows, height) as row:
                yield row, height

    def _multiply_block(
        self,
        result: Matrix,
        start: Matrix | None,
        left: Matrix,
        right: Matrix,
        shape: tuple[int, Operand, int],
    ) -> None:
        """Its sums stay in registers. The `shape` is rows, terms and vectors."""
        height, terms, vectors = shape
        columns = range(0, vectors * self.width, self.width)
        places = list(itertools.product(range(height), columns))
        sums = [self.load(self.at(start, *place)) if start else ZERO for place in places]
        with self.code.count(0, terms, carried=sums, of_type=self.vector) as term:
            factors, row = self.at(left, 0, term), self.at(right, term)
            others = [self.load(self.at(row, 0, column)) for column in columns]
            for i in range(height):
                address = self.at(factors, i).address
                factor = self.spread(self.code.let(f"load float, ptr {address}, align 4"))
                for index, other in enumerate(others, i * vectors):
                    sums[index] = self.call("fma", factor, other, sums[index])
        for place, value in zip(places, sums, strict=True):
            self.store(self.at(result, *place), value)
