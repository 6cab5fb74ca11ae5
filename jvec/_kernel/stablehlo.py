"""Pass 1: a jaxpr as StableHLO, in plain Python objects.

StableHLO is a small and stable set of operations, in which keys, `scan` and custom rules are
already lowered.
"""

import collections
import contextvars
import functools
import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core, source_info_util
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

from jvec._kernel.blocks import Block, Operation, Type, tidy
from jvec._kernel.dtypes import DType
from jvec._kernel.errors import Unsupported

MAX_ELEMENTS = 2**20  # in one array; only a constant may be longer than `graph.MAX_ROW`

_DTYPES = {"i1": DType.BOOL, "f32": DType.FLOAT32, "f64": DType.FLOAT64}
_DTYPES |= {f"i{8 * dtype.itemsize}": dtype for dtype in DType if dtype.is_signed}
_DTYPES |= {f"ui{8 * dtype.itemsize}": dtype for dtype in DType if dtype.is_unsigned}
_HALVES = "bf16", "f16"  # see halves.py
_DTYPES |= dict.fromkeys(_HALVES, DType.FLOAT32)
# Operations whose results need no rounding.
_EXACT = {"abs", "clamp", "maximum", "minimum", "negate", "optimization_barrier", "select"}
_EXACT |= {"broadcast_in_dim", "concatenate", "pad", "reshape", "reverse", "slice", "transpose"}
_EXACT |= {"dynamic_slice", "dynamic_update_slice", "gather"}
_CALLEES = {"call": "callee", "composite": "decomposition"}  # the attribute that names it

ANY_LANE = "jvec_any_lane"
_is_lowering = contextvars.ContextVar("is_lowering", default=False)


def is_lowering() -> bool:
    """Whether the lowering rule that asks is writing a kernel's program, and not XLA's."""
    return _is_lowering.get()


def any_lane(context: Any, flag: Any) -> Any:
    """Lower to a flag that is true if it is in any lane of the vector."""
    return jax.ffi.ffi_lowering(ANY_LANE)(context, flag)


def lower(jaxpr: Any, constants: Sequence[Any]) -> Any:
    """MLIR's module, which takes the constants that are None, and then the jaxpr's arguments."""
    _refuse_effects(jaxpr)
    variables = [v for v, c in zip(jaxpr.constvars, constants, strict=True) if c is None]

    def program(*arguments: Any) -> Any:
        rest = map(_from_stored, arguments, avals)
        closed = [next(rest) if constant is None else constant for constant in constants]
        return [_to_stored(x) for x in jax.core.eval_jaxpr(jaxpr, closed, *rest)]

    avals = [variable.aval for variable in (*variables, *jaxpr.invars)]
    types = [x.update(dtype=stored_dtype(x.dtype)) for x in avals]
    token = _is_lowering.set(True)
    try:
        return _module(jax.jit(program, keep_unused=True), types)
    except Exception as error:  # a collective, say, needs the program around it
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.200}"
        raise Unsupported(f"one world's program cannot be compiled alone ({cause})") from error
    finally:
        _is_lowering.reset(token)


def stored_dtype(dtype: Any) -> Any:
    """16-bit floats enter and leave a program as their bits."""
    return np.dtype(np.uint16) if dtype in (jnp.bfloat16, jnp.float16) else dtype


def _from_stored(x: Any, like: Any) -> Any:
    return x if x.dtype == like.dtype else lax.bitcast_convert_type(x, like.dtype)


def _to_stored(x: Any) -> Any:
    dtype = jax.typeof(x).dtype
    return x if stored_dtype(dtype) == dtype else lax.bitcast_convert_type(x, np.uint16)


def digest(module: Any) -> str:
    """It names the program, whichever lines of source that came from."""
    return hashlib.sha256(module.operation.get_asm(enable_debug_info=False).encode()).hexdigest()


def read(module: Any) -> Block:
    stablehlo.register_stablehlo_passes()
    with module.context:  # spell erf_inv, top_k and the like in basic operations
        passes = "builtin.module(func.func(chlo-legalize-to-stablehlo))"
        passmanager.PassManager.parse(passes).run(module.operation)
        return tidy(_Reader(module).function("main"))


def _module(function: Any, types: list[Any]) -> Any:
    module = function.trace(*types).lower(lowering_platforms=("cpu",)).compiler_ir()
    main = ir.SymbolTable(module.operation)["main"]
    if len(main.regions[0].blocks[0].arguments) == len(types):
        return module
    # Newer JAX makes arguments of large constants. `export` keeps them inside, but is slower.
    allowed = [jax.export.DisabledSafetyCheck.custom_call(ANY_LANE)]
    exported = jax.export.export(function, platforms=("cpu",), disabled_checks=allowed)(*types)
    return ir.Module.parse(exported.mlir_module(), module.context)


