"""The instruction for each elementwise operation."""

import numpy as np

from jvec._kernel.codegen.llvm import Function
from jvec._kernel.graph import DType, Node

# For floats, signed integers, and unsigned ones or booleans. A name with a dot is an intrinsic.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "remainder": ("", "srem", "urem"),
    "fma": ("llvm.fma", "", ""),
    "maximum": ("llvm.maximum", "llvm.smax", "llvm.umax"),
    "minimum": ("llvm.minimum", "llvm.smin", "llvm.umin"),
    "negate": ("fneg", "", ""),
    "abs": ("llvm.fabs", "", ""),
    "sqrt": ("llvm.sqrt", "", ""),
    "floor": ("llvm.floor", "", ""),
    "ceil": ("llvm.ceil", "", ""),
    "round": ("llvm.roundeven", "", ""),
    "copysign": ("llvm.copysign", "", ""),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shift_left": ("", "shl", "shl"),
    "shift_right_logical": ("", "lshr", "lshr"),
    "shift_right_arithmetic": ("", "ashr", "ashr"),
    "popcnt": ("", "llvm.ctpop", "llvm.ctpop"),
    "count_leading_zeros": ("", "llvm.ctlz", "llvm.ctlz"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
}
_COLUMNS = {"f": 0, "i": 1, "u": 2, "b": 2}
_DOUBLE = np.dtype(np.float64)


def compute(code: Function, node: Node, values: list[str]) -> str:
    dtype, vector = node.args[0].dtype, code.module.vector
    if node.op == "select":
        typed = (f"{vector(a.dtype)} {value}" for a, value in zip(node.args, values, strict=True))
        return code.let(f"select {', '.join(typed)}")
    if node.op == "convert":
        return _convert(code, values[0], dtype, node.dtype)
    if node.op == "any_lane":
        flags = [f"{vector(dtype)} splat (i1 {flag})" for flag in (1, 0)]
        return code.let(f"select i1 {code.any(values[0])}, {', '.join(flags)}")
    if node.op == "bitcast":
        return code.let(f"bitcast {vector(dtype)} {values[0]} to {vector(node.dtype)}")
    is_division = node.op in ("divide", "remainder") and dtype.kind != "f"
    is_narrow_vector = code.module.width > 1 and dtype.itemsize <= 4
    if is_division and is_narrow_vector and not values[1].startswith("splat"):
        return _divide_as_doubles(code, node.op, dtype, *values)
    return operate(code, node.op, dtype, values)


def operate(code: Function, op: str, dtype: DType, values: list[str]) -> str:
    name, vector = _INSTRUCTIONS[op][_COLUMNS[dtype.kind]], code.module.vector(dtype)
    if "." not in name:
        return code.let(f"{name} {vector} {', '.join(values)}")
    suffix = f"v{code.module.width}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    arguments = [f"{vector} {value}" for value in values] + ["i1 false"] * (name == "llvm.ctlz")
    return code.call(vector, f"{name}.{suffix}", *arguments)


def _convert(code: Function, value: str, source: DType, target: DType) -> str:
    grows = source.kind == "b" or source.itemsize < target.itemsize
    if source.kind == target.kind == "f":
        name = "fpext" if grows else "fptrunc"
    elif target.kind == "f":
        name = "sitofp" if source.kind == "i" else "uitofp"
    elif source.kind == "f":
        name = "fptosi" if target.kind == "i" else "fptoui"
    elif grows:
        name = "sext" if source.kind == "i" else "zext"
    else:
        name = "trunc" if source.itemsize > target.itemsize else "bitcast"
    return code.let(f"{name} {code.module.vector(source)} {value} to {code.module.vector(target)}")


def _divide_as_doubles(code: Function, op: str, dtype: DType, x: str, y: str) -> str:
    """No vector unit divides integers, but a double's quotient of 32-bit ones truncates exactly."""
    wide = [_convert(code, value, dtype, _DOUBLE) for value in (x, y)]
    quotient = _convert(code, operate(code, "divide", _DOUBLE, wide), _DOUBLE, dtype)
    if op == "divide":
        return quotient
    return operate(code, "subtract", dtype, [x, operate(code, "multiply", dtype, [quotient, y])])
