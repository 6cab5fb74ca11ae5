"""Models in files: MJCF, or jvec's own JSON, which needs no MuJoCo."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from jvec.physics._description import Description
from jvec.physics._invweight import with_own_invweights
from jvec.physics._mjcf import read_mjcf
from jvec.physics._model import Model
from jvec.physics._validation import refuse, validate

_FORMAT = 1


def load(path: str | os.PathLike[str]) -> Model:
    """Read MJCF, which needs the extra `mujoco`, or a `.json` file that `save` wrote.

    An impossible number, or a feature that is not simulated, raises a `ValueError` that names it.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {str(path)!r}")
    try:
        return Model.of(_read_json(path) if path.suffix.lower() == ".json" else read_mjcf(path))
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {str(error).strip()}") from error


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model's numbers as JSON, with a line for each field."""
    path, d = Path(path), model.description
    if path.suffix.lower() != ".json":
        raise ValueError(f"the file's name must end in .json, got {str(path)!r}")
    changed = {name: getattr(model, name) for name in ("gravity", "body_mass", "body_inertia")}
    changed["geom_friction"] = np.c_[model.geom_friction, d.geom_friction[:, 1:]]
    changed["actuator_gear"] = np.c_[model.actuator_gear, d.actuator_gear[:, 1:]]
    try:
        values = {"format": _FORMAT} | _checked(d.as_lists() | changed).as_lists()
    except ValueError as error:
        raise ValueError(f"cannot save the model: {error}") from error
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _read_json(path: Path) -> Description:
    values = json.loads(path.read_bytes())
    if not isinstance(values, dict) or values.get("format") != _FORMAT:
        raise ValueError(f"it is not in format {_FORMAT} of jvec.physics.save")
    known = {"format", *(field.name for field in dataclasses.fields(Description))}
    refuse(f"the field {name!r:.80}" for name in values if name not in known)
    return _checked(values)


def _checked(values: dict[str, Any]) -> Description:
    validate(description := Description.of(values))
    return with_own_invweights(description)
