"""A policy as one self-contained function of named arrays, for ONNX or `jax.export`."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core
from jax.interpreters import partial_eval

import jvec
from jvec import _files
from jvec.extend import as_arrays, as_policy, require
from jvec.learn._export_onnx import has_converter, to_onnx
from jvec.learn._export_sampling import Decision, decide_greedily, draw
from jvec.learn._export_wrappers import Actor, Inputs, Probe, refusal, unwrap
from jvec.learn._protocol import Algorithm, acting_env, checked, initial_memory
from jvec.learn._storage.files import PathLike
from jvec.learn.algorithms.searching import Searching
from jvec.learn.sources import as_source
from jvec.typing import Memory, PyTree, World

_PLATFORMS = "cpu", "cuda", "tpu"


class _Program(NamedTuple):
    jaxpr: core.ClosedJaxpr
    """For one world."""
    inputs: list[str]
    outputs: list[str]


def export(
    learner: Algorithm[Any],
    state: PyTree,
    path: PathLike | None = None,
    *,
    greedy: bool = True,
    wrapped: bool = False,
    without_search: bool = False,
) -> Any:
    """Export the trained policy as ONNX or with `jax.export`, for any batch size.

    The exported policy is for the unwrapped environment, and includes what the wrappers do. With
    `wrapped`, it is for `learner.env` as it is. `without_search` exports the network alone in place
    of a policy that searches.

    A `path` that ends in .onnx gets ONNX, and the result is the model. Otherwise the result is a
    `jax.export.Exported`, whose `call` takes keywords and returns a dict; a `path` that ends in
    .jaxexport gets it serialised. The input is `obs`, and the outputs are the greedy `action` and
    the exploring policy's distribution. Unless `greedy`, `action` is drawn with an input `noise`.
    """
    check_export_path(path)
    is_onnx = str(path).lower().endswith(".onnx")
    if is_onnx and not has_converter():
        require("jax2onnx", "onnx")  # which says how to install it
    program = _trace(checked(learner), state, greedy, wrapped, without_search)
    if is_onnx:
        contents = to_onnx(*program)
        result = require("onnx", "onnx").load_from_string(contents)
    else:
        result = _to_exported(program)
    if path is not None:
        with _files.replacing(Path(path)) as draft:
            draft.write_bytes(contents if is_onnx else result.serialize())
    return result


def check_export_path(path: PathLike | None) -> None:
    """Raise unless `path` is None, or names a .onnx or .jaxexport file in an existing folder."""
    if path is None:
        return
    if Path(path).suffix.lower() not in (".onnx", ".jaxexport"):
        raise ValueError(f"the file's name must end in .onnx or .jaxexport, got {str(path)!r}")
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(Path(path).parent)!r} to save it in")


def has_distribution(exported: Any) -> bool:
    """Whether what `export` returned has outputs to sample from."""
    if isinstance(exported, jax.export.Exported):
        names = list(jax.tree.unflatten(exported.out_tree, exported.out_avals))
    else:
        names = [output.name for output in exported.graph.output]
    return not all(name.startswith(("action", "next_memory")) for name in names)


def _trace(
    learner: Algorithm[Any], state: PyTree, greedy: bool, wrapped: bool, without_search: bool
) -> _Program:
    policy, layers = learner.policy(state, greedy=True), [acting_env(learner)]
    policy = policy if isinstance(policy, jvec.Policy) else as_policy(policy)
    while isinstance(layers[-1], jvec.Wrapper) and not (wrapped and layers[-1] is learner.env):
        layers.append(layers[-1].env)
    # With no simulations, AlphaZero's policy reads the world only for what `obs` shows too.
    perceives = not (without_search or (isinstance(policy, Searching) and not policy.simulations))
    if perceives and isinstance(policy, Searching):
        raise _search_refusal(learner)
    world = _world_of(layers[0])
    outputs: list[str] = []

    def build_actor(hidden: list[tuple[World, Array]]) -> Actor:
        actor = _as_actor(learner, policy, hidden[0][0] if perceives else None, greedy)
        for depth, (world, key) in enumerate(hidden[1:]):
            layer: Any = layers[0]
            for _ in range(depth):  # by `inner`, as an outer world may set this layer's fields
                layer, world = layer.inner(world)
            actor = unwrap(layer, world, key, actor)
        return actor

    def decide(hidden: list[tuple[World, Array]], inputs: Inputs, memory: Memory) -> list[Array]:
        named = _name_outputs(build_actor(hidden).decide(inputs, memory))
        outputs[:] = named
        return as_arrays(list(named.values()))

    # What a file is not given: a copy for the policy and for each wrapper, to tell who reads it.
    hidden = [(world, jax.eval_shape(jax.random.key, 0))] * len(layers)
    inputs = _inputs_of(layers)
    memory = jax.eval_shape(lambda hidden: build_actor(hidden).initial_memory, hidden)
    traced = jax.make_jaxpr(decide)(hidden, inputs, memory)

    always = Inputs(False, False, False, False, obs=True)
    is_kept = jax.tree.leaves(jax.tree.broadcast((False, always, True), (hidden, inputs, memory)))
    jaxpr, is_used = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(outputs), is_kept)
    reads, *given = jax.tree.unflatten(jax.tree.structure((hidden, inputs, memory)), is_used)
    if any(jax.tree.leaves(reads[0])):
        raise _search_refusal(learner)
    for layer, (reads_world, reads_key) in zip(layers, reads[1:], strict=False):
        if reads_key or any(jax.tree.leaves(reads_world)):
            source = "random numbers" if reads_key else "the world's state"
            raise refusal(type(layer).__name__, f"uses {source} for observations or actions")
    names = _by_name(given[0]) | _by_name({"memory": given[1]})
    used = list(itertools.compress(names, names.values()))
    return _Program(core.ClosedJaxpr(jaxpr, traced.consts), used, outputs)


def _search_refusal(learner: Algorithm[Any]) -> ValueError:
    return ValueError(
        f"{type(learner).__name__}'s policy searches or reads the world, which an exported file "
        "cannot do. To export its network alone, add without_search=True, or --without-search"
    )


def _as_actor(learner: Algorithm[Any], policy: jvec.Policy, world: World, greedy: bool) -> Actor:
    """The policy on the environment that it was trained for. With no `world`, it gets `obs`."""
    env = acting_env(learner)

    def decide(inputs: Inputs, memory: Memory) -> Decision:
        obs = inputs.obs
        if world is not None:
            obs = policy.perceive(Probe(env, inputs, world), world, obs)
        decision = decide_greedily(policy, obs, memory)
        if greedy:
            return decision
        if decision.distribution is None:
            raise ValueError(f"only the greedy policy of {type(learner).__name__} can be exported")
        return decision._replace(action=draw(env.action_space, decision.distribution, inputs.noise))

    return Actor(decide, as_arrays(initial_memory(learner)))


def _world_of(env: jvec.Env) -> World:
    if not as_source(env).is_pure:
        return None
    return jax.eval_shape(lambda: as_arrays(env.reset(jax.random.key(0))))


def _inputs_of(layers: list[jvec.Env]) -> Inputs:
    """The shapes of all that a file for the last of `layers` may need."""
    bare, world = layers[-1], _world_of(layers[-1])

    def ask(hook: Any) -> PyTree:
        return None if world is None else jax.eval_shape(lambda x: as_arrays(hook(x)), world)

    seats = (2,) * any(isinstance(layer, jvec.wrappers.Versus) for layer in layers[:-1])
    shows_state = any(getattr(layer, "with_global_state", False) for layer in layers[:-1])
    return Inputs(
        acting=ask(bare.acting),
        action_mask=ask(bare.action_mask),
        global_state=ask(bare.global_state) if shows_state else None,
        noise=jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(seats + x.shape, jnp.float32), layers[0].action_space
        ),
        obs=jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), bare.observation_space),
    )


def _name_outputs(decision: Decision) -> dict[str, Array]:
    """A distribution's field comes first in its name, as in `probabilities.scouts`."""
    named = _by_name({"action": decision.action, "next_memory": decision.memory})
    for (*entry, field), x in jax.tree.leaves_with_path(decision.distribution):
        named[_name((field, *entry))] = x
    return named


def _by_name(tree: PyTree) -> dict[str, Any]:
    return {_name(path): x for path, x in jax.tree.leaves_with_path(tree)}


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _to_exported(program: _Program) -> jax.export.Exported:
    def call(**named: Array) -> dict[str, Array]:
        results = jax.vmap(core.jaxpr_as_fun(program.jaxpr))(*map(named.get, program.inputs))
        return dict(zip(program.outputs, results, strict=True))

    batch = jax.export.symbolic_shape("batch")
    avals: Any = zip(program.inputs, program.jaxpr.in_avals, strict=True)
    shapes = {name: jax.ShapeDtypeStruct(batch + x.shape, x.dtype) for name, x in avals}
    return jax.export.export(jax.jit(call), platforms=_PLATFORMS)(**shapes)
