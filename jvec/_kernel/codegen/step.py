"""One call's step, and where its inputs and results are.

The buffers are the call's inputs, and then its wanted results, each in row-major order.
"""

from typing import NamedTuple

from jvec._kernel import dump, verify
from jvec._kernel.codegen.body import Body, Home, Memory
from jvec._kernel.codegen.llvm import Function
from jvec._kernel.graph import Node
from jvec._kernel.places import place
from jvec._kernel.program import Call
from jvec._kernel.schedule import schedule, work
from jvec._kernel.verify_places import check_places


class Array(NamedTuple):
    buffer: int
    home: Home
    node: Node
    is_shared: bool = False

    @property
    def row_bytes(self) -> int:
        return self.node.size * self.node.dtype.itemsize


class StepWriter:
    """`starts` are loaded before the first step, and `finals` are stored after the last."""

    def __init__(self, call: Call, memory: Memory) -> None:
        program, num_carried = call.program.scalars, call.program.num_carried
        first_carried = len(program.inputs) - num_carried
        pairs = zip(program.inputs[first_carried:], program.outputs, strict=False)
        carried = {old: new for old, new in pairs if old and new}
        inputs = {node: i for i, node in enumerate(program.inputs) if node}
        shared = {n: i for n, i in inputs.items() if call.is_shared[i] and n not in carried}

        # A carried result is read from its input's place, after the last step.
        results = [*program.inputs[first_carried:], *program.outputs[num_carried:]]
        wanted = [i for i, is_wanted in enumerate(call.is_wanted) if is_wanted]
        buffers = [
            (len(program.inputs) + j, i, n) for j, i in enumerate(wanted) if (n := results[i])
        ]
        self._flag = program.outputs[-1] if call.length is None else None
        needed = [node for *_, node in buffers] + ([self._flag] if self._flag else [])
        self._plan = plan = schedule(program, needed, carried, shared)
        outputs = [n for _, i, n in buffers if i >= num_carried] + [*filter(None, [self._flag])]
        places = place(plan, outputs)
        dump.save(call.program.digest, "3-schedule.txt", lambda: dump.format_schedule(plan, places))
        if verify.is_enabled():
            verify.check_schedule(plan)
            check_places(plan, places, outputs)

        self._memory, memory.shared, memory.places = memory, shared, places
        loaded = [node for node in inputs if node in plan.live and node not in shared]
        for node in loaded:
            memory.homes[node] = memory.allocate(node.dtype, node.size, "%block")
        self.starts = [
            Array(inputs[n], memory.home(n), n, call.is_shared[inputs[n]]) for n in loaded
        ]
        self.finals = [Array(b, memory.home(n), n) for b, i, n in buffers if i < num_carried]
        self._outputs = [(b, n) for b, i, n in buffers if i >= num_carried]
        self.num_buffers = len(program.inputs) + len(wanted)
        self.work = work(plan.body) + sum(node.size for _, node in self._outputs) + 1

    def write_setup(self, code: Function) -> None:
        """What is the same for every world and step."""
        Body(code, self._memory, self._plan).run(self._plan.setup)

    def write(self, code: Function) -> tuple[list[Array], Home | None]:
        """Return the step's outputs, and the flag that ends a call of no fixed length."""
        body = Body(code, self._memory, self._plan)
        body.run(self._plan.body)
        outputs = [Array(buffer, body.result(node), node) for buffer, node in self._outputs]
        flag = body.result(self._flag) if self._flag else None
        body.assign(list(self._plan.carried.items()))
        return outputs, flag
