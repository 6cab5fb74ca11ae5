"""Loading and saving models. jvec's own JSON needs no MuJoCo."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from jvec import _files
from jvec.extend import as_count
from jvec.physics._description import ADDED_FIELDS, Description
from jvec.physics._invweight import with_own_invweights
from jvec.physics._mjcf import read_mjcf
from jvec.physics._model import COLUMNS, Model
from jvec.physics._validation import MAX_CONTACTS, refuse, validate

_FORMAT = 2  # format 1 lacks `ADDED_FIELDS`


def load(path: Any, *, max_contacts: int | None = None) -> Model:
    """Load a model from a file, a string of MJCF, an `MjModel` or an `MjSpec`.

    All need the extra `mujoco`, except a `.json` file that `save` wrote. An invalid value, or a
    feature that is not simulated, raises a `ValueError` that names it. `max_contacts` replaces the
    model's own `Model.max_contacts`.
    """
    if max_contacts is not None:
        max_contacts = as_count("max_contacts", max_contacts, maximum=MAX_CONTACTS)
    is_text = isinstance(path, str) and path.lstrip("\ufeff \t\r\n").startswith("<")
    is_file = isinstance(path, str | os.PathLike) and not is_text
    if is_file and not (path := Path(path)).is_file():
        raise FileNotFoundError(f"there is no file {str(path)!r}")
    try:
        d = _read_json(path) if is_file and path.suffix.lower() == ".json" else read_mjcf(path)
    except ValueError as error:
        name = path if is_file else "the model"
        raise ValueError(f"cannot load {name}: {str(error).strip()}") from error
    return Model.of(
        dataclasses.replace(d, max_contacts=np.array(max_contacts)) if max_contacts else d
    )


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model's numbers as JSON, with a line for each field."""
    path, values = Path(path), dataclasses.asdict(model.description)
    if path.suffix.lower() != ".json":
        raise ValueError(f"the file's name must end in .json, got {str(path)!r}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r} to save {path.name} in")
    try:
        for name in (field.name for field in dataclasses.fields(model)[1:]):
            own, part = getattr(model, name), values[name][COLUMNS.get(name, ...)]
            if np.shape(own) != part.shape:
                raise ValueError(f"its {name} should have the shape {part.shape}: {np.shape(own)}")
            part[...] = own
        values = {"format": _FORMAT} | _checked(Description.of(values)).as_lists()
    except ValueError as error:
        raise ValueError(f"cannot save the model: {error}") from error
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
    _files.write_text(path.resolve(), "{\n" + ",\n".join(lines) + "\n}\n")


def _read_json(path: Path) -> Description:
    values = json.loads(path.read_bytes())
    if not isinstance(values, dict) or (version := values.pop("format", 0)) not in (1, _FORMAT):
        raise ValueError(f"it is not in format 1 or {_FORMAT} of jvec.physics.save")
    known = {field.name for field in dataclasses.fields(Description)}
    known -= {*ADDED_FIELDS} if version == 1 else set()
    refuse(f"the field {name!r:.80}" for name in values if name not in known)
    return _checked(Description.of(values, fills_in=version == 1))


def _checked(description: Description) -> Description:
    validate(description)
    return with_own_invweights(description)
