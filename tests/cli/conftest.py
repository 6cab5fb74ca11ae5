import sys

import pytest

from jvec._cli import main
from jvec.learn import _own_code
from jvec.learn._registry import ALGORITHMS


@pytest.fixture
def command(tmp_path, tmp_path_factory, monkeypatch, capsys):
    """Runs `jvec` in a scratch folder, as if in a new process. It returns what was printed."""

    def forget():
        _own_code._ALLOWED.clear()
        for name in set(ALGORITHMS) - algorithms:
            del ALGORITHMS[name]

    def run(words, *others):
        forget()
        capsys.readouterr()
        main([*words.split(), *map(str, others)])
        return capsys.readouterr().out

    algorithms = set(ALGORITHMS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield run
    forget()
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
