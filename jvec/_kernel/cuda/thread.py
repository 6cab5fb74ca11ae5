"""The code of one thread: load its world, take all the steps, and store what is kept."""

from jvec._kernel import dump
from jvec._kernel.codegen.body import Home, Memory
from jvec._kernel.codegen.llvm import Function, Module
from jvec._kernel.codegen.step import StepWriter
from jvec._kernel.cuda.rows import Warp
from jvec._kernel.dtypes import DType
from jvec._kernel.errors import Unsupported
from jvec._kernel.program import Call

NAME = "jvec_run"
_MAX_BUFFERS = 500  # whose addresses fit the 4 kB of a kernel's parameters
# The driver reserves this for every thread that the card can hold, whatever the batch. On an H100
# that is 18 GB, of the 20 that JAX leaves free.
_MAX_LOCAL_BYTES = 2**16


class _Variables(Memory):
    """Each home is a variable, which LLVM keeps in registers unless a loop indexes it."""

    def __init__(self) -> None:
        super().__init__(1)
        self.sizes: list[int] = []

    def allocate(self, dtype: DType, size: int, base: str = "") -> Home:
        self.sizes.append(size * dtype.itemsize)
        return Home(f"%home{len(self.sizes) - 1}", 0)


def generate(call: Call) -> str:
    """LLVM's IR of `jvec_run(buffers, worlds, length)`, which takes the addresses by value.

    Raises `Unsupported`.
    """
    module, memory = Module(1, library_prefix="__nv_"), _Variables()
    step = StepWriter(call, memory)
    addresses = f"[{step.num_buffers} x ptr]"
    code = module.define(NAME, f"{addresses} %given, i64 %worlds, i64 %length", "ptx_kernel")
    code.declare(f"%buffers = alloca {addresses}")
    code.do(f"store {addresses} %given, ptr %buffers")
    block, size, thread = (_index(code, name) for name in ("ctaid", "ntid", "tid"))
    world = code.integer("add", code.integer("mul", block, size), thread)

    with code.when(code.integer("icmp slt", world, "%worlds")):
        warp = Warp(code, thread, world)
        step.write_setup(code)
        for array in step.starts:
            warp.copy(array, world, is_store=False)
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
                    warp.copy(array, row, is_store=True)
            finals = step.finals
        for array in finals:
            warp.copy(array, world, is_store=True)

    for index, size_in_bytes in enumerate(memory.sizes):
        code.declare(f"%home{index} = alloca [{size_in_bytes} x i8], align 8")
    if step.num_buffers > _MAX_BUFFERS or sum(memory.sizes) > _MAX_LOCAL_BYTES:
        raise Unsupported(
            f"one world needs {step.num_buffers:,} arrays and {sum(memory.sizes):,} bytes, and a "
            f"GPU's thread has room for {_MAX_BUFFERS} and {_MAX_LOCAL_BYTES:,}"
        )
    dump.save(call.program.digest, "4-cuda.ll", module.__str__)
    return str(module)


def _index(code: Function, register: str) -> str:
    return code.let(f"zext i32 {code.call('i32', f'llvm.nvvm.read.ptx.sreg.{register}.x')} to i64")
