"""The examples and pages that need only jvec. tests/neighbours runs the rest."""

import pytest

from manual_runner import NEIGHBOUR_PAGES, PAGES, ROOT, blocks, run

pytestmark = pytest.mark.manual

RUNNABLE = [page for page in PAGES if blocks(page) and page not in NEIGHBOUR_PAGES]


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    assert run(example, tmp_path).strip()


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda path: path.name)
def test_page(page, tmp_path):
    run(page, tmp_path)
