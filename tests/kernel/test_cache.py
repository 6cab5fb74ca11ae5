"""Kernels on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jvec import _cache
from jvec._kernel import cache, program
from jvec._kernel.cpu import driver

from kernel_checks import in_kernel

X = np.linspace(0, 1, 40, dtype=np.float32).reshape(2, 20)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JVEC_CACHE", str(tmp_path))
    return tmp_path / "kernels"


def run(factor=1.0):
    """From nothing but the disk, as in a new process."""
    jax.clear_caches()
    return in_kernel(lambda x: jnp.sin(jnp.tanh(jnp.exp(jnp.cos(x))) * factor) + jnp.log1p(x), X)


def test_a_later_compile_reads_the_disk_and_another_program_does_not(monkeypatch):
    first = run()
    monkeypatch.setattr(program, "scalarize", None)
    monkeypatch.setattr(driver, "generate", None)
    np.testing.assert_array_equal(run(), first)
    with pytest.raises(TypeError, match="NoneType"):
        run(2.0)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda x: x[:-9], lambda x: x[:-40] + bytes(~b & 255 for b in x[-40:])],
    ids=["empty", "cut", "flipped"],
)
def test_a_damaged_entry_is_compiled_and_written_again(damage, folder):
    first = run()
    code = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    whole = code.read_bytes()
    code.write_bytes(damage(whole))
    np.testing.assert_array_equal(run(), first)
    assert code.read_bytes() == whole


def test_an_entry_under_another_name_is_not_read(folder):
    cache.write("a", b"1")
    (first,) = folder.iterdir()
    cache.write("b", b"2")
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert cache.read("b") is None


def test_readers_see_whole_entries_among_writers(folder):
    versions = [bytes([i]) * 300_000 for i in range(4)]
    cache.write("key", versions[0])

    def write_and_read(data):
        return all(cache.write("key", data) or cache.read("key") in versions for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, versions))
    assert len(list(folder.iterdir())) == 1


def test_the_least_used_entries_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(_cache, "_MAX_BYTES", 25_000)
    cache.write("a", bytes(10_000))
    cache.write("b", bytes(10_000))
    (folder / "notes.txt").write_bytes(bytes(30_000))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    cache.read("a")
    cache.write("c", bytes(10_000))
    assert [cache.read(key) is not None for key in "abc"] == [True, False, True]
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize("place", ["off", "a file/below"])
def test_without_a_usable_folder(place, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JVEC_CACHE", place)
    assert np.isfinite(run()).all()
    assert os.listdir() == ["a file"]
