"""Imports point one way, and what is built on the core uses its public names."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports_under(folder):
    """For each module, those that it imports anywhere in its text."""
    known = set(map(name_of, ROOT.glob("jvec/**/*.py")))

    def imported(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        return [name if name in known else node.module for name in names]

    return {
        name_of(path): {
            name
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
            for name in imported(node)
        }
        for path in (ROOT / folder).rglob("*.py")
    }


@pytest.mark.parametrize(
    "folder",
    [
        "envs",
        "jvec/_cli",
        "jvec/physics",
        "jvec/interop",
        "jvec/learn",
        "jvec/trajectories",
        "jvec/wrappers",
    ],
)
def test_extensions_need_nothing_private_and_have_no_circles(folder):
    graph = imports_under(folder)
    private = ("jvec._core", "jvec._kernel", "jax._src", "jaxlib")
    assert [(x, y) for x, names in graph.items() for y in names if y.startswith(private)] == []
    assert len(graph) > 3
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("folder", ["jvec/_core", "jvec/_kernel"])
def test_the_core_and_the_kernel_have_no_circles(folder):
    graphlib.TopologicalSorter(imports_under(folder)).prepare()


def test_each_layer_of_the_core_imports_only_those_below_it():
    layers = ["_kernel", "_core/support", "_core/world", "_core/engine", "_core/evaluation"]
    names = [f"jvec.{layer.replace('/', '.')}" for layer in layers]
    for height, layer in enumerate(layers):
        wanted = set().union(*imports_under(f"jvec/{layer}").values())
        above = (*names[height + 1 :], "jvec.envs", "jvec.learn", "jvec.wrappers", "jvec.extend")
        assert [name for name in wanted if name.startswith(above)] == []


def test_commands_need_nothing_private_of_the_learners():
    wanted = set().union(*imports_under("jvec/_cli").values())
    assert "jvec.learn.extend" in wanted
    assert [name for name in wanted if name.startswith("jvec.learn._")] == []


def test_runs_and_commands_know_only_the_protocol():
    graph = imports_under("jvec/learn/_runs") | imports_under("jvec/_cli")
    wanted = set().union(*graph.values())
    assert "jvec.learn._protocol" in wanted
    assert not [name for name in wanted if name.startswith(("jvec.learn.alg", "jvec.learn.net"))]
