"""Whether an environment's reset costs enough to be worth gathering the worlds that need one."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import partial_eval

from jvec._core.world import checks, spaces
from jvec._core.world.env import Env, as_arrays

_CHEAP = 2000  # operations; gathering a world costs about as much
_ASSUMED_TRIPS = 8  # of a `while`
_HASHES = dict.fromkeys(["random_bits", "random_fold_in", "random_split", "threefry2x32"], 100)


def has_costly_reset(env: Env, worlds: Any) -> bool:
    """Whether it is more work than a step, by a count of operations. `worlds` may be symbolic."""
    key = jax.eval_shape(jax.random.key, 0)
    cost, world = _estimate(lambda key: as_arrays(env.reset(key)), key)
    if cost <= _CHEAP or jax.export.is_symbolic_dim(worlds):
        return False

    def step(key: jax.Array, world: Any) -> Any:
        action = jax.tree.map(spaces.neutral, checks.action_space_of(env))
        return checks.call_step(env, key, world, action)

    return cost > _estimate(step, key, world)[0]


def _estimate(function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    """Also return the shapes of its results."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    return _operations(
        partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals))[0]
    ), shapes


def _operations(jaxpr: core.Jaxpr) -> int:
    total = 0
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(core.jaxprs_in_params(equation.params))
        if name.startswith(("scatter", "dynamic_update")):  # they change few elements
            continue
        if inner:
            trips = _ASSUMED_TRIPS if name == "while" else equation.params.get("length", 1)
            total += trips * sum(map(_operations, inner))
        else:
            total += _HASHES.get(name, 1) * sum(
                getattr(x.aval, "size", 0) for x in equation.outvars
            )
    return total
