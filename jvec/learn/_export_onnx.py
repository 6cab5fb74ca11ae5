"""Conversion to ONNX, in a child process that runs this file as a script.

Importing jax2onnx patches JAX for good, so that process alone does it. It is sent the computation
as plain data, and so needs neither jvec nor the code of a user's network.
"""

import functools
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

Graph = SimpleNamespace
"""`inputs` are shapes and dtypes, `steps` are `(primitive's name, params, arguments)`, and
`outputs` are values. A value is a constant array, or `(step, result)`, where step 0 is the inputs.
"""

# onnxruntime lacks many operators for 64 bits, and the networks have 32.
_NARROWER = {np.dtype(f"{kind}8"): np.dtype(f"{kind}4") for kind in "fiu"}
_CALLS = "jit", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"
_PRIMITIVES = {
    x.name: x
    for x in (*vars(jax.lax).values(), *vars(core.primitives).values())
    if isinstance(x, core.Primitive)
}


def has_converter() -> bool:
    return importlib.util.find_spec("jax2onnx") is not None


def to_onnx(jaxpr: core.ClosedJaxpr, inputs: list[str], outputs: list[str]) -> bytes:
    """A serialised model of `jaxpr`, which is for one world, with a batch axis of any size."""
    avals = *jaxpr.in_avals, *jaxpr.out_avals
    dtypes = {name: x.dtype for name, x in zip(inputs + outputs, avals, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        child = subprocess.run(
            [sys.executable, "-P", __file__, path := Path(folder, "policy.onnx")],
            input=pickle.dumps((_as_graph(jaxpr.jaxpr, jaxpr.consts), inputs, outputs, dtypes)),
            capture_output=True,
            env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0"},
        )
        if child.returncode == 0:
            return path.read_bytes()
    report = child.stderr.decode(errors="replace").strip() or f"exit status {child.returncode}"
    error = ValueError(
        "jax2onnx could not convert this policy, which a .jaxexport file can hold: "
        + report.splitlines()[-1]
    )
    error.add_note(report)
    raise error


def _as_graph(jaxpr: core.Jaxpr, constants: Sequence[Any]) -> Graph:
    inputs = [(x.aval.shape, _narrow(x.aval.dtype)) for x in jaxpr.invars]  # type: ignore[attr-defined]
    steps: list[Any] = []
    outputs = _inline(jaxpr, constants, [(0, index) for index in range(len(inputs))], steps)
    return Graph(inputs=inputs, steps=steps, outputs=outputs)


def _inline(
    jaxpr: core.Jaxpr, constants: Sequence[Any], arguments: list[Any], steps: list[Any]
) -> list[Any]:
    """Append to `steps`, with no nested calls, and the plain form of what was tuned for a CPU."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(x: Any) -> Any:
        value = x.val if isinstance(x, core.Literal) else values[x]
        return value if isinstance(value, tuple) else _narrow(np.asarray(value, x.aval.dtype))

    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name == "platform_index":
            continue
        if platforms := params.get("branches_platforms"):
            inner = params["branches"][platforms.index(None)]
            results = _inline(inner.jaxpr, inner.consts, [*map(read, equation.invars[1:])], steps)
        elif name == "jvec_dense":
            inner = jax.make_jaxpr(params["stack"].apply)(*(x.aval for x in equation.invars))
            results = _inline(inner.jaxpr, inner.consts, [*map(read, equation.invars)], steps)
        elif name in _CALLS:
            inner = params.get("jaxpr") or params["call_jaxpr"]
            results = _inline(*_opened(inner), [*map(read, equation.invars)], steps)
        elif name not in _PRIMITIVES:
            raise ValueError(f"ONNX has no counterpart of JAX's {name}, which this policy uses")
        else:
            params = {key: _as_plain(value) for key, value in params.items()}
            steps.append((name, params, [*map(read, equation.invars)]))
            results = [(len(steps), index) for index in range(len(equation.outvars))]
        values |= zip(equation.outvars, results, strict=True)
    return list(map(read, jaxpr.outvars))


def _opened(jaxpr: Any) -> tuple[core.Jaxpr, Sequence[Any]]:
    return (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, core.ClosedJaxpr) else (jaxpr, ())


def _as_plain(param: Any) -> Any:
    """A primitive's parameter, in which the bodies of loops and branches have become graphs."""
    if isinstance(param, core.ClosedJaxpr | core.Jaxpr):
        body = _as_graph(*_opened(param))
        return Graph(**vars(body), is_closed=isinstance(param, core.ClosedJaxpr))
    if type(param) is tuple:
        return tuple(map(_as_plain, param))
    return _narrow(param) if isinstance(param, np.dtype) else param


def _narrow(x: Any) -> Any:
    """A dtype or an array, in 32 bits if it has 64."""
    if isinstance(x, np.dtype):
        return _NARROWER.get(x, x)
    dtype = _narrow(x.dtype)
    if dtype.kind in "iu":
        x = x.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return np.asarray(x, dtype)


# The child's side.


def _from_plain(param: Any) -> Any:
    if isinstance(param, Graph):
        shapes = (jax.ShapeDtypeStruct(*x) for x in param.inputs)
        body = jax.make_jaxpr(functools.partial(_evaluate, param))(*shapes)
        return body if param.is_closed else body.jaxpr
    return tuple(map(_from_plain, param)) if type(param) is tuple else param


def _evaluate(graph: Graph, *inputs: Any) -> tuple[Any, ...]:
    results = [inputs]

    def read(value: Any) -> Any:
        return results[value[0]][value[1]] if isinstance(value, tuple) else value

    for name, params, arguments in graph.steps:
        params = {key: _from_plain(value) for key, value in params.items()}
        bind = _REWRITTEN.get(name, _PRIMITIVES[name].bind)
        result = bind(*map(read, arguments), **params)
        results.append(result if _PRIMITIVES[name].multiple_results else (result,))
    return tuple(map(read, graph.outputs))


def _remainder(a: Any, b: Any) -> Any:
    """`lax.rem`, which jax2onnx cannot convert for a free batch axis."""
    quotient = jax.lax.div(a, b)
    if quotient.dtype.kind == "f":
        quotient = jax.lax.sign(quotient) * jax.lax.floor(abs(quotient))
    return jax.lax.sub(a, jax.lax.mul(quotient, b))


def _select(which: Any, *cases: Any) -> Any:
    """`lax.select_n`, which onnxruntime lacks for booleans and short integers."""
    dtype = cases[0].dtype
    if dtype.kind not in "biu" or dtype == np.int32:
        return jax.lax.select_n(which, *cases)
    return jax.lax.select_n(which, *(x.astype(np.int32) for x in cases)).astype(dtype)


def _slice(x: Any, *starts: Any, slice_sizes: Sequence[int]) -> Any:
    """`lax.dynamic_slice`, which jax2onnx gets wrong for a batch, unless it goes axis by axis."""
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size < x.shape[axis]:
            rows = jnp.clip(start, 0, x.shape[axis] - size) + np.arange(size, dtype=np.int32)
            x = jnp.take(x, rows, axis=axis)
    return x


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "dynamic_slice": _slice,
    "rem": _remainder,
    "select_n": _select,
}


def _convert_and_check(
    graph: Graph, inputs: list[str], outputs: list[str], dtypes: dict[str, Any]
) -> bytes:
    """The converter can write a model that does not load or is wrong, so try it on three worlds."""
    onnxruntime = importlib.import_module("onnxruntime")
    rng, given = np.random.default_rng(0), {}
    for name, (shape, dtype) in zip(inputs, graph.inputs, strict=True):
        sample = rng.uniform if dtype.kind == "f" else rng.integers
        given[name] = sample(0, 2, (3, *shape)).astype(dtypes[name])
    expected = jax.jit(jax.vmap(functools.partial(_evaluate, graph)))(*given.values())
    model = _convert(graph, inputs, outputs, dtypes).SerializeToString()
    results = onnxruntime.InferenceSession(model).run(outputs, given)
    for name, ours, theirs in zip(outputs, expected, results, strict=True):
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-3, 1e-3, equal_nan=True):
            raise ValueError(f"the model's {name} differs from the policy's")
    return model


