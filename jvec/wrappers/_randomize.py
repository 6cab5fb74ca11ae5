"""Domain randomisation."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jvec import Env, parameter, random
from jvec.extend import as_arrays, prepare
from jvec.typing import Action
from jvec.wrappers._base import Wrapper


class Randomized(NamedTuple):
    inner: Any
    parameters: dict[str, Any]  # this episode's draw


class Randomize(Wrapper):
    """Redraw the fields in `draw(key) -> dict` for every episode of every world.

    The values in force are in `state.world.parameters`. The spaces stay those of `env`.
    """

    draw: Callable[[Array], dict[str, Any]] = parameter(static=True)

    def inner(self, world: Randomized) -> tuple[Env, Any]:
        return self.env.replace(**world.parameters), world.inner

    def reset(self, key: Array) -> Randomized:
        draw_key, reset_key = random.split(key)
        drawn = self.draw(draw_key)
        if not isinstance(drawn, dict):
            raise TypeError(
                f"Randomize: draw(key) must return a dict of fields, got {drawn!r:.200}"
            )
        drawn = as_arrays(drawn)
        env = prepare(self.env.replace(**drawn))  # refuses unknown, static and non-scalar fields
        return Randomized(as_arrays(env.reset(reset_key)), drawn)

    def step(self, key: Array, world: Randomized, action: Action) -> tuple[Randomized, Any, Any]:
        inner, reward, terminated = super().step(key, world, action)
        return Randomized(inner, world.parameters), reward, terminated
