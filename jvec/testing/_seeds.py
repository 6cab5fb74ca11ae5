"""Finding random draws that no input can change."""

from collections.abc import Sequence

from jax.extend.core import Jaxpr, Var, jaxprs_in_params

# Where a value comes from. A result has the highest origin among its operands.
_CONSTANT, _FIXED_SEED, _INPUT = range(3)


def draws_from_fixed_seed(jaxpr: Jaxpr) -> bool:
    """Whether anything is drawn from a key that was made from a constant seed alone."""
    found: list[bool] = []
    _follow(jaxpr, [_INPUT] * len(jaxpr.invars), found)
    return any(found)


def _follow(jaxpr: Jaxpr, arguments: Sequence[int], found: list[bool]) -> list[int]:
    origins = dict(zip(jaxpr.invars, arguments, strict=True))

    def read(values: Sequence[object]) -> list[int]:
        return [origins.get(x, _CONSTANT) if isinstance(x, Var) else _CONSTANT for x in values]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, read(equation.invars)
        origin = max([*operands, _FIXED_SEED if name == "random_seed" else _CONSTANT])
        found.append(name == "random_bits" and origin == _FIXED_SEED)
        results = [origin] * len(equation.outvars)
        for inner in jaxprs_in_params(equation.params):
            if name == "jit":
                results = _follow(inner, operands, found)
            else:  # a loop or a branch may mix any of its operands
                _follow(inner, [origin] * len(inner.invars), found)
        origins.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)
