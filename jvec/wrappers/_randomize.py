"""Domain randomisation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jvec import Env, parameter, random
from jvec.extend import as_arrays, is_traced, prepare
from jvec.typing import Action
from jvec.wrappers._functions import WithFunction


class Randomized(NamedTuple):
    inner: Any
    parameters: dict[str, Any]  # this episode's draw


class Randomize(WithFunction):
    """Redraw the fields in `draw(key) -> dict` for every episode of every world.

    `ranges` has a `(low, high)` for further fields, which are drawn uniformly. It is traced, so a
    curriculum can move it.

    The values in force are in `state.world.parameters`. The spaces stay those of `env`. A field
    that is drawn cannot be set through this wrapper, by `replace` or by an option.
    """

    draw: Callable[[Array], dict[str, Any]] = parameter(None, static=True)
    ranges: Any = None

    def __post_init__(self) -> None:
        if self.draw is None and self.ranges is None:
            raise TypeError("Randomize needs a function draw(key), or ranges")
        if not isinstance(self.ranges, dict | None):
            raise TypeError(f"Randomize: ranges must be a dict, got {self.ranges!r:.200}")
        for name, bounds in (self.ranges or {}).items():
            is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
            if not is_pair or not (is_traced(bounds) or -np.inf < bounds[0] <= bounds[1] < np.inf):
                raise ValueError(
                    f"Randomize: {name} needs a finite (low, high), got {bounds!r:.200}"
                )
            if not is_traced(bounds):
                for bound in bounds:
                    prepare(self.env.replace(**{name: float(bound)}))

    def inner(self, world: Randomized) -> tuple[Env, Any]:
        return self.env.replace(**world.parameters), world.inner

    def reset(self, key: Array) -> Randomized:
        draw_key, reset_key = random.split(key)
        drawn = self._draw_fields(draw_key)
        env = prepare(self.env.replace(**drawn))  # refuses unknown, static and non-scalar fields
        return Randomized(as_arrays(env.reset(reset_key)), drawn)

    def step(self, key: Array, world: Randomized, action: Action) -> tuple[Randomized, Any, Any]:
        inner, reward, terminated = super().step(key, world, action)
        return Randomized(inner, world.parameters), reward, terminated

    def _function(self) -> Callable[[Array], dict[str, Any]]:
        return self.draw

    def _argument(self) -> Any:
        return jax.eval_shape(jax.random.key, 0)

    def _draw_fields(self, key: Array) -> dict[str, Any]:
        drawn: Any = {}
        if self.ranges:
            ranges_key, key = random.split(key)
        if self.draw is not None:
            drawn = self._call(key)
        if not isinstance(drawn, dict):
            raise TypeError(
                f"Randomize: draw(key) must return a dict of fields, got {drawn!r:.200}"
            )
        if self.ranges:
            shares = zip(
                sorted(self.ranges.items()),
                random.uniform(ranges_key, len(self.ranges)),
                strict=True,
            )
            drawn = drawn | {name: low + x * (high - low) for (name, (low, high)), x in shares}
        return as_arrays(drawn)
