"""The IR as text."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jvec._kernel import Kernel
from jvec._kernel.cpu import driver

GRAPH = """\
%0: bool = input
%1: float32 = input
%2: int32 = convert %0
%4: bool = equal %2, 0
%5: bool = less %2, 0
%7: bool = less_equal 1, %2
%8: bool = or %5, %7
%10: bool = xor %0, True
if any %10:
if any %0:
  %11: float32 = library tan True, %1, %1
%12: float32 = select %0, %11, %1
%14: bool = less %12, 9.0
while any %15:
  %15: bool = variable %14
  %16: float32 = variable %12
  %18: float32 = multiply %16, 2.0
  %19: bool = less %18, 9.0
  %20: float32 = select %15, %18, %16
  %21: bool = and %15, %19
  next %15 = %21
  next %16 = %20
return %16
"""


@pytest.fixture
def dumps(tmp_path, monkeypatch):
    """The files that `function(shared, x)` leaves, by pass."""
    monkeypatch.setenv("JVEC_DUMP", str(tmp_path))
    monkeypatch.setenv("JVEC_CACHE", "off")

    def run(function, shared, x):
        kernel = Kernel(lambda shared, x, _: (None, function(shared, x)), "map", shared, x)
        driver.generate(kernel._call(), 8)
        return {path.name.split("-")[1]: path.read_text() for path in tmp_path.glob("*/*")}

    return run


def test_a_graph_with_a_branch_and_a_loop(dumps):
    def function(flag, x):
        x = lax.cond(flag, lax.tan, lambda x: x, x)
        return lax.while_loop(lambda x: x < 9, lambda x: x * 2, x)

    assert dumps(function, np.True_, np.float32(1))["scalarize"] == GRAPH


def test_each_pass_leaves_a_file_and_the_manual_shows_the_schedule(dumps):
    texts = dumps(lambda scale, x: (x * (scale + 1)).max(), np.float32(1), jnp.zeros(100))
    assert sorted(texts) == ["cpu", "scalarize", "schedule", "stablehlo"]
    assert "stablehlo.reduce" in texts["stablehlo"]
    assert "llvm.maximum.v8f32" in texts["cpu"]
    manual = (Path(__file__).parents[2] / "docs/backends.md").read_text()
    assert f"```text\n{texts['schedule']}```" in manual
