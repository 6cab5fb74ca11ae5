"""The types of the graph's values."""

import enum
import functools
from typing import Any

import numpy as np

from jvec._kernel.errors import Unsupported


class DType(enum.Enum):
    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    __hash__ = object.__hash__  # Enum's own runs in Python, and every node is looked up by dtype

    def __init__(self, name: str) -> None:
        self.numpy = np.dtype(name)
        self.itemsize = self.numpy.itemsize  # bytes in memory
        self.is_float = np.issubdtype(self.numpy, np.floating)
        self.is_signed = np.issubdtype(self.numpy, np.signedinteger)
        self.is_unsigned = np.issubdtype(self.numpy, np.unsignedinteger)

    @staticmethod
    def of(dtype: np.dtype[Any]) -> "DType":
        if dtype not in _BY_NUMPY:
            raise Unsupported(f"the dtype {dtype} is not supported")
        return _BY_NUMPY[dtype]

    @functools.cached_property
    def signed(self) -> "DType":
        """The signed integer of this width."""
        return DType(f"int{8 * self.itemsize}")

    @functools.cached_property
    def unsigned(self) -> "DType":
        """The unsigned integer of this width."""
        return DType(f"uint{8 * self.itemsize}")


BOOL, INDEX = DType.BOOL, DType.INT32

FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)
INTEGERS = frozenset(dtype for dtype in DType if dtype.is_signed or dtype.is_unsigned)
NUMBERS = FLOATS | INTEGERS

_BY_NUMPY = {dtype.numpy: dtype for dtype in DType}