def _refuse_effects(jaxpr: Any) -> None:
    for equation in jaxpr.eqns:
        if equation.effects:
            for inner in core.jaxprs_in_params(equation.params):
                _refuse_effects(inner)
            error = Unsupported(f"`{equation.primitive}` has a side effect")
            error.frames.append(source_info_util.summarize(equation.source_info))
            raise error


class _Reader:
    def __init__(self, module: Any) -> None:
        self._symbols = ir.SymbolTable(module.operation)
        self.function = functools.cache(self._function)
        self._type, self._half = functools.cache(_read_type), functools.cache(_read_half)

    def _function(self, name: str) -> Block:
        numbers: dict[Any, int] = collections.defaultdict(lambda: len(numbers))
        return self._block(self._symbols[name].regions[0], numbers)

    def _block(self, region: Any, numbers: dict[Any, int]) -> Block:
        block = region.blocks[0]
        arguments = [numbers[value] for value in block.arguments]
        for value in block.arguments:
            self._type(value.type)
        *ops, end = (op for view in block.operations for op in self._ops(view.operation, numbers))
        return Block(arguments, ops, end.operands)

    def _ops(self, source: Any, numbers: dict[Any, int]) -> Iterator[Operation]:
        """The operation, and those that pack and unpack 16-bit floats around it."""
        op = self._op(source, numbers)

        def then(name: str, operand: int, result: int, shape: Any, dtype: DType) -> Operation:
            return Operation(
                name, [operand], [result], [Type(shape, dtype)], {}, [], None, op.location
            )

        is_cast = op.name == "bitcast_convert"
        if is_cast and (half := self._half(kind := source.operands[0].type)):
            bits = numbers[object()]
            yield then(f"pack_{half}", op.operands[0], bits, tuple(kind.shape), DType.UINT16)
            op.operands = [bits]
        yield op
        if op.name in _EXACT or op.regions or op.callee or not op.results:
            return
        if half := self._half(source.results[0].type):
            result, shape, bits = op.results[0], op.types[0].shape, numbers[object()]
            if op.name == "constant" and half == "bf16":
                op.attributes["value"] = _widen_bfloat16(op.attributes["value"])
            if is_cast:
                op.results, op.types = [bits], [Type(shape, DType.UINT16)]
            else:
                op.results = [numbers[object()]]
                yield then(f"pack_{half}", op.results[0], bits, shape, DType.UINT16)
            yield then(f"unpack_{half}", bits, result, shape, DType.FLOAT32)

    def _op(self, op: Any, numbers: dict[Any, int]) -> Operation:
        name = op.name.partition(".")[2]
        try:
            attributes = {key: _read_attribute(op.attributes[key]) for key in op.attributes}
            regions = [self._block(region, numbers) for region in op.regions]
            callee = self.function(attributes[_CALLEES[name]]) if name in _CALLEES else None
            if name == "custom_call":
                name = attributes["call_target_name"]
            types = [self._type(value.type) for value in op.results]
        except Unsupported as error:
            error.add_location(op.location)
            raise
        operands, results = ([numbers[v] for v in values] for values in (op.operands, op.results))
        return Operation(name, operands, results, types, attributes, regions, callee, op.location)


def _read_type(mlir_type: Any) -> Type:
    element = str(getattr(mlir_type, "element_type", mlir_type))
    if element not in _DTYPES:
        raise Unsupported(f"the dtype {element} is not supported")
    shape = tuple(mlir_type.shape)
    if math.prod(shape) > MAX_ELEMENTS:
        raise Unsupported(f"an array of shape {shape} is too large: the limit is {MAX_ELEMENTS:,}")
    return Type(shape, _DTYPES[element])


def _read_half(mlir_type: Any) -> str | None:
    return name if (name := str(mlir_type.element_type)) in _HALVES else None


def _widen_bfloat16(constant: Any) -> Any:
    """MLIR's bindings cannot read one. Its text has decimals, or bits in hexadecimal."""
    values, kind = str(constant).split(" : ")
    if '"' in values:  # little-endian
        values = re.sub("[0-9A-F]{4}", r"0000\g<0>", values)
    else:
        values = re.sub("0x[0-9A-F]{4}", r"\g<0>0000", values)
    return ir.Attribute.parse(f"{values} : {kind.replace('bf16', 'f32')}")


def _read_attribute(attribute: Any) -> Any:
    """Lists of integers, numbers and names. The rules that need any other kind read it."""
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.IntegerAttr | ir.StringAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    return attribute
