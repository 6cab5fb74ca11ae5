"""What a layer does to each row after its product, and the derivative of that, in LLVM's IR."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jvec._kernel.codegen.llvm import Operand, literal
from jvec._kernel.dense.stack import EPSILON, LayerShape
from jvec._kernel.dense.tiles import ZERO, Matrix, Tiles

Value = str | float  # a vector, or a number for every lane

# tanh(x) = x P(x**2) / Q(x**2), a minimax fit. In float32 its relative error is below 3.1e-7.
_TANH_ABOVE = 1, 0.13446794, 0.003574313, 2.1939119e-05, 1.5292452e-08
_TANH_BELOW = 1, 0.46780124, 0.026174802, 0.0003415718, 8.547691e-07
_TANH_LIMIT = 8.082655  # where it first gives exactly 1


class _Statistics(NamedTuple):
    """Of one row, in every lane."""

    mean: str
    inverse_deviation: str


class Rows:
    """One layer's passes over `count` padded rows. `norm` is its scale and offset, if any."""

    def __init__(
        self, tiles: Tiles, layer: LayerShape, norm: Sequence[Matrix], count: Operand
    ) -> None:
        self.tiles, self.code, self.layer, self.norm = tiles, tiles.code, layer, norm
        self.count = count

    def activate(self, sums: Matrix) -> None:
        """Turn the sums into the layer's outputs, in place."""
        if not (self.layer.activation or self.norm):
            return
        with self.code.count(0, self.count) as row:
            statistics = self._measure(sums, row)
            with self._columns() as column:
                x = self._scale(self._standardise(sums, statistics, row, column), column)
                self._store(sums, row, column, self._activation(x))

    def differentiate(
        self, gradient: Matrix, outputs: Matrix, sums: Matrix, norm_totals: Sequence[Matrix]
    ) -> None:
        """Turn the outputs' gradient into the sums', in place. Add to any `norm_totals`.

        It reads `sums` if the layer keeps them, and `outputs` for tanh and relu.
        """
        if not (self.layer.activation or self.norm):
            return
        with self.code.count(0, self.count) as row:
            statistics, moments = self._measure(sums, row), [ZERO, ZERO] if self.norm else []
            with self._columns(moments) as column:
                standard = self._standardise(sums, statistics, row, column)
                x, y = self._scale(standard, column), self._load(outputs, row, column)
                value = self._through_activation(self._load(gradient, row, column), x, y)
                factors: tuple[Value, Value] = standard, 1
                for total, factor in zip(norm_totals, factors, strict=False):
                    before = self._load(total, 0, column)
                    self._store(total, 0, column, self._fma(value, factor, before))
                if self.norm:
                    value = self._apply("fmul", value, self._load(self.norm[0], 0, column))
                    moments[0] = self._apply("fadd", value, moments[0])
                    moments[1] = self._fma(value, standard, moments[1])
                self._store(gradient, row, column, value)
            if statistics:  # the row's mean and deviation depend on each of its sums
                mean, slope = map(self._mean, moments)
                with self._columns() as column:
                    standard = self._standardise(sums, statistics, row, column)
                    shared = self._fma(standard, slope, mean)
                    value = self._apply("fsub", self._load(gradient, row, column), shared)
                    value = self._apply("fmul", value, statistics.inverse_deviation)
                    self._store(gradient, row, column, value)

    def _measure(self, sums: Matrix, row: str) -> _Statistics | None:
        if not self.norm:
            return None
        moments = [ZERO, ZERO]
        with self._columns(moments) as column:
            x = self._load(sums, row, column)
            moments[:] = self._apply("fadd", x, moments[0]), self._fma(x, x, moments[1])
        mean, square = map(self._mean, moments)
        variance = self._at_least(self._apply("fsub", square, self._apply("fmul", mean, mean)), 0)
        deviation = self.tiles.call("sqrt", self._apply("fadd", variance, EPSILON))
        return _Statistics(mean, self._apply("fdiv", 1, deviation))

    def _standardise(
        self, sums: Matrix, statistics: _Statistics | None, row: str, column: str
    ) -> str:
        x = self._load(sums, row, column)
        if statistics is None:
            return x
        centred = self._apply("fsub", x, statistics.mean)
        return self._apply("fmul", centred, statistics.inverse_deviation)

    def _scale(self, x: str, column: str) -> str:
        if not self.norm:
            return x
        scale, offset = (self._load(each, 0, column) for each in self.norm)
        return self._fma(x, scale, offset)

    def _activation(self, x: str) -> str:
        match self.layer.activation:
            case "relu":
                return self._at_least(x, 0)
            case "swish":
                return self._apply("fmul", x, self._sigmoid(x))
            case "tanh":
                return self._tanh(x)
        return x

    def _through_activation(self, gradient: str, x: str, y: str) -> str:
        """The gradient of its input `x`, from that of its output `y`."""
        match self.layer.activation:
            case "relu":
                return self._select(self._apply("fcmp ogt", y, 0), gradient, 0)
            case "swish":
                sigmoid = self._sigmoid(x)
                factor = self._fma(x, self._apply("fsub", 1, sigmoid), 1)
                return self._apply("fmul", gradient, self._apply("fmul", sigmoid, factor))
            case "tanh":
                return self._apply("fmul", gradient, self._fma(self._apply("fmul", y, -1), y, 1))
        return gradient

    def _tanh(self, x: str) -> str:
        x = self._at_least(x, -_TANH_LIMIT)
        x = self._select(self._apply("fcmp ogt", x, _TANH_LIMIT), _TANH_LIMIT, x)
        square = self._apply("fmul", x, x)
        above, below = (self._polynomial(square, each) for each in (_TANH_ABOVE, _TANH_BELOW))
        return self._apply("fdiv", self._apply("fmul", x, above), below)

    def _sigmoid(self, x: str) -> str:
        return self._fma(self._tanh(self._apply("fmul", x, 0.5)), 0.5, 0.5)

    def _polynomial(self, x: str, coefficients: Sequence[float]) -> Value:
        total: Value = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = self._fma(total, x, coefficient)
        return total

    def _mean(self, totals: str) -> str:
        """Over a row, from each lane's total. The lanes are added in halves, in a fixed order."""
        for shift in range(self.tiles.width.bit_length() - 1):
            totals = self._apply("fadd", totals, self.tiles.swap(totals, 1 << shift))
        return self._apply("fmul", totals, 1 / self.layer.outputs)

    @contextlib.contextmanager
    def _columns(self, carried: list[str] | None = None) -> Iterator[str]:
        steps = 0, self.layer.outputs, self.tiles.width
        with self.code.count(*steps, carried=carried, of_type=self.tiles.vector) as column:
            yield column

    def _load(self, matrix: Matrix, row: Operand, column: Operand) -> str:
        return self.tiles.load(self.tiles.at(matrix, row, column))

    def _store(self, matrix: Matrix, row: Operand, column: Operand, value: str) -> None:
        self.tiles.store(self.tiles.at(matrix, row, column), value)

    def _at_least(self, x: str, least: float) -> str:
        """NaN stays NaN."""
        return self._select(self._apply("fcmp olt", x, least), least, x)

    def _select(self, mask: str, yes: Value, no: Value) -> str:
        cases = ", ".join(f"{self.tiles.vector} {_as_vector(each)}" for each in (yes, no))
        return self.code.let(f"select <{self.tiles.width} x i1> {mask}, {cases}")

    def _fma(self, a: Value, b: Value, c: Value) -> str:
        return self.tiles.call("fma", *map(_as_vector, (a, b, c)))

    def _apply(self, instruction: str, a: Value, b: Value) -> str:
        operands = f"{_as_vector(a)}, {_as_vector(b)}"
        return self.code.let(f"{instruction} {self.tiles.vector} {operands}")


def _as_vector(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"splat (float {literal(np.array(value, np.float32))})"
