"""16-bit floats. The graph holds one as the float32 of the same value, and memory as its bits."""

from collections.abc import Callable

from jvec._kernel.dtypes import DType
from jvec._kernel.ops import Op
from jvec._kernel.tensor import Tensor

_FLOAT, _WORD = DType.FLOAT32, DType.UINT32
_INFINITY = 0x7F80_0000
_BIAS = (127 - 15) << 23  # between the exponents of float32 and float16
_NORMAL = (127 - 14) << 23, (127 + 16) << 23  # float16's range, in the bits of float32


def _shorten(word: Tensor, bits: int) -> Tensor:
    """Drop the low `bits`, rounding to the nearest and ties to even."""
    odd = word.apply(Op.SHIFT_RIGHT_LOGICAL, bits) & 1
    return (word + (2 ** (bits - 1) - 1) + odd).apply(Op.SHIFT_RIGHT_LOGICAL, bits)


def _pack_bfloat16(x: Tensor) -> Tensor:
    return x.equals(x).where(_shorten(x.bitcast(_WORD), 16), 0x7FC0).convert(DType.UINT16)


def _unpack_bfloat16(bits: Tensor) -> Tensor:
    return (bits.convert(_WORD) << 16).bitcast(_FLOAT)


def _pack_float16(x: Tensor) -> Tensor:
    size = x.apply(Op.ABS)
    word, sign = size.bitcast(_WORD), x.bitcast(_WORD).apply(Op.SHIFT_RIGHT_LOGICAL, 16) & 0x8000
    subnormal = (size * 2.0**24).apply(Op.MINIMUM, 1024).apply(Op.ROUND).convert(DType.INT32)
    finite = (word < _NORMAL[0]).where(subnormal.bitcast(_WORD), _shorten(word - _BIAS, 13))
    beyond = (word > _INFINITY).where(word.like(0x7E00), 0x7C00)
    return (sign | (word < _NORMAL[1]).where(finite, beyond)).convert(DType.UINT16)


def _unpack_float16(bits: Tensor) -> Tensor:
    word = bits.convert(_WORD)
    size = word & 0x7FFF
    subnormal = (size.bitcast(DType.INT32).convert(_FLOAT) * 2.0**-24).bitcast(_WORD)
    normal = (size < 0x7C00).where((size << 13) + _BIAS, (size << 13) | _INFINITY)
    return ((word & 0x8000) << 16 | (size < 0x400).where(subnormal, normal)).bitcast(_FLOAT)


# The reader of StableHLO adds these operations, which it names by MLIR's types.
RULES: dict[str, Callable[..., Tensor]] = {
    "pack_bf16": _pack_bfloat16,
    "pack_f16": _pack_float16,
    "unpack_bf16": _unpack_bfloat16,
    "unpack_f16": _unpack_float16,
}