def _convert(graph: Graph, inputs: list[str], outputs: list[str], dtypes: dict[str, Any]) -> Any:
    jax2onnx, helper = map(importlib.import_module, ("jax2onnx", "onnx.helper"))

    def inner_name(name: str) -> str:
        return f"{name}.in_32_bits" if dtypes[name] in _NARROWER else name

    model = jax2onnx.to_onnx(
        jax.vmap(functools.partial(_evaluate, graph)),
        [jax.ShapeDtypeStruct(("batch", *shape), dtype) for shape, dtype in graph.inputs],
        model_name="policy",
        input_names=list(map(inner_name, inputs)),
        output_names=list(map(inner_name, outputs)),
    )
    # Inputs and outputs of 64 bits keep them, through casts.
    for name, port in zip(inputs + outputs, [*model.graph.input, *model.graph.output], strict=True):
        if port.name != name:
            tensor, wide = port.type.tensor_type, helper.np_dtype_to_tensor_dtype(dtypes[name])
            if name in inputs:
                cast = helper.make_node("Cast", [name], [port.name], to=tensor.elem_type)
                model.graph.node.insert(0, cast)
            else:
                model.graph.node.append(helper.make_node("Cast", [port.name], [name], to=wide))
            port.name, tensor.elem_type = name, wide
    return model


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_bytes(_convert_and_check(*pickle.load(sys.stdin.buffer)))
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])  # the report's last line
