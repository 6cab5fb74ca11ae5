"""A run's learner and state, from its folder."""

import contextlib
from pathlib import Path
from typing import Any

import jax
from jax.extend import core

from jvec.learn._protocol import Algorithm, checked
from jvec.learn._runs import config as descriptions
from jvec.learn._runs.folder import read_config, with_advice
from jvec.learn._runs.updates import initial_state
from jvec.learn._storage.checkpoints import load
from jvec.learn._storage.files import PathLike
from jvec.learn._storage.manifest import CheckpointError
from jvec.typing import PyTree


def open_run(
    folder: PathLike, learner: Algorithm[Any] | None = None, *, weights_only: bool = False
) -> tuple[Any, PyTree]:
    """The learner and the latest state of a run. `folder` may also be one of its checkpoints.

    A run on an environment or network of your own cannot be rebuilt from its folder alone: pass
    the `learner`, which is checked against the stored options.

    With `weights_only`, only what `policy` uses is read, and the rest of the state has shapes and
    no values. The environment, its worlds and the optimiser may then have changed.
    """
    path, config = read_config(folder)
    if learner is None:
        learner = build_learner(folder, config, to_train=not weights_only)
    else:
        learner = _fit_learner(folder, config, checked(learner), weights_only)
    if config["x64"] != jax.enable_x64.value:
        raise CheckpointError(f"the run of {path} needs JAX_ENABLE_X64={int(config['x64'])}")
    like = jax.eval_shape(lambda: initial_state(learner, 0))
    try:
        return learner, _load_weights(path, learner, like) if weights_only else load(path, like)
    except CheckpointError as error:
        if "does not fit" in str(error) and not weights_only:
            advice = "open_run(..., weights_only=True) reads the policy alone"
            raise CheckpointError(f"{error}. {advice}") from None
        raise with_advice(error, path) from None


def build_learner(folder: PathLike, config: dict[str, Any], *, to_train: bool = True) -> Any:
    try:
        return descriptions.build_algorithm(config["learner"], to_train=to_train)
    except descriptions.NeedsCode as error:
        advice = (
            f"import {error.module} first, or add --import {error.module}"
            if error.module
            else "in Python, make its learner again and call jvec.learn.open_run(folder, learner)"
        )
        raise ValueError(
            f"the run in {folder} uses {error}, which is not part of jvec; {advice}"
        ) from None


def _fit_learner(folder: PathLike, config: dict[str, Any], learner: Any, weights_only: bool) -> Any:
    """Refuse a learner that is not the run's, but for a larger budget or another back end."""
    stored, free = config["learner"], ["backend"]
    if not stored["options"].get("frames_as_depth", True):  # the weights decide this one
        learner = learner.replace(frames_as_depth=False)
    with contextlib.suppress(descriptions.NeedsCode):  # newer options take their defaults
        stored = descriptions.describe_algorithm(descriptions.build_algorithm(stored))
    if weights_only:
        free += ["env", *descriptions.training_options(type(learner))]
    stored = stored | {"options": {k: v for k, v in stored["options"].items() if k not in free}}
    found = [
        f"{name} is {old!r}, not {new!r}"
        for name, old, new in descriptions.differences(stored, descriptions.describe(learner))
        if name != "total_frames" or new < old
    ]
    if found:
        raise ValueError(
            f"in the run in {folder}, {'; '.join(found[:5])}. A run keeps its options, except that "
            "total_frames can grow"
        )
    return learner


def _load_weights(path: Path, learner: Algorithm[Any], like: PyTree) -> PyTree:
    """Tracing `policy` shows which arrays it uses."""

    def needed(state: PyTree) -> list[jax.Array]:
        policies = [learner.policy(state, greedy=greedy) for greedy in (True, False)]
        leaves = jax.tree.leaves((policies, state.params, state.updates))
        return [leaf for leaf in leaves if isinstance(leaf, jax.Array)]

    program = jax.make_jaxpr(needed)(like).jaxpr
    read = [*program.outvars, *(x for equation in program.eqns for x in equation.invars)]
    used = {x for x in read if isinstance(x, core.Var)}
    leaves, structure = jax.tree.flatten(like)
    wanted = [x if var in used else None for x, var in zip(leaves, program.invars, strict=True)]
    found = iter(jax.tree.leaves(load(path, jax.tree.unflatten(structure, wanted), partial=True)))
    return jax.tree.unflatten(
        structure,
        [next(found) if x is not None else y for x, y in zip(wanted, leaves, strict=True)],
    )
