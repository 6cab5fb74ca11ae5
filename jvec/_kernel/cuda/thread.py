"""The code of one thread: load its world, take all the steps, and store what is kept.

Threads share nothing and never wait for one another, so a loop on a CPU can stand in for the grid.
"""

from jvec._kernel import dump
from jvec._kernel.codegen.body import Home, Memory
from jvec._kernel.codegen.llvm import Function, Module, Operand, element_type
from jvec._kernel.codegen.step import Array, StepWriter
from jvec._kernel.dtypes import DType
from jvec._kernel.graph import UNROLL
from jvec._kernel.ops import Op
from jvec._kernel.program import Call

NAME = "jvec_run"
_WIDEST_STORE = 16  # bytes
_MAX_BUFFERS = 500  # whose addresses fit the 4 kB of a kernel's parameters
_MAX_LOCAL_BYTES = 2**19  # CUDA's limit for a thread


class _Variables(Memory):
    """Each home is a variable, which LLVM keeps in registers unless a loop indexes it."""

    def __init__(self) -> None:
        super().__init__(1)
        self.sizes: list[int] = []

    def allocate(self, dtype: DType, size: int, base: str = "") -> Home:
        self.sizes.append(size * dtype.itemsize)
        return Home(f"%home{len(self.sizes) - 1}", 0)


def generate(call: Call) -> str:
    """LLVM's IR of `jvec_run(buffers, worlds, length)`, which takes the addresses by value."""
    module, memory = Module(1, library_prefix="__nv_"), _Variables()
    step = StepWriter(call, memory)
    addresses = f"[{step.num_buffers} x ptr]"
    code = module.define(NAME, f"{addresses} %given, i64 %worlds, i64 %length", "ptx_kernel")
    code.declare(f"%buffers = alloca {addresses}")
    code.do(f"store {addresses} %given, ptr %buffers")
    block, size, thread = (_index(code, name) for name in ("ctaid", "ntid", "tid"))
    world = code.integer("add", code.integer("mul", block, size), thread)

    with code.when(code.integer("icmp slt", world, "%worlds")):
        step.write_setup(code)
        for array in step.starts:
            _copy(code, array, 0 if array.is_shared else world, is_store=False)
        if call.length is None:
            with code.forever() as after:
                outputs, flag = step.write(code)
                assert flag is not None
                is_finished = code.let(f"load i8, ptr {code.address(*flag)}")
                code.leave_unless(code.let(f"icmp eq i8 {is_finished}, 0"), after)
            finals = outputs
        else:
            with code.count(0, "%length") as time:
                row = code.integer("add", code.integer("mul", time, "%worlds"), world)
                for array in step.write(code)[0]:
                    _copy(code, array, row, is_store=True)
            finals = step.finals
        for array in finals:
            _copy(code, array, world, is_store=True)

    for index, size_in_bytes in enumerate(memory.sizes):
        code.declare(f"%home{index} = alloca [{size_in_bytes} x i8], align 8")
    if step.num_buffers > _MAX_BUFFERS or sum(memory.sizes) > _MAX_LOCAL_BYTES:
        raise ValueError(
            f"one world is too large for a GPU's thread: it has {step.num_buffers:,} arrays and "
            f'{sum(memory.sizes):,} bytes. Use backend="xla"'
        )
    dump.save(call.program.digest, "4-cuda.ll", module.__str__)
    return str(module)


def _index(code: Function, register: str) -> str:
    return code.let(f"zext i32 {code.call('i32', f'llvm.nvvm.read.ptx.sreg.{register}.x')} to i64")


def _copy(code: Function, array: Array, row: Operand, *, is_store: bool) -> None:
    """Between a world's row of a buffer and its home, in the widest pieces that stay aligned.

    Neighbouring threads have neighbouring rows, so a warp's pieces together fill whole lines.
    """
    start = code.let(f"load ptr, ptr {code.address('%buffers', array.buffer, 8)}")
    outside, inside = code.address(start, row, array.row_bytes), code.address(*array.home)
    itemsize, element = array.node.dtype.itemsize, element_type(array.node.dtype, in_memory=True)
    piece = min(array.row_bytes & -array.row_bytes, _WIDEST_STORE)
    vector = f"<{piece // itemsize} x {element}>"

    def move(offset: Operand) -> None:
        places = [f"ptr {code.address(inside, offset)}, align {itemsize}"]
        places.insert(is_store, f"ptr {code.address(outside, offset)}, align {piece}")
        code.do(f"store {vector} {code.let(f'load {vector}, {places[0]}')}, {places[1]}")

    if array.node.size <= UNROLL or array.node.op is Op.JOIN:  # its elements may be in registers
        for offset in range(0, array.row_bytes, piece):
            move(offset)
    else:
        with code.count(0, array.row_bytes, piece) as position:
            move(position)
