"""Compiles one world's program into a kernel with a vector lane for each world.

It knows nothing of environments or learning. The passes are:

    1. `stablehlo`   a jaxpr as StableHLO
    2. `scalarize`   its arrays taken apart, into a `graph` of scalar operations
    3. `schedule`    their order, their loops, and what is the same for all worlds
    4. `cpu`         LLVM, machine code, threads, and the call from XLA
"""

from jvec._kernel.cpu.launch import count_cores, describe_processor
from jvec._kernel.errors import Unsupported
from jvec._kernel.kernel import Kernel
from jvec._kernel.primitive import is_on_one_cpu
from jvec._kernel.stablehlo import SPARSE, any_lane, is_lowering

__all__ = [
    "SPARSE",
    "Kernel",
    "Unsupported",
    "any_lane",
    "count_cores",
    "describe_processor",
    "is_lowering",
    "is_on_one_cpu",
]
