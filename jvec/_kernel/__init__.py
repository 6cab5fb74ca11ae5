"""Compiles one world's program into a kernel with a vector lane or a thread for each world.

It knows nothing of environments or learning. The passes are:

    1. `stablehlo`   a jaxpr as StableHLO, in `blocks`, less what nothing reads
    2. `scalarize`   its arrays taken apart, into a `graph` of scalar operations
    3. `schedule`    their order, their loops, and what is the same for all worlds
    4. `places`      which arrays share memory, and which writes run in place
    5. `codegen`     LLVM's IR for one step
    6. `cpu`, `cuda` the loops around it, machine code, and the call from XLA

`ops` and `dtypes` define the graph's operations and types. `verify` checks what passes 2 to 4 hand
on, and `dump` prints it. `dense` is a second, small compiler, for stacks of dense layers.
"""

from jvec._kernel.blocks import SPARSE
from jvec._kernel.cpu.launch import count_cores, describe_processor
from jvec._kernel.cuda.launch import has_gpu
from jvec._kernel.dense.primitives import forward_p as dense_p
from jvec._kernel.errors import KernelError, Unsupported
from jvec._kernel.kernel import Kernel
from jvec._kernel.primitive import is_on_one_cpu
from jvec._kernel.stablehlo import any_lane, is_lowering

__all__ = [
    "SPARSE",
    "Kernel",
    "KernelError",
    "Unsupported",
    "any_lane",
    "count_cores",
    "dense_p",
    "describe_processor",
    "has_gpu",
    "is_lowering",
    "is_on_one_cpu",
]
