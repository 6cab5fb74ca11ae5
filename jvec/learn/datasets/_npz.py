"""Datasets as NumPy's `.npz` files, under the names that D4RL made usual."""

import dataclasses
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from jvec import _files
from jvec.learn._storage.files import PathLike
from jvec.learn.datasets._dataset import Dataset

_FIELDS = {field.name: field.default for field in dataclasses.fields(Dataset)}


def save(data: Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a dataset to an .npz file.

    The file appears whole or not at all, and replaces an existing one only with `overwrite`.
    """
    check_dataset_path(path := Path(path), overwrite)
    # NumPy's files have no bfloat16.
    arrays: Any = {k: x.astype("f") if x.dtype.kind == "V" else x for k, x in data.arrays().items()}
    with _files.replacing(path) as draft:
        np.savez(draft, **arrays)


def check_dataset_path(path: Path, overwrite: bool) -> None:
    """Raise unless `path` names an .npz file that is new, or that `overwrite` allows replacing."""
    if path.suffix != ".npz":
        raise ValueError(f"a dataset's file must end in .npz, got {path}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, but a dataset needs a file")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; overwrite it or choose another name")


def load(path: PathLike) -> Dataset:
    """Read what `save` wrote, or another program's file with those names. Nothing is unpickled."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():  # NumPy may stop short of a checksum
                    raise ValueError(f"the checksum of {damaged} is wrong")
            file.seek(0)
            with np.load(file) as found:
                arrays = {name: found[name] for name in found if name.split("/")[0] in _FIELDS}
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib and NumPy raise many kinds
            raise ValueError(f"{path} is damaged, or is not an .npz file: {error}") from None
    parts = traverse_util.unflatten_dict(arrays, sep="/")
    if missing := [x for x, default in _FIELDS.items() if default is not None and x not in parts]:
        raise ValueError(f"{path} is not a whole dataset: it has no {', '.join(missing)}")
    try:
        return Dataset(**parts)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
