"""`save` and `load`: any pytree of arrays, as named leaves in an Orbax store."""

import contextlib
import functools
import json
import logging
import math
import os
import re
import secrets
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jvec
from jvec import _files
from jvec.extend import is_key, is_traced
from jvec.learn._storage import files, migrations, processes
from jvec.learn._storage import manifest as manifests
from jvec.learn._storage.files import PathLike
from jvec.learn._storage.manifest import CheckpointError
from jvec.typing import PyTree

STORES = "arrays-" + "[0-9a-f]" * 8  # the pattern of their names
_NUMBERS = {bool: np.bool_, int: np.integer, float: np.floating, complex: np.complexfloating}


def save(path: PathLike, tree: PyTree, *, config: Any = None, overwrite: bool = False) -> None:
    """Write a pytree of arrays, keys and numbers to the folder `path`.

    `config` is any JSON value, which `load_config` gives back. The checkpoint appears whole or not
    at all. With `overwrite`, it replaces an earlier one, which stays usable until that moment.
    Under `jax.distributed`, every process calls it, with a `path` that all of them can reach.
    """
    _save(Path(path), tree, config, overwrite)


def _save(path: Path, tree: PyTree, config: Any, overwrite: bool) -> None:
    if is_traced(tree):
        raise TypeError("save runs on the host, outside jit, vmap and scan")
    try:
        config = json.loads(json.dumps(config, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise TypeError(f"config must be plain JSON: {error}") from None
    replaces = processes.on_first(lambda: _is_taken(path, overwrite))

    leaves, arrays = {}, {}
    for index, (name, leaf) in enumerate(_by_name(tree).items()):
        leaves[name] = _describe(name, leaf)
        if is_key(leaf):
            leaves[name]["key"] = str(jax.random.key_impl(leaf))
            leaf = jax.random.key_data(leaf)
        if math.prod(leaves[name]["shape"]):  # Orbax refuses empty arrays
            leaves[name]["item"] = str(index)
            is_global = isinstance(leaf, jax.Array) and not leaf.is_fully_addressable
            arrays[str(index)] = leaf if is_global else np.asarray(leaf)

    def begin() -> str:
        draft = cleanup.enter_context(_files.scratch(path.parent))
        if path.exists():
            shutil.copymode(path, draft)  # a private folder stays private
        return str(draft / f"arrays-{secrets.token_hex(4)}")

    def finish(draft: Path, store: str) -> None:
        worlds = _environments(tree)
        manifests.write(draft, config=config, environments=worlds, store=store, leaves=leaves)
        _files.sync(*draft.rglob("*"), draft)
        if replaces:
            _replace(path, draft, store)
        else:
            if path.exists():
                path.rmdir()  # this and the rename both fail if another writer came first
            draft.rename(path)
            _files.sync(path.parent)

    path = path.resolve()
    with files.uninterrupted(), contextlib.ExitStack() as cleanup:
        store = Path(processes.on_first(begin))
        if arrays:
            _write_arrays(store, arrays, path)
        processes.on_first(lambda: finish(store.parent, store.name))


def load(path: PathLike, like: PyTree, *, partial: bool = False) -> PyTree:
    """Read a checkpoint into the structure, devices and sharding of `like`.

    `like` is a tree of the kind that was saved, such as a fresh state, or its `jax.eval_shape`.
    With `partial`, it may leave out parts, as `{"params": state.params}` does.
    Raises `CheckpointError` if the checkpoint is damaged, foreign, too new or does not fit.
    """
    path = Path(path)
    if is_traced(like):
        raise TypeError("load runs on the host, outside jit, vmap and scan")
    if not (path / manifests.NAME).exists() and (path / "checkpoints").is_dir():
        raise CheckpointError(f"{path} is a run's folder, not a checkpoint; use learn.open_run")
    manifest = manifests.read(path)
    manifests.check_files(path, manifest)
    like = migrations.drop_unsaved_info(manifest, like)
    wanted = _by_name(like)
    items = {name: x["item"] for name, x in manifest["leaves"].items() if "item" in x}
    if partial and manifest["version"] == manifests.VERSION:  # a migration may need any array
        items = {name: item for name, item in items.items() if name in wanted}
    arrays = _read_arrays(path.resolve() / manifest["store"], items)
    migrations.migrate(manifest, arrays)
    migrations.add_zeros(manifest, arrays, wanted)

    if misfit := _find_misfit(manifest, wanted, _environments(like), partial):
        raise manifests.Misfit(f"the checkpoint {path} does not fit: {misfit}")
    leaves = (_restore(arrays.get(name), manifest["leaves"][name], x) for name, x in wanted.items())
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def load_whole_fields(path: Path, like: PyTree, fields: Collection[str]) -> PyTree:
    """A partial `load`, in which `like` may leave out nothing of these fields."""
    found, wanted = load(path, like, partial=True), _by_name(like)
    saved = migrations.migrate(manifests.read(path), None)["leaves"]
    if extra := [x for x in saved if x.partition("/")[0] in fields and x not in wanted]:
        raise manifests.Misfit(f"the checkpoint {path} does not fit: it also holds {extra[0]}")
    return found


def load_config(path: PathLike) -> Any:
    """The `config` that a checkpoint was saved with. It does not read the arrays."""
    return migrations.migrate(manifests.read(Path(path)), None)["config"]


def delete(path: Path) -> None:
    """Delete the files that a checkpoint lists as its own. Any others stay where they are."""
    own = [path / name for name in (manifests.NAME, ".lock", *manifests.read(path)["files"])]
    found = sorted(path.rglob("*"), reverse=True)  # contents before their folders
    folders = {folder for file in own for folder in file.parents}
    if path.is_symlink() or folders.union(own).issuperset(found):
        _files.remove(path)
        return
    for file in filter(set(own).__contains__, found):
        file.unlink()
    for folder in filter(folders.__contains__, found):
        with contextlib.suppress(OSError):  # it holds another's file
            folder.rmdir()


def _is_taken(path: Path, overwrite: bool) -> bool:
    """Whether there is a checkpoint to replace. Anything else in the way is refused."""
    is_taken = path.exists() and (path.is_file() or any(path.iterdir()))
    if is_taken and not manifests.is_in(path):
        raise FileExistsError(f"{path} exists and is not a jvec checkpoint; choose another path")
    if is_taken and not overwrite:
        raise FileExistsError(f"{path} holds a checkpoint; pass overwrite=True to replace it")
    return is_taken


def _read_arrays(store: Path, items: dict[str, str]) -> dict[str, np.ndarray]:
    """Whole, however they were sharded, and with no help from other processes."""
    if not items:
        return {}
    orbax, own = _import_orbax(), jax.process_index()
    alone = orbax.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    how = dict.fromkeys(items.values(), orbax.RestoreArgs(restore_type=np.ndarray))
    request = orbax.args.PyTreeRestore(dict.fromkeys(how, 0), how, partial_restore=True)
    with _checkpointer(multiprocessing_options=alone) as checkpointer:
        found = checkpointer.restore(store, args=request)
    return {name: found[item] for name, item in items.items()}


def _write_arrays(store: Path, arrays: dict[str, Any], checkpoint: Path) -> None:
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(store, arrays)
    except (OSError, ValueError) as error:  # Orbax's is pages long, but holds the system's number
        if not (found := re.search(r"(?:os_error_code='|OS error |\[Errno )([0-9]+)", str(error))):
            raise
        why = os.strerror(int(found[1]))
        raise OSError(int(found[1]), f"cannot save the checkpoint {checkpoint}: {why}") from None


def _replace(path: Path, draft: Path, store: str) -> None:
    """No system call swaps two folders everywhere, so swap the manifest that names the store."""
    with files.locked(path):
        if (draft / store).exists():
            (draft / store).rename(path / store)
        _files.sync(path)
        (draft / manifests.NAME).replace(path / manifests.NAME)
        _files.sync(path)
        for old in path.glob(STORES):
            if old.name != store:
                shutil.rmtree(old, ignore_errors=True)


def _checkpointer(**options: Any) -> Any:
    orbax = _import_orbax()
    handler = orbax.PyTreeCheckpointHandler(use_ocdbt=True, use_zarr3=True, **options)
    return orbax.Checkpointer(handler, **options)


@functools.cache
def _import_orbax() -> Any:
    """It is slow to import, and would set up the root logger, which is the program's to set up."""
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    try:
        import orbax.checkpoint
    finally:
        logging.root.removeHandler(placeholder)
    # It logs dozens of lines a save at INFO, through absl.
    logging.getLogger("absl").addFilter(
        lambda record: record.levelno > logging.INFO or "orbax" not in record.pathname
    )
    # A failed write raises. Its other tasks then log the same failure, or find their loop closed.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(lambda record: _files.SCRATCH not in record.getMessage())
    report = sys.unraisablehook
    sys.unraisablehook = lambda error: (
        None
        if str(error.exc_value) == "Event loop is closed" and not error.object
        else report(error)
    )
    return orbax.checkpoint


def _by_name(tree: PyTree) -> dict[str, Any]:
    """Leaves by path, such as `worlds/world/x`: free of class names and of the order of fields."""
    leaves = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        parts = (jax.tree_util.keystr((part,), simple=True) for part in path)
        name = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
        if name in leaves:
            raise ValueError(f"two leaves of the tree are both named {name!r}")
        leaves[name] = leaf
    return leaves


def _environments(tree: PyTree) -> list[str]:
    """Whose worlds the tree holds: two environments may have worlds of the same shapes."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, jvec.State))
    return sorted(x.env_name for x in nodes if isinstance(x, jvec.State) and jax.tree.leaves(x))


def _describe(name: str, leaf: Any) -> dict[str, Any]:
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct)
    array = leaf if is_array else np.asarray(leaf if type(leaf) in _NUMBERS else None)
    if not is_key(array) and not any(jnp.issubdtype(array.dtype, x) for x in (np.number, np.bool_)):
        raise TypeError(
            f"a checkpoint holds arrays, keys and 64-bit numbers, but {name or 'the tree'} is "
            f"{leaf!r:.200}; anything else belongs in config"
        )
    return {"dtype": str(array.dtype), "shape": list(array.shape)}


def _find_misfit(
    manifest: Any, wanted: dict[str, Any], environments: list[str], partial: bool
) -> str | None:
    def show(names: Any) -> str:
        return ", ".join(sorted(names)[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)

    saved, theirs = manifest["leaves"], manifest["environments"]
    if theirs and environments and theirs != environments:
        return f"it holds worlds of {show(theirs)}, not of {show(environments)}"
    if missing := wanted.keys() - saved.keys():
        return f"it has no {show(missing) or 'single array'}; it holds {show(saved) or 'nothing'}"
    if not partial and (extra := saved.keys() - wanted.keys()):
        return f"it also holds {show(extra)}"
    for name, leaf in wanted.items():
        got, want = saved[name], _describe(name, leaf)
        fits = got["dtype"] == want["dtype"]
        if type(leaf) in _NUMBERS and "key" not in got:  # a step count that starts as 0, say
            fits = jnp.issubdtype(jnp.dtype(got["dtype"]), _NUMBERS[type(leaf)])
        if not fits or got["shape"] != want["shape"]:
            return (
                f"its {name or 'array'} is {got['dtype']}{got['shape']}, "
                f"where {want['dtype']}{want['shape']} is needed"
            )
    return None


def _restore(array: np.ndarray | None, saved: dict[str, Any], like: Any) -> Any:
    """To `jit`, placement and weak types are part of the signature, so both follow `like`."""
    if array is None:
        data = jax.eval_shape(jax.random.key_data, like) if "key" in saved else like
        array = np.zeros(data.shape, data.dtype)
    if type(like) in _NUMBERS:
        return array.item()
    if isinstance(like, np.ndarray | np.generic):
        return array if isinstance(like, np.ndarray) else array[()]
    value = jax.device_put(array)
    if value.dtype != array.dtype:
        raise CheckpointError(f"the checkpoint holds {array.dtype}, which needs jax_enable_x64")
    if "key" not in saved and like.weak_type:
        weak = jnp.asarray(array.dtype.type(0).item())  # full_like alone passes weakness on
        value = jnp.vectorize(lambda x: jax.lax.full_like(weak, x))(value)
    is_placed = like.committed if isinstance(like, jax.Array) else like.sharding is not None
    value = jax.device_put(value, like.sharding) if is_placed else value
    return jax.random.wrap_key_data(value, impl=saved["key"]) if "key" in saved else value
