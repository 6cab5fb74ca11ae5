"""The forward and backward kernels of a stack, on the CPU's runtime.

Each member's rows are cut into shares, and a share is one of the runtime's worlds. A share goes
through all the layers a tile of rows at a time, so that its activations stay in the core's cache.
The backward kernel writes each share's sum of the weights' gradients. The shares depend only on
the number of rows, so neither threads nor timing change a result.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jvec._kernel.codegen.llvm import Module, Operand
from jvec._kernel.cpu import driver, launch, machine, runtime
from jvec._kernel.dense.rows import Rows
from jvec._kernel.dense.stack import Stack
from jvec._kernel.dense.tiles import ROW_MULTIPLE, Matrix, Tiles

_TILE_ROWS = 2 * ROW_MULTIPLE
_SHARE_ROWS = 128  # at least, in a backward pass: each share costs as much as about ten more rows
_MOST_SHARES = 64
_WORK_FOR_A_THREAD = 100_000  # multiply-adds of whole vectors
_FEWEST_SPARSE_INPUTS = 128  # fewer are not worth the time to compile a second form
_LINE = 16  # floats in a cache line


class Forward(NamedTuple):
    """Its buffers are `x`, the weights, and then the output, or all that the stack `keeps`."""

    stack: Stack
    keeps: bool


class Backward(NamedTuple):
    """Its buffers are `x`, the weights, what was kept, the output's gradient, and its results.

    Those are the gradient of `x` and `[member, share, weight]` sums, where each is wanted.
    """

    stack: Stack
    to_input: bool
    to_weights: bool


class Plan(NamedTuple):
    kernel: runtime.Kernel
    launch: launch.Launch
    shares: int  # of each member


def prepare(task: Forward | Backward, members: int, rows: int, cores: int) -> Plan:
    """Compile the task, and plan it for at most `cores` threads. Raises `Unsupported`."""
    target = machine.host()
    kernel, source = launch.load(task, target, functools.partial(generate, task, target))
    threads = max(1, min(cores, members * rows * source.work // _WORK_FOR_A_THREAD))
    if isinstance(task, Backward) and task.to_weights:
        wanted = min(2 ** int(math.log2(max(2 * rows / _SHARE_ROWS, 1)) / 2 + 0.5), _MOST_SHARES)
    else:  # rows do not meet, so any shares give the same bits
        wanted = -(-threads // members)
    share = -(-rows // wanted)
    shares = -(-rows // share)
    worlds = members * shares
    threads = min(threads, worlds)
    sizes = worlds, rows, share, -(-worlds // threads), threads, source.scratch_bytes + 64
    return Plan(kernel, launch.Launch(kernel.hash, *sizes, is_long=False), shares)


def generate(task: Forward | Backward, target: machine.Target) -> driver.Source:
    module = Module(target.width)
    module.define("populate", driver.POPULATE, "")
    writer = _Writer(Tiles(module.define("run", driver.RUN, ""), target.registers), task.stack)
    passes = 1
    if isinstance(task, Forward):
        writer.forward(task.keeps)
    else:
        writer.backward(task.to_input, task.to_weights)
        passes += task.to_weights
    work = passes * sum(x.inputs * -(-x.outputs // target.width) for x in task.stack.layers)
    return driver.Source(str(module), 4 * writer.scratch_floats, 0, work)


class _Writer:
    """In `run`, `%length` is the rows of a member, and `%group` those of a share."""

    def __init__(self, tiles: Tiles, stack: Stack) -> None:
        self.tiles, self.code, self.stack = tiles, tiles.code, stack
        self.scratch_floats, self._buffers = 0, itertools.count()
        self._first = stack.layers[0]
        self._may_be_sparse = self._first.inputs >= _FEWEST_SPARSE_INPUTS
        self._x = self._next_buffer(self._first.inputs)
        self._weights = [self._next_buffer(columns) for _, columns in stack.weight_shapes]

    def forward(self, keeps: bool) -> None:
        tiles, stack = self.tiles, self.stack
        widths = stack.kept_widths
        results = [self._next_buffer(width) if keeps else None for width in widths[:-1]]
        results.append(self._next_buffer(widths[-1]))
        padded = [self._allocate(*shape) for shape in stack.weight_shapes]
        areas = itertools.cycle([self._allocate_tile(), self._allocate_tile()])
        # Sparse inputs read less of the first kernel than a copy would.
        reads_in_place = self._may_be_sparse and self._first.outputs % _LINE == 0

        with self.code.count("%first", "%end") as world:
            with self._when_member_is_new(world) as member:
                for index, (rows, columns) in enumerate(stack.weight_shapes):
                    if index or not reads_in_place:
                        tiles.fill(padded[index], self._weight(index, member), rows, columns)
            if reads_in_place:
                padded[0] = self._weight(0, member)
            with self._tiles_of_share(world) as (first, count):
                x = given = self._tile(next(areas), self._x.row_stride)
                parts = stack.weights_by_layer(padded), stack.kept_by_layer(results)
                for layer, (kernel, bias, *norm), kept in zip(stack.layers, *parts, strict=True):
                    y = self._tile(next(areas), layer.outputs)
                    bias = bias._replace(row_stride=0)
                    if x is given:
                        self._multiply_inputs(y, bias, x, kernel, first, count)
                    else:
                        tiles.multiply(y, bias, x, kernel, (count, *layer[:2]))
                    if layer.keeps_sums and kept[0]:
                        tiles.drain(y, tiles.at(kept[0], first), count, layer.outputs)
                    Rows(tiles, layer, norm, count).activate(y)
                    if kept[-1]:
                        tiles.drain(y, tiles.at(kept[-1], first), count, layer.outputs)
                    x = y

    def backward(self, to_input: bool, to_weights: bool) -> None:
        tiles, stack, shapes = self.tiles, self.stack, self.stack.weight_shapes
        kept = stack.kept_by_layer([self._next_buffer(width) for width in stack.kept_widths])
        given = self._next_buffer(stack.layers[-1].outputs)
        result = self._next_buffer(stack.layers[0].inputs) if to_input else None
        sums_of_shares = self._next_buffer(stack.num_weights) if to_weights else None
        totals = [self._allocate(*shape) for shape in shapes] if to_weights else []

        with self.code.count("%first", "%end") as world:
            with self._when_member_is_new(world) as member:
                weights = self._prepare_backward(member, to_input)
            for total, shape in zip(totals, shapes, strict=False):
                tiles.fill(total, None, *shape)
            with self._tiles_of_share(world) as (first, count):
                self._backward_tile(weights, kept, given, result, totals, first, count)
            offset = 0
            for total, (rows, columns) in zip(totals, shapes, strict=False):
                assert sums_of_shares is not None
                target = tiles.at(sums_of_shares, world, offset)._replace(row_stride=columns)
                tiles.drain(total, target, rows, columns)
                offset += rows * columns

    def _prepare_backward(self, member: str, to_input: bool) -> list[list[Matrix]]:
        """For each layer, its kernel transposed, and any scale and offset."""
        prepared: list[list[Matrix]] = []
        places = self.stack.weights_by_layer(range(len(self._weights)))
        for layer, (kernel, _, *norm) in zip(self.stack.layers, places, strict=True):
            own = [self._allocate(layer.outputs, layer.inputs)]
            if prepared or to_input:
                self.tiles.fill_transposed(own[0], self._weight(kernel, member), *layer[:2])
            for index in norm:
                own.append(self._allocate(1, layer.outputs))
                self.tiles.fill(own[-1], self._weight(index, member), 1, layer.outputs)
            prepared.append(own)
        return prepared

    def _backward_tile(
        self,
        weights: list[list[Matrix]],
        kept: list[list[Matrix]],
        given: Matrix,
        result: Matrix | None,
        totals: list[Matrix],
        first: str,
        count: str,
    ) -> None:
        """From the `given` gradient, add to any `totals`, and write any `result`."""
        tiles, layers = self.tiles, self.stack.layers
        gradient_areas = itertools.cycle([self._allocate_tile(), self._allocate_tile()])
        outputs_area, sums_area = self._allocate_tile(), self._allocate_tile()
        ones = Matrix(self.code.module.table(np.ones(1, np.float32)), 0, 0)

        def read(area: str, buffer: Matrix, is_needed: object = True) -> Matrix:
            tile = self._tile(area, buffer.row_stride)
            if is_needed:
                tiles.fill(tile, tiles.at(buffer, first), count, buffer.row_stride)
            return tile

        gradient = read(next(gradient_areas), given)
        outputs = read(outputs_area, kept[-1][-1], layers[-1].activation)
        for index, layer in reversed(list(enumerate(layers))):
            (transposed, *norm), own = weights[index], self.stack.weights_by_layer(totals)[index]
            sums = read(sums_area, kept[index][0], layer.keeps_sums)
            Rows(tiles, layer, norm, count).differentiate(gradient, outputs, sums, own[2:])
            outputs = read(outputs_area, kept[index - 1][-1] if index else self._x, index)
            if own and index:
                shape = layer.inputs, count, layer.outputs
                tiles.multiply(own[0], own[0], outputs.transposed, gradient, shape)
            elif own:
                self._add_first_gradient(own[0], outputs, gradient, first, count)
            if own:
                tiles.multiply(own[1], own[1], ones, gradient, (1, count, layer.outputs))
            if index or result:
                below = self._tile(next(gradient_areas), layer.inputs)
                sizes = count, layer.outputs, layer.inputs
                tiles.multiply(below, None, gradient, transposed, sizes)
                gradient = below
        if result:
            tiles.drain(gradient, tiles.at(result, first), count, layers[0].inputs)

    def _multiply_inputs(
        self, y: Matrix, bias: Matrix, tile: Matrix, kernel: Matrix, first: str, count: str
    ) -> None:
        """The first layer's sums. `tile` is room for its inputs."""
        tiles, x, (inputs, outputs, *_) = self.tiles, self.tiles.at(self._x, first), self._first

        def skip_zeros() -> None:
            tiles.fill(y, bias, count, outputs)
            with tiles.nonzeros(x, count, inputs) as (row, column, value):
                tiles.add_multiple(tiles.at(y, row), value, tiles.at(kernel, column), outputs)

        with self._unless_sparse(x, skip_zeros):
            tiles.fill(tile, x, count, inputs)
            tiles.multiply(y, bias, tile, kernel, (count, inputs, outputs))

    def _add_first_gradient(
        self, total: Matrix, tile: Matrix, gradient: Matrix, first: str, count: str
    ) -> None:
        """That of the first layer's kernel. `tile` is room for its inputs."""
        tiles, x, (inputs, outputs, *_) = self.tiles, self.tiles.at(self._x, first), self._first

        def skip_zeros() -> None:
            with tiles.nonzeros(x, count, inputs) as (row, column, value):
                tiles.add_multiple(tiles.at(total, column), value, tiles.at(gradient, row), outputs)

        with self._unless_sparse(x, skip_zeros):
            tiles.fill(tile, x, count, inputs)
            tiles.multiply(total, total, tile.transposed, gradient, (inputs, count, outputs))

    @contextlib.contextmanager
    def _unless_sparse(self, x: Matrix, skip_zeros: Callable[[], None]) -> Iterator[None]:
        """Grids and one-hot vectors are mostly zeros. A tile is judged by its first row.

        Skipping them adds the other terms in the same order, so the sums are the same.
        """
        if not self._may_be_sparse:
            yield
            return
        is_sparse = self.tiles.is_sparse(x, self._first.inputs)
        with self.code.when(is_sparse):
            skip_zeros()
        with self.code.when(self.code.let(f"xor i1 {is_sparse}, true")):
            yield

    @contextlib.contextmanager
    def _when_member_is_new(self, world: str) -> Iterator[str]:
        code = self.code
        member, share = self._place(world)
        firsts = code.integer("icmp eq", world, "%first"), code.integer("icmp eq", share, 0)
        with code.when(code.let(f"or i1 {firsts[0]}, {firsts[1]}")):
            yield member

    @contextlib.contextmanager
    def _tiles_of_share(self, world: str) -> Iterator[tuple[str, str]]:
        """Yields a tile's first row among all members', and its number of rows."""
        code = self.code
        member, share = self._place(world)
        start = code.integer("mul", share, "%group")
        stop = code.minimum(code.integer("add", start, "%group"), "%length")
        before = code.integer("mul", member, "%length")
        with code.count(start, stop, _TILE_ROWS) as row:
            count = code.minimum(code.integer("sub", stop, row), _TILE_ROWS)
            yield code.integer("add", before, row), count

    def _place(self, world: str) -> tuple[str, str]:
        """Its member, and its share of that member's rows."""
        code = self.code
        others = code.integer("udiv", code.integer("sub", "%length", 1), "%group")
        shares = code.integer("add", others, 1)
        return code.integer("udiv", world, shares), code.integer("urem", world, shares)

    def _next_buffer(self, columns: int) -> Matrix:
        place = self.code.address("%buffers", next(self._buffers), 8)
        return Matrix(self.code.let(f"load ptr, ptr {place}"), columns)

    def _weight(self, index: int, member: Operand) -> Matrix:
        first = self.code.integer("mul", member, self.stack.weight_shapes[index][0])
        return self.tiles.at(self._weights[index], first)

    def _allocate(self, rows: int, columns: int) -> Matrix:
        """A padded matrix in the thread's scratch. Its address is good throughout `run`."""
        address = f"%scratch{self.scratch_floats}"
        self.code.declare(
            f"{address} = getelementptr float, ptr %scratch, i64 {self.scratch_floats}"
        )
        self.scratch_floats += rows * _stride(columns)
        return self._tile(address, columns)

    def _allocate_tile(self) -> str:
        """Room for a tile of any layer's inputs or outputs."""
        widths = (width for layer in self.stack.layers for width in layer[:2])
        return self._allocate(_TILE_ROWS, max(widths, key=_stride)).address

    def _tile(self, area: str, columns: int) -> Matrix:
        return Matrix(area, _stride(columns))


def _stride(columns: int) -> int:
    """Whole cache lines. A multiple of 8 would crowd a column into a few of the cache's sets."""
    lines = -(-columns // _LINE)
    return _LINE * (lines + (lines % 8 == 0))
