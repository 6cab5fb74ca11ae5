"""The verifier refuses each kind of broken IR. Every other test shows that it takes sound IR."""

import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec._kernel import simplify, verify
from jvec._kernel.codegen import step
from jvec._kernel.dtypes import BOOL, DType
from jvec._kernel.graph import Branch, Graph, Loop
from jvec._kernel.ops import CFunction, Op
from jvec._kernel.scalarize import Scalars
from jvec._kernel.schedule import Nested, Sweep, schedule

from helpers import Walk
from kernel_checks import in_kernel

F32, I32 = DType.FLOAT32, DType.INT32


class Sample:
    """A sound program with a node of each kind, for the tests to break."""

    def __init__(self):
        graph = self.graph = Graph()
        types = (F32, 1), (F32, 30), (I32, 1), (BOOL, 1), (F32, 1)
        self.inputs = [graph.fresh(Op.INPUT, *each) for each in types]
        x, row, _, flag, shared = self.x, self.row, self.n, self.flag, self.shared = self.inputs
        self.one = graph.constant(np.float32([1]))
        self.index = graph.constant(np.arange(30, dtype=np.int32))
        self.zero = graph.constant(np.int32([0]))
        self.gain = graph.node(Op.ADD, F32, 1, [shared, self.one])
        self.scaled = graph.node(Op.MULTIPLY, F32, 30, [row, self.gain])
        self.taken = graph.node(Op.TAKE, F32, 30, [self.scaled, self.index])
        self.fold = graph.node(Op.FOLD, F32, 30, [x, self.index, self.taken], Op.ADD)
        with graph.inside(Branch) as self.branch:
            self.branch.mask = flag
            self.root = graph.node(Op.SQRT, F32, 30, [self.fold])
        self.moved = graph.node(Op.TAKE, F32, 30, [self.root, self.index])
        self.chosen = graph.node(Op.SELECT, F32, 30, [flag, self.moved, x])
        with graph.inside(Loop) as self.loop:
            self.active = graph.fresh(Op.VARIABLE, BOOL, 1, flag)
            self.total = graph.fresh(Op.VARIABLE, F32, 1, x)
            self.sine = graph.node(Op.LIBRARY, F32, 1, [flag, x, self.total], CFunction.SIN)
            self.goes_on = graph.node(Op.LESS, BOOL, 1, [self.sine, x])
            self.loop.variables = [self.active, self.total]
            self.loop.updates = [self.goes_on, self.sine]
        self.last = graph.node(Op.NEGATE, F32, 1, [self.total])
        self.outputs = [self.chosen, self.last]
        self.program = Scalars(graph.root, self.inputs, self.outputs, None, 0)
        self.plan = schedule(self.program, self.outputs, {}, [shared])
        verify.check_graph(self.program)
        verify.check_schedule(self.plan)

    def sweep_of(self, node):
        return next(x for x in self.plan.body if isinstance(x, Sweep) and node in x.nodes)

    def loop_body(self):
        return next(
            x.body for x in self.plan.body if isinstance(x, Nested) and x.scope is self.loop
        )


@pytest.fixture
def sample():
    return Sample()


@pytest.mark.parametrize(
    ("op", "dtype", "size", "args", "payload", "fault"),
    [
        (Op.ADD, F32, 1, "x", None, "needs 2 arguments"),
        (Op.ADD, F32, 1, "x n", None, "needs arguments of float32, float32"),
        (Op.ADD, I32, 1, "x x", None, "wrong dtype for its result"),
        (Op.LESS, F32, 1, "x x", None, "wrong dtype for its result"),
        (Op.SQRT, I32, 1, "n", None, "not defined for this dtype"),
        (Op.SHIFT_LEFT, BOOL, 1, "flag flag", None, "not defined for this dtype"),
        (Op.ADD, F32, 1, "x row", None, "size of its arguments"),
        (Op.ADD, F32, 30, "x x", None, "size of its arguments"),
        (Op.ADD, F32, 1, "x x", Op.ADD, "payload of type NoneType"),
        (Op.SELECT, F32, 1, "n x x", None, "needs arguments of bool, float32, float32"),
        (Op.CONVERT, BOOL, 1, "x", None, "cannot give this dtype"),
        (Op.BITCAST, DType.INT8, 1, "x", None, "changes the number of bits"),
        (Op.LIBRARY, F32, 1, "flag x x", "sin", "payload of type CFunction"),
        (Op.LIBRARY, F32, 1, "flag x x", CFunction.POW, "needs 4 arguments"),
        (Op.LIBRARY, I32, 1, "flag n n", CFunction.SIN, "not defined for this dtype"),
        (Op.CONSTANT, F32, 1, "", None, "payload of type ndarray"),
        (Op.JOIN, F32, 30, "x row", None, "not as long as its parts"),
        (Op.JOIN, F32, 2, "x n", None, "needs arguments of float32, float32"),
        (Op.TAKE, F32, 1, "row x", None, "needs arguments of float32, int32"),
        (Op.TAKE, F32, 30, "row n", None, "size of its index"),
        (Op.TAKE, F32, 30, "x index", None, "index out of range"),
        (Op.FOLD, F32, 29, "x index row", Op.ADD, "index out of range"),
        (Op.FOLD, F32, 30, "x index row", Op.DIVIDE, "cannot fold with"),
        (Op.FOLD, F32, 30, "x index row", Op.XOR, "not defined for this dtype"),
        (Op.FOLD, F32, 30, "x index row", Op.FMA, "needs 4 arguments"),
        (Op.FOLD, F32, 30, "row index row", Op.ADD, "scalar to start from"),
        (Op.FOLD, F32, 30, "x n x", Op.ADD, "constant index"),
        (Op.INPUT, F32, 1, "", None, "never given a value"),
        (Op.VARIABLE, F32, 1, "x", None, "never given a value"),
        (Op.VARIABLE, F32, 1, "row", None, "size of its first value"),
        (Op.NEGATE, F32, 1, "sine", None, "runs outside the scope of"),
        (Op.NEGATE, F32, 30, "root", None, "may be skipped"),
        (Op.NEGATE, F32, 30, "moved", None, "may be skipped"),
        (Op.SELECT, F32, 30, "active root x", None, "may be skipped"),
        (Op.SELECT, F32, 30, "flag x root", None, "may be skipped"),
    ],
)
def test_a_broken_node(sample, op, dtype, size, args, payload, fault):
    node = sample.graph.node(op, dtype, size, [getattr(sample, a) for a in args.split()], payload)
    with pytest.raises(verify.InvalidIR, match=f"^%{node.number} .*{fault}"):
        verify.check_graph(sample.program)


