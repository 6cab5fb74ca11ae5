"""What the environments on `jvec.physics` share: a model, and the options that vary it."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec import parameter, physics
from jvec.envs._model_file import ModelFile

Range = tuple[float, float]


class Simulated(jvec.Env, kw_only=True):
    _models: ClassVar[Path]  # the family's folder of JSON files
    _name: ClassVar[str]  # of the built-in model there
    _camera: ClassVar[dict[str, Any]] = {}  # for `physics.render`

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
            object.__setattr__(self, "xml_file", ModelFile.read(file))

    @property
    def fingerprint(self) -> str | None:
        """That of the model in `xml_file`. A run records it, and so notices an edit."""
        return None if self.xml_file is None else self._nominal.description.fingerprint

    @property
    def model(self) -> physics.Model:
        """With this environment's gravity and scales."""
        return self._with_options(self._nominal)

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

    def render(self, world: Any) -> np.ndarray:
        markers = self._markers(world)
        return physics.render(self._nominal, world.qpos, markers=markers, **self._camera)

    @property
    def _nominal(self) -> physics.Model:
        file = self.xml_file
        return file.model if isinstance(file, ModelFile) else _built_in(self._models, self._name)

    def _with_options(self, model: physics.Model) -> physics.Model:
        model = model.scaled(
            mass=self.mass_scale, friction=self.friction_scale, motors=self.motor_scale
        )
        if self.gravity is None:
            return model
        if np.ndim(self.gravity):
            raise ValueError(f"gravity must be one number, in m/s^2 downwards, got {self.gravity}")
        return model.replace(gravity=jnp.append(model.gravity[:2], -self.gravity))

    def _markers(self, world: Any) -> list[tuple[Any, ...]]:
        """The x, y, z and radius of each target to draw."""
        return []

    def _sensor(self, data: physics.Data, name: str) -> Array:
        return data.sensordata[self._nominal.sensor_slice(name)]


def nan_if_diverged(reward: Any, data: physics.Data) -> Array:
    """NaN cannot pass for a score."""
    result: Array = reward + jnp.sqrt(-data.diverged.astype(data.qpos.dtype))
    return result


def in_frame(axes: Array, vector: Array) -> Array:
    """A vector's components along the columns of `axes`, at full precision on any device."""
    return (axes * vector[:, None]).sum(0)


def noise(key: Array, size: int) -> Array:
    """Uniform from -1 to 1."""
    return jvec.random.uniform(key, size, minval=-1, maxval=1)


def between(key: Array, low: Any, high: Any, shape: int | tuple[int, ...] = ()) -> Array:
    return jvec.random.uniform(key, shape or np.shape(low), minval=low, maxval=high)


def _as_range(name: str, value: Any) -> Any:
    if not hasattr(value, "__len__") or isinstance(value, str) or len(value) != 2:
        raise ValueError(f"{name} must be a pair (low, high), got {value!r}")
    low, high = (float(x) if isinstance(x, int) else x for x in value)
    if isinstance(low, float) and isinstance(high, float) and not low <= high:
        raise ValueError(f"{name} must be a pair (low, high) in that order, got {value!r}")
    return low, high


@functools.cache
def _built_in(folder: Path, name: str) -> physics.Model:
    return physics.load(folder / f"{name}.json")
