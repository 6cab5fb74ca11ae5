import errno
import fcntl
import json
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import learn
from jvec.learn._storage import files as _files
from jvec.learn._storage import manifest as _manifest
from jvec.learn._storage import migrations

from helpers import Counter, Walk, assert_same, count_compiles

TREE = {"weights": np.arange(6, dtype=np.float32).reshape(2, 3), "step": 5}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "saved"
    learn.save(path, TREE, config={"note": "first"})
    return path


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "saved")


def test_every_kind_of_leaf_comes_back(tmp_path):
    tree = {
        "a/b": (jnp.ones(2, jnp.bfloat16), np.array([2**40]), np.float32(np.nan)),
        "a": {"b": jnp.array([True, False]), "none": None, "empty": jnp.zeros((0, 3))},
        "numbers": [3, 0.1, True],
        "weak": jnp.asarray(1.5),
    }
    key = jax.random.key(3, impl="rbg")
    learn.save(tmp_path / "c", (tree, key))
    like = jax.tree.map(lambda x: type(x)(0) if isinstance(x, int | float) else x, tree)
    loaded, loaded_key = learn.load(tmp_path / "c", (like, jax.random.key(0, impl="rbg")))
    assert_same(loaded, tree, 0)
    assert jax.tree.map(type, loaded) == jax.tree.map(type, tree)
    assert loaded["weak"].weak_type
    assert loaded_key == key


@pytest.mark.parametrize("devices", [None, 2])
def test_a_rollout_goes_on_without_a_seam_or_a_compile(tmp_path, devices):
    env, devices = Walk(), devices and jax.devices()[:devices]

    def advance(state):
        return jvec.rollout(env, jvec.random_policy(env), state, 4, devices=devices)

    state, _ = advance(jvec.reset(env, 0, 4))
    like, expected = advance(state)
    learn.save(tmp_path / "c", state)
    loaded = learn.load(tmp_path / "c", like)
    assert loaded.t.sharding == state.t.sharding
    compiles = count_compiles()
    assert_same(advance(loaded), (like, expected), 0)
    assert not compiles


def test_nothing_is_overwritten_unasked(saved, tmp_path):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        learn.save(saved, TREE | {"step": 6})
    assert learn.load(saved, TREE)["step"] == 5
    learn.save(saved, TREE | {"step": 6}, overwrite=True)
    assert (learn.load(saved, TREE)["step"], learn.load_config(saved)) == (6, None)
    assert len(list(saved.glob("arrays-*"))) == 1

    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="not a jvec checkpoint"):
            learn.save(path, TREE, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("tree", "config", "message"),
    [
        ({"name": "text"}, None, "name is 'text'"),
        ({"thing": np.array([object()])}, None, "holds arrays"),
        ({"huge": 2**70}, None, "64-bit"),
        (TREE, {"f": len}, "config must be plain JSON"),
    ],
)
def test_what_would_need_pickle_is_refused(tmp_path, tree, config, message):
    with pytest.raises(TypeError, match=message):
        learn.save(tmp_path / "c", tree, config=config)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (TREE | {"bias": 0.0}, "it has no bias"),
        ({"step": 0}, "it also holds weights"),
        (TREE | {"weights": np.zeros((3, 2), np.float32)}, r"float32\[2, 3\], where .*\[3, 2\]"),
        (TREE | {"weights": np.zeros((2, 3), np.int32)}, "where int32"),
    ],
)
def test_another_structure_is_refused(original, like, message):
    with pytest.raises(learn.CheckpointError, match=message):
        learn.load(original, like)


def test_another_environment_of_the_same_shapes_is_refused(tmp_path):
    class Twin(Counter):
        pass

    learn.save(tmp_path / "c", jvec.reset(Counter(), 0))
    with pytest.raises(learn.CheckpointError, match="worlds of Counter, not of Twin"):
        learn.load(tmp_path / "c", jax.eval_shape(lambda: jvec.reset(Twin(), 0)))


def test_damage_to_any_file_is_noticed(saved):
    files = [path for path in saved.rglob("*") if path.is_file() and path.stat().st_size]
    assert len(files) > 3
    for path in files:
        whole = path.read_bytes()
        half = len(whole) // 2
        flipped = whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]
        for data in (whole[:half], flipped, None):
            path.unlink() if data is None else path.write_bytes(data)
            with pytest.raises(learn.CheckpointError, match="damaged"):
                learn.load(saved, TREE)
        path.write_bytes(whole)
    assert_same(learn.load(saved, TREE), TREE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": _manifest.VERSION + 1}, "newer than .* upgrade jvec"),
        ({"format": "other"}, "not a jvec checkpoint"),
        ({"config": {"note": "second"}}, "has been altered"),
    ],
)
def test_a_newer_foreign_or_edited_manifest(saved, changes, message):
    path = saved / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(learn.CheckpointError, match=message):
        learn.load(saved, TREE)


def test_a_plain_orbax_store_and_a_missing_path(original):
    with pytest.raises(learn.CheckpointError, match="not a jvec checkpoint"):
        learn.load(next(original.glob("arrays-*")), TREE)
    with pytest.raises(FileNotFoundError, match="there is no checkpoint"):
        learn.load(original / "nothing", TREE)


def test_an_older_version_is_migrated(original, monkeypatch):
    def rename(manifest, arrays):
        manifest["leaves"]["count"] = manifest["leaves"].pop("step")
        arrays["count"] = arrays.pop("step")

    monkeypatch.setitem(migrations.MIGRATIONS, _manifest.VERSION, rename)
    monkeypatch.setattr(_manifest, "VERSION", _manifest.VERSION + 1)
    assert learn.load(original, {"weights": TREE["weights"], "count": 0})["count"] == 5


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_mount_without_flock_has_one_writer_at_a_time(saved, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    learn.save(saved, TREE | {"step": 6}, overwrite=True)
    with _files.locked(saved), pytest.raises(BlockingIOError, match="another process"):
        learn.save(saved, TREE | {"step": 7}, overwrite=True)
    assert learn.load(saved, TREE)["step"] == 6


# Forks a writer for each copy of the checkpoint, and kills writer n at its nth rename or delete.
KILL_WRITERS = """
import os, shutil, signal, sys
import numpy as np, orbax.checkpoint
from jvec import learn

for n in range(1, 30):
    shutil.copytree("saved", f"killed{n:02}")
    if (child := os.fork()) == 0:
        events = []

        def kill(event, _):
            if event in ("os.rename", "shutil.rmtree"):
                events.append(event)
                if len(events) == n:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill)
        tree = {"weights": np.full((2, 3), 6, np.float32), "step": 6}
        learn.save(f"killed{n:02}", tree, config={"note": "second"}, overwrite=True)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code != -signal.SIGKILL:
        sys.exit(code)
"""


def test_a_kill_at_any_stage_leaves_the_old_checkpoint_or_the_new(saved, tmp_path):
    subprocess.run([sys.executable, "-c", KILL_WRITERS], cwd=tmp_path, check=True, timeout=300)
    found = []
    for path in sorted(tmp_path.glob("killed*"))[:-1]:  # the last writer finished
        tree = learn.load(path, TREE)
        found.append((tree["step"], tree["weights"].sum(), learn.load_config(path)["note"]))
    assert set(found) == {(5, 15, "first"), (6, 36, "second")}
    assert found == sorted(found)
