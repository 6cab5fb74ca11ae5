"""The examples and pages that import other libraries."""

import pytest

from manual_runner import NEIGHBOUR_PAGES, ROOT, run

EXAMPLES = sorted(ROOT.glob("examples/neighbours/*.py"))


@pytest.mark.parametrize("path", EXAMPLES + NEIGHBOUR_PAGES, ids=lambda path: path.name)
def test_it_runs(path, tmp_path):
    run(path, tmp_path)
