"""What Gymnasium's MuJoCo tasks share: a start, and a step that is scored."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import physics
from jvec.envs._simulated import Range, Simulated, nan_if_diverged, noise
from jvec.typing import PyTree

Score = tuple[Any, Any, dict[str, Any]]  # the reward, terminated, and their part of the info


class World(NamedTuple):
    qpos: Array
    qvel: Array
    readings: dict[str, Array]  # what the task needs of `physics.Data`
    outcome: dict[str, Array]  # of the last step, for the info; zeros at the start


class Task(Simulated, kw_only=True):
    _models = Path(__file__).with_name("models")
    _ground_axes: ClassVar[int] = 0  # the first coordinates, which say where it is on the ground
    _normal_speeds: ClassVar[bool] = False  # at the start; otherwise they are uniform

    def __post_init__(self) -> None:
        is_default = isinstance(self.xml_file, str) and self.xml_file == self._gymnasium_file
        if is_default and not Path(self._gymnasium_file).exists():
            object.__setattr__(self, "xml_file", None)
        super().__post_init__()

    def world_from(self, qpos: Any, qvel: Any) -> World:
        """One world in this state, as Gymnasium has it after `reset` and `set_state`."""
        data = physics.forward(self.model, qpos, qvel)
        data = data._replace(cfrc_ext=jnp.zeros_like(data.cfrc_ext))  # only a step computes them
        world = World(data.qpos, data.qvel, self._read(data), {})
        action = jax.ShapeDtypeStruct(self.action_space.shape, data.qpos.dtype)
        outcome = jax.eval_shape(
            lambda action: self._finish(world, data, action)[0].outcome, action
        )
        return world._replace(outcome=jax.tree.map(jnp.zeros_like, outcome))

    def reset(self, key: Array) -> World:
        return self.world_from(*self._start(key))

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array]:
        # The built-in ground is the same everywhere, so a step can start from the origin. Then
        # float32 has all its digits for the distance moved, however far the run has come.
        is_level = np.arange(len(world.qpos)) < self._ground_axes * (self.xml_file is None)
        travels = jnp.isfinite(world.qpos) & is_level
        before = world._replace(qpos=jnp.where(travels, 0, world.qpos))
        data = physics.step(self.model, before.qpos, before.qvel, action, self.frame_skip)
        after, reward, terminated = self._finish(before, data, action)
        qpos = jnp.where(travels, world.qpos + after.qpos, after.qpos)
        return after._replace(qpos=qpos), reward, terminated

    def info(self, world: World) -> dict[str, Array]:
        return world.outcome

    def _finish(self, before: World, data: physics.Data, action: Array) -> tuple[World, Any, Any]:
        after = World(data.qpos, data.qvel, self._read(data), {})
        reward, terminated, outcome = self._score(before, after, action)
        outcome = {name: jnp.asarray(x, data.qpos.dtype) for name, x in outcome.items()}
        after = after._replace(outcome=outcome | {"diverged": data.diverged})
        return after, nan_if_diverged(reward, data), terminated | data.diverged

    # What a task defines.

    _gymnasium_file: ClassVar[str]  # Gymnasium's default for `xml_file`

    def _start(self, key: Array) -> tuple[Array, Array]:
        model, keys = self._nominal, jvec.random.split(key)
        scale = self.reset_noise_scale  # type: ignore[attr-defined]  # a field where this is used
        qpos = model.qpos0 + scale * noise(keys[0], model.nq)
        draw = jvec.random.normal if self._normal_speeds else noise
        return qpos, scale * draw(keys[1], model.nv)

    def _read(self, data: physics.Data) -> dict[str, Array]:
        return {}

    def _score(self, before: World, after: World, action: Array) -> Score:
        raise NotImplementedError


def is_within(x: Array, bounds: Range) -> Array:
    return jnp.all((bounds[0] < x) & (x < bounds[1]))


def total(terms: dict[str, Any], terminated: PyTree = False, **others: Any) -> Score:
    """A reward that is the sum of these terms."""
    return sum(terms.values()), terminated, terms | others
