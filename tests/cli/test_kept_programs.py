"""The commands keep compiled programs on disk, and never run a stale one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import pytest

from jvec import learn
from jvec._cli import main, programs

PAYS = """
import jvec

class Pays(jvec.Env):
    max_steps: int | None = 2
    action_space = jvec.Discrete(2)

    def reset(self, key):
        return 0.0

    def step(self, key, world, action):
        return world, {reward}, False

    def observe(self, world):
        return world
"""
TINY = "--num-envs 4 --rollout-length 2 --minibatches 1 --total-frames 8 --hidden 2 --eval-seeds 2"


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    """As for a user who has not set up JAX's own cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JVEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    with programs._as_jaxs_cache(None):
        yield tmp_path / "cache/programs"


@pytest.fixture
def misses():
    def note(event, **_):
        if event.endswith("/cache_misses"):
            found.append(event)

    found = []
    jax.monitoring.register_event_listener(note)
    yield found
    jax.monitoring.unregister_event_listener(note)


@pytest.fixture
def compiles(misses):
    """Run a small program as a new command would, and count what XLA had to compile."""

    def run(factor=2):
        jax.clear_caches()
        misses.clear()
        with programs.kept_on_disk(["train", "CartPole-v1"]):
            assert jax.jit(lambda x: factor * x)(3).item() == 3 * factor
        return len(misses)

    return run


@pytest.mark.slow
def test_seeds_and_rates_share_programs_and_edits_and_options_do_not(misses):
    def train(reward, flags=""):
        Path("pays.py").write_text(PAYS.format(reward=reward))
        sys.modules.pop("pays", None)
        jax.clear_caches()
        misses.clear()
        main(f"train pays:Pays --out run --overwrite --quiet {TINY} {flags}".split())
        return learn.read_metrics("run")[-1]["eval_return"], len(misses) > 0

    assert train(1.0) == (2, True)
    assert train(1.0, "--seed 5 --learning-rate 0.1") == (2, False)
    assert train(10.0) == (20, True)
    assert train(10.0, "--optimizer muon") == (20, True)
    assert train(10.0, "--env-options max_steps=3")[0] == 30
    assert jax.config.values["jax_compilation_cache_dir"] is None


def test_another_version_of_jax_compiles_again(compiles, monkeypatch):
    assert (compiles(), compiles()) == (1, 0)
    monkeypatch.setattr(jax, "__version__", "99")
    assert (compiles(), compiles()) == (1, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:200] + b"?" + x[201:]])
def test_a_damaged_entry_is_replaced(damage, compiles, entries):
    compiles()
    (entry,) = entries.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (compiles(), compiles()) == (1, 0)


def test_a_full_entry_drops_its_oldest_programs(compiles, entries, monkeypatch):
    compiles(2)
    (entry,) = entries.iterdir()
    monkeypatch.setattr(programs, "_MAX_BYTES", 2 * entry.stat().st_size)
    assert [compiles(factor) for factor in (3, 2, 5, 3, 2)] == [1, 0, 1, 0, 1]


def test_it_can_be_turned_off_or_left_to_jax(compiles, entries, tmp_path, monkeypatch):
    with programs._as_jaxs_cache(str(tmp_path / "own")):
        assert (compiles(), compiles()) == (1, 0)
    monkeypatch.setenv("JVEC_CACHE", "off")
    compiles()
    assert os.listdir() == ["own"]


def test_a_command_runs_without_a_temporary_folder(compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    compiles()
    assert os.listdir() == []


@pytest.mark.slow
def test_importing_changes_no_setting_of_jax():
    code = "import jax; old = dict(jax.config.values); import jvec._cli, jvec.dense; "
    code += "assert old.items() <= jax.config.values.items()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
