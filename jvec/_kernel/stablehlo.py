"""Pass 1: a jaxpr as StableHLO, in plain Python objects.

StableHLO is a small and stable set of operations, in which keys, `scan` and custom rules are
already lowered.
"""

import collections
import contextvars
import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core, source_info_util
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

from jvec._kernel.blocks import Block, Operation, Type, tidy
from jvec._kernel.dtypes import DType
from jvec._kernel.errors import Unsupported

MAX_ELEMENTS = 2**17  # in one array of one world

_DTYPES = {"i1": DType.BOOL, "f32": DType.FLOAT32, "f64": DType.FLOAT64}
_DTYPES |= {f"i{8 * dtype.itemsize}": dtype for dtype in DType if dtype.is_signed}
_DTYPES |= {f"ui{8 * dtype.itemsize}": dtype for dtype in DType if dtype.is_unsigned}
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
        rest = iter(arguments)
        closed = [next(rest) if constant is None else constant for constant in constants]
        return jax.core.eval_jaxpr(jaxpr, closed, *rest)

    types = [variable.aval for variable in (*variables, *jaxpr.invars)]
    token = _is_lowering.set(True)
    try:
        return _module(jax.jit(program, keep_unused=True), types)
    except Exception as error:  # a collective, say, needs the program around it
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.200}"
        raise Unsupported(f"one world's program cannot be compiled alone ({cause})") from error
    finally:
        _is_lowering.reset(token)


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
        self._type = functools.cache(_read_type)

    def _function(self, name: str) -> Block:
        numbers: dict[Any, int] = collections.defaultdict(lambda: len(numbers))
        return self._block(self._symbols[name].regions[0], numbers)

    def _block(self, region: Any, numbers: dict[Any, int]) -> Block:
        block = region.blocks[0]
        arguments = [numbers[value] for value in block.arguments]
        for value in block.arguments:
            self._type(value.type)
        *ops, end = (self._op(view.operation, numbers) for view in block.operations)
        return Block(arguments, ops, end.operands)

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


def _read_attribute(attribute: Any) -> Any:
    """Lists of integers, numbers and names. The rules that need any other kind read it."""
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.IntegerAttr | ir.StringAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    return attribute
