"""Why a program cannot become a kernel."""

import re
import sysconfig
from pathlib import Path

_LIBRARIES = (str(Path(__file__).parents[1]), sysconfig.get_path("purelib"))


class Unsupported(Exception):
    """`frames` are `file:line`, innermost first. Each enclosing call adds its own."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.frames: list[str] = []

    def add_location(self, location: object) -> None:
        """`location` is MLIR's, which prints each frame as `"file":line`."""
        self.frames += map(":".join, re.findall(r'"([^"]+)":(\d+)', str(location)))

    def __str__(self) -> str:
        own = [frame for frame in self.frames if not frame.startswith(_LIBRARIES)]
        return f"{self.reason}, at {(own or self.frames)[0]}" if self.frames else self.reason


class KernelError(ValueError):
    """A kernel was demanded, and cannot run."""

    @classmethod
    def of(cls, name: str, reason: Unsupported) -> "KernelError":
        return cls(
            f'{name} cannot run with backend="kernel": {reason}. With backend="auto", XLA runs it.'
        )
