"""What the MuJoCo tasks share: a model, a start, and a step that is scored."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs.mujoco._model_file import ModelFile
from jvec.typing import PyTree

Range = tuple[float, float]
Score = tuple[Any, Any, dict[str, Any]]  # the reward, terminated, and their part of the info


class World(NamedTuple):
    qpos: Array
    qvel: Array
    readings: dict[str, Array]  # what the task needs of `physics.Data`
    outcome: dict[str, Array]  # of the last step, for the info; zeros at the start


class Task(jvec.Env, kw_only=True):
    _camera: ClassVar[dict[str, Any]] = {}  # for `physics.render`
    _ground_axes: ClassVar[int] = 0  # the first coordinates, which say where it is on the ground
    _normal_speeds: ClassVar[bool] = False  # at the start; otherwise they are uniform

    max_steps: int | None = 1000
    frame_skip: int = parameter(5, at_least=1, at_most=100_000, static=True)
    xml_file: str | None = parameter(None, static=True)
    gravity: float | None = parameter(None, at_least=0)  # m/s^2; None keeps the model's
    mass_scale: float | Array = parameter(1.0, above=0)  # or one for each body
    friction_scale: float | Array = parameter(1.0, at_least=0)  # or one for each geom
    motor_scale: float | Array = parameter(1.0, at_least=0)  # or one for each motor

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.type is Range:
                pair = _as_range(f"{type(self).__name__}: {field.name}", getattr(self, field.name))
                object.__setattr__(self, field.name, pair)
        file = self.xml_file
        if not isinstance(file, str | os.PathLike | None):
            raise TypeError(f"{type(self).__name__}: xml_file must be a path, got {file!r:.200}")
        if file is not None and not isinstance(file, ModelFile):  # a copy keeps its model
            is_built_in = file == self._gymnasium_file and not Path(file).exists()
            object.__setattr__(self, "xml_file", None if is_built_in else ModelFile.read(file))

    @property
    def fingerprint(self) -> str | None:
        """That of the model in `xml_file`. A run records it, and so notices an edit."""
        return None if self.xml_file is None else self._nominal.description.fingerprint

    @property
    def model(self) -> physics.Model:
        """With this environment's gravity and scales."""
        model = self._nominal.scaled(
            mass=self.mass_scale, friction=self.friction_scale, motors=self.motor_scale
        )
        if self.gravity is None:
            return model
        if np.ndim(self.gravity):
            raise ValueError(f"gravity must be one number, in m/s^2 downwards, got {self.gravity}")
        return model.replace(gravity=jnp.append(model.gravity[:2], -self.gravity))

    @property
    def dt(self) -> float:
        """Seconds in one step."""
        return self._nominal.timestep * self.frame_skip

    @property
    def render_fps(self) -> int:
        return round(1 / self.dt)

    @property
    def action_space(self) -> jvec.Box:
        low, high = self._nominal.ctrlrange.T
        return jvec.Box(low, high, dtype=float)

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

    def render(self, world: World) -> np.ndarray:
        return physics.render(self._nominal, world.qpos, **self._camera)

    def _finish(self, before: World, data: physics.Data, action: Array) -> tuple[World, Any, Any]:
        after = World(data.qpos, data.qvel, self._read(data), {})
        reward, terminated, outcome = self._score(before, after, action)
        outcome = {name: jnp.asarray(x, data.qpos.dtype) for name, x in outcome.items()}
        reward += jnp.sqrt(-data.diverged.astype(data.qpos.dtype))  # NaN cannot pass for a score
        after = after._replace(outcome=outcome | {"diverged": data.diverged})
        return after, reward, terminated | data.diverged

    @property
    def _nominal(self) -> physics.Model:
        file = self.xml_file
        return file.model if isinstance(file, ModelFile) else _built_in(self._name)

    # What a task defines.

    _name: ClassVar[str]  # of its model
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


def noise(key: Array, size: int) -> Array:
    return jvec.random.uniform(key, size, minval=-1, maxval=1)


def is_within(x: Array, bounds: Range) -> Array:
    return jnp.all((bounds[0] < x) & (x < bounds[1]))


def total(terms: dict[str, Any], terminated: PyTree = False, **others: Any) -> Score:
    """A reward that is the sum of these terms."""
    return sum(terms.values()), terminated, terms | others


def _as_range(name: str, value: Any) -> Any:
    if not hasattr(value, "__len__") or isinstance(value, str) or len(value) != 2:
        raise ValueError(f"{name} must be a pair (low, high), got {value!r}")
    low, high = (float(x) if isinstance(x, int) else x for x in value)
    if isinstance(low, float) and isinstance(high, float) and not low <= high:
        raise ValueError(f"{name} must be a pair (low, high) in that order, got {value!r}")
    return low, high


@functools.cache
def _built_in(name: str) -> physics.Model:
    return physics.load(Path(__file__).with_name("models") / f"{name}.json")
