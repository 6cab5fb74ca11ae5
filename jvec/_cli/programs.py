"""Keeps XLA's compiled programs on disk, so that a command starts sooner the next time.

JAX names a program by a hash of all that it computes, the compiler's version and its flags, so
none is ever stale. But its files have no checksum, and a half-written one is never replaced. So
each command gives JAX a folder of its own, which is filled from one entry of jvec's cache.
"""

import contextlib
import io
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from jvec import _cache

_KIND = "program"
_MAX_BYTES = 2**24  # in an entry, which is read whole; one run has about 0.5 MB


@contextlib.contextmanager
def kept_on_disk(arguments: Sequence[str]) -> Iterator[None]:
    """The `arguments` only choose which entry is likely to have this command's programs."""
    command, *others = arguments or [""]
    is_wanted = command in ("train", "sweep", "eval", "render", "collect") and _cache.is_on()
    key = jax.__version__, command, others[:1] * (command in ("train", "sweep"))
    with contextlib.ExitStack() as cleanup:
        if is_wanted and not jax.config.values["jax_compilation_cache_dir"]:
            with contextlib.suppress(OSError):  # such as a full disk, which only costs a compile
                own = tempfile.TemporaryDirectory(prefix="jvec-", ignore_cleanup_errors=True)
                folder = Path(cleanup.enter_context(own))
                cleanup.callback(_store, key, folder, _unpack(_cache.read(_KIND, key), folder))
                cleanup.enter_context(_as_jaxs_cache(str(folder)))
        yield


@contextlib.contextmanager
def _as_jaxs_cache(folder: str | None) -> Iterator[None]:
    wanted = {
        "jax_compilation_cache_dir": folder,
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_persistent_cache_enable_xla_caches": None,  # or the folder's name would be hashed
    }
    before = {name: jax.config.values[name] for name in wanted}
    _configure(wanted)
    try:
        yield
    finally:
        _configure(before)


def _configure(values: Mapping[str, object]) -> None:
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def _unpack(entry: bytes | None, folder: Path) -> list[str]:
    """Return the files' names, newest first."""
    if entry is None:
        return []
    with zipfile.ZipFile(io.BytesIO(entry)) as archive:
        archive.extractall(folder)
        return archive.namelist()


def _store(key: object, folder: Path, known: list[str]) -> None:
    with contextlib.suppress(OSError):
        if new := {path.name for path in folder.iterdir() if path.stat().st_size} - set(known):
            _cache.write(_KIND, key, _pack(folder, [*sorted(new), *known]))


def _pack(folder: Path, names: list[str]) -> bytes:
    """As many of the first files as fit."""
    entry, room = io.BytesIO(), _MAX_BYTES
    with zipfile.ZipFile(entry, "w") as archive:
        for name in names:
            if (size := (folder / name).stat().st_size) <= room:
                archive.write(folder / name, name)
                room -= size
    return entry.getvalue()
