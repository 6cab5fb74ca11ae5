"""The value of a task's `xml_file`."""

import os
from pathlib import Path

from jvec import physics


class ModelFile(str):
    """An absolute path, with the model that was in the file when it was read.

    Two that hold different models are unequal, so `jit` never runs one's program for the other.
    """

    model: physics.Model

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "ModelFile":
        file = cls(Path(path).expanduser().resolve())  # so that a run opens from anywhere
        file.model = physics.load(file)
        return file

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ModelFile) and self.model.description != other.model.description:
            return False
        return str(self) == (str(other) if isinstance(other, str) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__
