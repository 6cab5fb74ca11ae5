"""The part of a state that its policy needs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.extend import core

from jvec.learn._protocol import Algorithm
from jvec.learn._storage.checkpoints import load
from jvec.typing import PyTree


def weights_picker(learner: Algorithm[Any], like: PyTree) -> Callable[[PyTree], PyTree]:
    """A function from a state to the same tree, with None for what `policy` does not use."""

    def needed(state: PyTree) -> list[jax.Array]:
        policies = [learner.policy(state, greedy=greedy) for greedy in (True, False)]
        leaves = jax.tree.leaves((policies, state.params, state.updates))
        return [leaf for leaf in leaves if isinstance(leaf, jax.Array)]

    program = jax.make_jaxpr(needed)(like).jaxpr
    read = [*program.outvars, *(x for equation in program.eqns for x in equation.invars)]
    used = {x for x in read if isinstance(x, core.Var)}
    is_used = jax.tree.unflatten(jax.tree.structure(like), [x in used for x in program.invars])
    return lambda state: jax.tree.map(lambda keep, x: x if keep else None, is_used, state)


def load_weights(path: Path, learner: Algorithm[Any], like: PyTree) -> PyTree:
    """`like`, with values in the arrays that `policy` uses."""
    found = load(path, weights_picker(learner, like)(like), partial=True)
    return jax.tree.map(lambda shape, x: shape if x is None else x, like, found)
