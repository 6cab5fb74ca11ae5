"""A greedy policy as one self-contained function of named arrays, for ONNX or `jax.export`."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval

import jvec
from jvec.extend import as_arrays, as_policy, name_of, require
from jvec.learn._protocol import Algorithm, acting_env, checked, initial_memory
from jvec.learn._storage import files
from jvec.learn._storage.files import PathLike
from jvec.typing import PyTree

_PLATFORMS = "cpu", "cuda", "tpu"


class _Program(NamedTuple):
    function: Callable[..., list[jax.Array]]
    """From a batch of each input to a batch of each output."""
    inputs: dict[str, jax.ShapeDtypeStruct]
    """One world's."""
    outputs: list[str]


def export(learner: Algorithm[Any], state: PyTree, path: PathLike | None = None) -> Any:
    """The greedy policy, with its normalisation and action scaling, and a free batch axis.

    A `path` that ends in .onnx gets ONNX, and the result is the model. Otherwise the result is a
    `jax.export.Exported`, whose `call` takes keywords and returns a dict; a `path` that ends in
    .jaxexport gets it serialised. The input is `obs` and the output `action`. Further ones are
    `action_mask`, `memory` and `next_memory`, and a dict's entries, such as `obs.image`.
    """
    check_export_path(path)
    program, is_onnx = _trace(checked(learner), state), str(path).lower().endswith(".onnx")
    result: Any = _to_onnx(program) if is_onnx else _to_exported(program)
    if path is not None:
        with files.scratch(Path(path).parent) as draft:  # a failure leaves an existing file whole
            (draft / "file").write_bytes(
                result.SerializeToString() if is_onnx else result.serialize()
            )
            (draft / "file").replace(path)
    return result


def check_export_path(path: PathLike | None) -> None:
    if path is None:
        return
    if Path(path).suffix.lower() not in (".onnx", ".jaxexport"):
        raise ValueError(f"the file's name must end in .onnx or .jaxexport, got {str(path)!r}")
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(Path(path).parent)!r} to save it in")


def _trace(learner: Algorithm[Any], state: PyTree) -> _Program:
    env, policy = acting_env(learner), as_policy(learner.policy(state, greedy=True))
    obs = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), env.observation_space)
    memory = jax.eval_shape(lambda: as_arrays(initial_memory(learner)))
    shows_mask = isinstance(env, jvec.wrappers.AugmentObservation) and env is not learner.env
    inputs = _by_name(obs if shows_mask else {"obs": obs}) | _by_name({"memory": memory})
    outputs: list[str] = []
    _warn_of_wrappers(learner.env)

    def act(*leaves: jax.Array) -> list[jax.Array]:
        seen = jax.tree.unflatten(jax.tree.structure((obs, memory)), leaves)
        action, remembered, _ = policy.act(jax.random.key(0), *seen)
        named = _by_name({"action": action, "next_memory": remembered})
        outputs[:] = named
        return as_arrays(list(named.values()))

    traced = jax.make_jaxpr(act)(*inputs.values())
    plain = jax.make_jaxpr(lambda *xs: _inline(traced.jaxpr, traced.consts, xs))(*inputs.values())
    used, _ = partial_eval.dce_jaxpr(plain.jaxpr, [True] * len(outputs), instantiate=True)
    constants = [np.asarray(x) for x in plain.consts]
    return _Program(jax.vmap(lambda *xs: _inline(used, constants, xs)), inputs, outputs)


def _by_name(tree: PyTree) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}


def _inline(jaxpr: core.Jaxpr, constants: Any, arguments: Any) -> list[Any]:
    """Evaluate it with no nested calls, and with the plain form of what was tuned for a CPU."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(x: Any) -> Any:
        return x.val if isinstance(x, core.Literal) else values[x]

    for equation in jaxpr.eqns:
        primitive, params, inputs = (
            equation.primitive,
            equation.params,
            [*map(read, equation.invars)],
        )
        if platforms := params.get("branches_platforms"):
            inner, inputs = params["branches"][platforms.index(None)], inputs[1:]
        elif primitive.name in ("jit", "custom_jvp_call", "custom_vjp_call"):
            inner = params.get("jaxpr") or params["call_jaxpr"]
        else:
            results = primitive.bind(*inputs, **params)
            values |= zip(
                equation.outvars, results if primitive.multiple_results else [results], strict=True
            )
            continue
        values |= zip(equation.outvars, _inline(inner.jaxpr, inner.consts, inputs), strict=True)
    return list(map(read, jaxpr.outvars))


def _warn_of_wrappers(env: jvec.Env) -> None:
    layer, names = env, ("observe", "action_space")
    while isinstance(layer, jvec.Wrapper):
        if any(getattr(type(layer), x) is not getattr(jvec.Wrapper, x) for x in names):
            warnings.warn(
                f"the exported policy is for {name_of(env)}: what {type(layer).__name__} does to "
                "observations or actions is not in the file",
                stacklevel=4,
            )
        layer = layer.env


def _to_exported(program: _Program) -> jax.export.Exported:
    def call(**named: jax.Array) -> dict[str, jax.Array]:
        results = program.function(*(named[name] for name in program.inputs))
        return dict(zip(program.outputs, results, strict=True))

    batch = jax.export.symbolic_shape("batch")
    shapes = {k: jax.ShapeDtypeStruct(batch + x.shape, x.dtype) for k, x in program.inputs.items()}
    return jax.export.export(jax.jit(call), platforms=_PLATFORMS)(**shapes)


def _to_onnx(program: _Program) -> Any:
    jax2onnx = require("jax2onnx", "onnx")
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)
    return jax2onnx.to_onnx(
        lambda *inputs: tuple(program.function(*inputs)),
        [jax.ShapeDtypeStruct(("batch", *x.shape), x.dtype) for x in program.inputs.values()],
        model_name="policy",
        input_names=list(program.inputs),
        output_names=program.outputs,
        enable_double_precision=jax.enable_x64.value,
    )
