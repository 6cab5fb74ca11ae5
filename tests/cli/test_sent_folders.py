"""Nothing in or around runs that somebody sent is imported, unless the user names it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jvec._cli import imports

PROJECT = '[tool.jvec]\nimports = ["theirs"]\n'
THEIRS = 'open("imported", "w").close()\ndef make(): raise ValueError("it was called")\n'


@pytest.fixture(autouse=True)
def _project(command):
    Path("pyproject.toml").write_text(PROJECT)
    Path("theirs.py").write_text(THEIRS)


def add_run(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "metrics.jsonl").write_text('{"update": 1, "frames": 1, "eval_return": 1}\n')


def imports_theirs(words):
    """Whether the start of a command does, as if in a new process."""
    path = list(sys.path)
    imports.import_modules(words.split())
    sys.path[:] = path
    return sys.modules.pop("theirs", None) is not None


@pytest.mark.parametrize("run", [".", "first", "runs/rates/seed=0"])
@pytest.mark.parametrize("words", ["eval .", "report .", "sweep --resume --out .", "list"])
def test_a_project_file_beside_runs_imports_nothing(run, words, monkeypatch):
    add_run(run)
    for folder in (Path.cwd(), Path(run).resolve()):
        monkeypatch.chdir(folder)
        with pytest.warns(UserWarning, match="give --import theirs once"):
            assert not imports_theirs(words)


def test_a_folder_that_only_claims_to_be_a_run_imports_nothing(command):
    with pytest.raises(SystemExit, match="there is no run"):
        command("eval .")
    assert not Path("imported").exists()


def test_a_project_keeps_the_modules_that_it_had_before_its_first_run():
    assert imports_theirs("train Theirs-v0")
    add_run("runs/first")
    assert imports_theirs("eval runs/first")


@pytest.mark.parametrize("words", ["--import theirs", "--import theirs.py"])
def test_naming_a_module_once_counts_for_that_module_in_that_project(words, monkeypatch):
    add_run("sent/first")
    assert imports_theirs(f"report . {words}")
    assert imports_theirs("report .")
    Path("sent/pyproject.toml").write_text(PROJECT)
    Path("sent/theirs.py").write_text(THEIRS)
    monkeypatch.chdir("sent")
    with pytest.warns(UserWarning, match="stays unimported"):
        assert not imports_theirs("report .")


def test_a_sent_module_does_not_stand_in_for_an_installed_one(tmp_path_factory, monkeypatch):
    add_run(".")
    (installed := tmp_path_factory.mktemp("installed") / "theirs.py").write_text("")
    monkeypatch.syspath_prepend(installed.parent)
    imports.import_modules(["eval", ".", "--import", "theirs", "--import", "json"])
    imports.in_working_folder("theirs:make")
    assert sys.modules["theirs"].__file__ == str(installed)
    assert str(Path.cwd()) not in sys.path


@pytest.mark.parametrize(
    "words",
    [
        "train --config options.toml",
        "sweep --config sweep.toml --out again",
        "sweep --resume --out .",
    ],
)
def test_a_runs_options_import_nothing(command, words):
    add_run(".")
    Path("options.toml").write_text('env = "theirs:make"')
    Path("sweep.toml").write_text('env = "CartPole-v1"\n[[earlier]]\ngrid.env = ["theirs:make"]')
    with pytest.raises(SystemExit, match="uses theirs:make; add --import theirs"):
        command(words)
    assert not Path("imported").exists()
    with pytest.raises(SystemExit, match="it was called"):
        command(f"{words} --import theirs")


@pytest.mark.slow
def test_python_dash_m_and_workers_do_not_search_the_working_folder(monkeypatch):
    add_run("sent")
    monkeypatch.chdir("sent")
    for name in ("typing", "pathlib", "numpy", "tyro", "pickle"):
        Path(f"{name}.py").write_text(THEIRS)
    checkout = {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-m", "jvec", "--help"], env=os.environ | checkout, check=True)
    with imports.safe_children():
        subprocess.run([sys.executable, "-c", "import multiprocessing.spawn"], check=True)
    assert not Path("imported").exists()