BROKEN_GRAPHS = {
    "type of its values": lambda s: setattr(s.one, "dtype", I32),
    "an index for each term": lambda s: setattr(s.fold, "args", (s.x, s.zero, s.row)),
    "runs before %.* is defined": lambda s: setattr(s.gain, "args", (s.x, s.last)),
    "defined twice": lambda s: s.graph.root.items.append(s.gain),
    "another scope than its own": lambda s: setattr(s.gain, "scope", s.loop),
    "returned outside the scope": lambda s: s.outputs.append(s.sine),
    "returned where the branch": lambda s: s.outputs.append(s.root),
    "mask, but no flag": lambda s: setattr(s.branch, "mask", s.n),
    "mask before": lambda s: setattr(s.branch, "mask", s.active),
    "test, but no flag": lambda s: s.loop.variables.reverse(),
    "updates missing": lambda s: s.loop.updates.pop(),
    "updated with float32": lambda s: s.loop.updates.reverse(),
    "updated before": lambda s: setattr(s.loop, "updates", [s.goes_on, s.last]),
    "not a variable of the loop": lambda s: setattr(s.loop, "variables", [s.active, s.sine]),
    "does not follow": lambda s: setattr(s.total, "number", 99),
    "first value before": lambda s: setattr(s.total, "args", (s.sine,)),
}


@pytest.mark.parametrize("fault", BROKEN_GRAPHS)
def test_a_broken_graph(sample, fault):
    BROKEN_GRAPHS[fault](sample)
    with pytest.raises(verify.InvalidIR, match=fault):
        verify.check_graph(sample.program)


def move(node, source, target):
    source.remove(node)
    target.append(node)


BROKEN_SCHEDULES = {
    "never runs": lambda s: s.plan.live.add(s.graph.node(Op.ABS, F32, 1, [s.x])),
    "is not live": lambda s: s.plan.live.remove(s.last),
    "runs twice": lambda s: s.plan.body.append(s.last),
    "before it has run": lambda s: s.plan.body.reverse(),
    "in the setup, but changes": lambda s: move(s.x, s.plan.body, s.plan.setup),
    "wrong loop or branch": lambda s: move(s.last, s.plan.body, s.loop_body()),
    "row outside a sweep": lambda s: move(s.chosen, s.sweep_of(s.chosen).nodes, s.plan.body),
    "in a sweep of 30": lambda s: move(s.last, s.plan.body, s.sweep_of(s.scaled).nodes),
    "before its sweep is over": lambda s: s.sweep_of(s.scaled).nodes.append(s.taken),
}


@pytest.mark.parametrize("fault", BROKEN_SCHEDULES)
def test_a_broken_schedule(sample, fault):
    BROKEN_SCHEDULES[fault](sample)
    with pytest.raises(verify.InvalidIR, match=fault):
        verify.check_schedule(sample.plan)


@pytest.mark.parametrize("name", ["gain", "scaled", "root", "chosen"])
def test_a_value_that_is_out_of_reach(sample, name):
    node = getattr(sample, name)
    sample.plan.stored.remove(node)
    with pytest.raises(verify.InvalidIR, match=f"needs %{node.number} from memory"):
        verify.check_schedule(sample.plan)


def test_the_error_quotes_the_node(sample):
    sample.gain.args = sample.n, sample.one
    with pytest.raises(verify.InvalidIR) as raised:
        verify.check_graph(sample.program)
    assert str(raised.value) == (
        "%8 needs arguments of int32, int32:\n  %8: float32 = add %2, 1.0  # of int32, float32"
    )


def test_auto_does_not_hide_a_bug_in_the_simplifier(monkeypatch):
    monkeypatch.setenv("JVEC_CACHE", "off")
    monkeypatch.setattr(simplify, "_shortcut", lambda graph, op, dtype, args: args[0])
    with pytest.raises(verify.InvalidIR):
        jvec.explain(Walk(max_steps=71))


def test_schedules_are_checked_in_the_tests_but_not_by_default(monkeypatch):
    def with_dead_input(program, *arguments):
        plan = schedule(program, *arguments)
        plan.body.append(program.inputs[1])
        return plan

    def run():
        return in_kernel(lambda x, _: jnp.negative(x), np.ones(1, np.int32), np.ones(1, np.int32))

    monkeypatch.setattr(step, "schedule", with_dead_input)
    with pytest.raises(verify.InvalidIR, match="is not live"):
        run()
    monkeypatch.delenv("JVEC_VERIFY")
    assert run() == -1
