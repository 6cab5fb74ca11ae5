"""`checkpoint.json`: what a checkpoint holds, and the proof that it is whole."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jvec

NAME = "checkpoint.json"
FORMAT = "jvec-checkpoint"
VERSION = 3

Manifest = dict[str, Any]


class CheckpointError(ValueError):
    """A checkpoint is damaged, foreign, too new, or does not fit what it is loaded into."""


class Damaged(CheckpointError):
    """An earlier checkpoint may still be whole."""


class Misfit(CheckpointError):
    """A part of the checkpoint may still fit."""


def damaged(path: Path, why: str) -> Damaged:
    return Damaged(f"the checkpoint {path} is damaged: {why}")


def write(path: Path, **entries: Any) -> None:
    """Describe and seal the files that are in `path`."""
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    manifest = {"format": FORMAT, "version": VERSION, "jvec": jvec.__version__, **entries}
    manifest["files"] = {name: _hash_file(path / name) for name in names}
    manifest["checksum"] = _hash_entries(manifest)
    (path / NAME).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def is_in(path: Path) -> bool:
    """Whether `path` has a manifest of jvec's. Other programs use the same name."""
    return (path / NAME).is_file() and FORMAT.encode() in (path / NAME).read_bytes()[:100]


def read(path: Path) -> Manifest:
    """The manifest as it was written, without looking at the arrays."""
    if not path.exists():
        raise FileNotFoundError(f"there is no checkpoint {path}")
    if not (path / NAME).is_file():
        raise Damaged(f"{path} is not a jvec checkpoint, or is damaged: it has no {NAME}")
    try:
        manifest = json.loads((path / NAME).read_bytes())
    except ValueError:
        raise damaged(path, f"{NAME} is not valid JSON") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise CheckpointError(f"{path} is not a jvec checkpoint: its {NAME} has another format")
    version = manifest.get("version")
    if isinstance(version, int) and version > VERSION:  # its checksum may work another way
        raise CheckpointError(
            f"the checkpoint {path} has format version {version}, which is newer than the "
            f"{VERSION} that jvec {jvec.__version__} reads; upgrade jvec"
        )
    if manifest.pop("checksum", None) != _hash_entries(manifest):
        raise damaged(path, f"{NAME} has been altered")
    return manifest


def check_files(path: Path, manifest: Manifest) -> None:
    for name, digest in manifest["files"].items():
        if not (path / name).is_file():
            raise damaged(path, f"{name} is missing")
        if _hash_file(path / name) != digest:
            raise damaged(path, f"{name} has been cut short or altered")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_entries(manifest: Manifest) -> str:
    """Of the content rather than the text, which may gain CRLF on its way through git."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
