"""Lets `jvec.envs` import when Python finds the `./jvec` of a source checkout."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
_ENVS = _PACKAGE.parent / "envs" / "__init__.py"


class _EnvsFinder:
    @staticmethod
    def find_spec(name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, _ENVS) if name == "jvec.envs" else None


def find_envs_beside_package() -> None:
    if not (_PACKAGE / "envs").is_dir() and _ENVS.is_file():
        sys.meta_path.insert(0, _EnvsFinder)
