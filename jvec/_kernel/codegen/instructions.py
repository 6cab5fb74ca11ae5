"""The instruction for each elementwise operation."""

from jvec._kernel.codegen.llvm import Function
from jvec._kernel.dtypes import BOOL, DType
from jvec._kernel.graph import Node
from jvec._kernel.ops import DIVISIONS, ELEMENTWISE, Op

OPS = ELEMENTWISE - {Op.LIBRARY}  # those that `compute` takes

# For floats, signed integers, and unsigned ones or booleans. A name with a dot is an intrinsic.
_INSTRUCTIONS = {
    Op.ADD: ("fadd", "add", "add"),
    Op.SUBTRACT: ("fsub", "sub", "sub"),
    Op.MULTIPLY: ("fmul", "mul", "mul"),
    Op.DIVIDE: ("fdiv", "sdiv", "udiv"),
    Op.REMAINDER: ("", "srem", "urem"),
    Op.FMA: ("llvm.fma", "", ""),
    Op.MAXIMUM: ("llvm.maximum", "llvm.smax", "llvm.umax"),
    Op.MINIMUM: ("llvm.minimum", "llvm.smin", "llvm.umin"),
    Op.NEGATE: ("fneg", "", ""),
    Op.ABS: ("llvm.fabs", "", ""),
    Op.SQRT: ("llvm.sqrt", "", ""),
    Op.FLOOR: ("llvm.floor", "", ""),
    Op.CEIL: ("llvm.ceil", "", ""),
    Op.ROUND: ("llvm.roundeven", "", ""),
    Op.COPYSIGN: ("llvm.copysign", "", ""),
    Op.AND: ("", "and", "and"),
    Op.OR: ("", "or", "or"),
    Op.XOR: ("", "xor", "xor"),
    Op.SHIFT_LEFT: ("", "shl", "shl"),
    Op.SHIFT_RIGHT_LOGICAL: ("", "lshr", "lshr"),
    Op.SHIFT_RIGHT_ARITHMETIC: ("", "ashr", "ashr"),
    Op.POPCOUNT: ("", "llvm.ctpop", "llvm.ctpop"),
    Op.COUNT_LEADING_ZEROS: ("", "llvm.ctlz", "llvm.ctlz"),
    Op.EQUAL: ("fcmp oeq", "icmp eq", "icmp eq"),
    Op.NOT_EQUAL: ("fcmp une", "icmp ne", "icmp ne"),
    Op.LESS: ("fcmp olt", "icmp slt", "icmp ult"),
    Op.LESS_EQUAL: ("fcmp ole", "icmp sle", "icmp ule"),
}


def compute(code: Function, node: Node, values: list[str]) -> str:
    dtype, vector = node.args[0].dtype, code.module.vector
    if node.op in DIVISIONS and not dtype.is_float:
        # LLVM turns a division by a constant into a product.
        is_by_constant = node.args[1].is_constant and node.args[1].size == 1
        if code.module.width > 1 and dtype.itemsize <= 4 and not is_by_constant:
            return _divide_as_doubles(code, node.op, dtype, *values)
    if node.op in _INSTRUCTIONS:
        return operate(code, node.op, dtype, values)
    if node.op is Op.SELECT:
        typed = (f"{vector(a.dtype)} {value}" for a, value in zip(node.args, values, strict=True))
        return code.let(f"select {', '.join(typed)}")
    if node.op is Op.CONVERT:
        return _convert(code, values[0], dtype, node.dtype)
    if node.op is Op.ANY_LANE:
        flags = [f"{vector(dtype)} splat (i1 {flag})" for flag in (1, 0)]
        return code.let(f"select i1 {code.any(values[0])}, {', '.join(flags)}")
    assert node.op is Op.BITCAST
    return code.let(f"bitcast {vector(dtype)} {values[0]} to {vector(node.dtype)}")


def operate(code: Function, op: Op, dtype: DType, values: list[str]) -> str:
    column = 0 if dtype.is_float else 1 if dtype.is_signed else 2
    name, vector = _INSTRUCTIONS[op][column], code.module.vector(dtype)
    if "." not in name:
        return code.let(f"{name} {vector} {', '.join(values)}")
    arguments = [f"{vector} {value}" for value in values]
    if op is Op.COUNT_LEADING_ZEROS:
        arguments.append("i1 false")  # zero has a result too
    return code.call(vector, f"{name}.{code.module.suffix(dtype)}", *arguments)


def _convert(code: Function, value: str, source: DType, target: DType) -> str:
    grows = source is BOOL or source.itemsize < target.itemsize
    if source.is_float and target.is_float:
        name = "fpext" if grows else "fptrunc"
    elif target.is_float:
        name = "sitofp" if source.is_signed else "uitofp"
    elif source.is_float:
        name = "fptosi" if target.is_signed else "fptoui"
    elif grows:
        name = "sext" if source.is_signed else "zext"
    else:
        name = "trunc" if source.itemsize > target.itemsize else "bitcast"
    return code.let(f"{name} {code.module.vector(source)} {value} to {code.module.vector(target)}")


def _divide_as_doubles(code: Function, op: Op, dtype: DType, x: str, y: str) -> str:
    """No vector unit divides integers, but a double's quotient of 32-bit ones truncates exactly."""
    double = DType.FLOAT64
    wide = [_convert(code, value, dtype, double) for value in (x, y)]
    quotient = _convert(code, operate(code, Op.DIVIDE, double, wide), double, dtype)
    if op is Op.DIVIDE:
        return quotient
    return operate(code, Op.SUBTRACT, dtype, [x, operate(code, Op.MULTIPLY, dtype, [quotient, y])])
