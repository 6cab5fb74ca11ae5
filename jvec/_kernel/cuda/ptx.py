"""From LLVM's IR to PTX, which the GPU's driver assembles. It needs no GPU."""

import importlib.util
import os
from pathlib import Path

from jvec._kernel.cpu.machine import binding

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST = "sm_80"  # newer cards run its PTX too


def find_libdevice() -> Path | None:
    """NVIDIA's mathematical functions, from the packages of `jax[cuda13]` or from a toolkit."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations or [] if package else []
    roots = [root for folder in folders for root in sorted(Path(folder).iterdir())]
    roots += map(Path, filter(None, (os.environ.get("CUDA_HOME"), "/usr/local/cuda")))
    paths = (root / "nvvm" / "libdevice" / "libdevice.10.bc" for root in roots)
    return next((path for path in paths if path.is_file()), None)


def translate(text: str, libdevice: Path | None) -> str:
    """Without `libdevice`, any calls into it stay unresolved."""
    llvm = binding()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST, "+ptx78", opt=2)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        if libdevice is not None and "@__nv_" in text:
            library = llvm.parse_bitcode(libdevice.read_bytes(), context)
            library.triple, library.data_layout = module.triple, module.data_layout
            defined = [
                function.name for function in library.functions if not function.is_declaration
            ]
            module.link_in(library)
            for function in module.functions:
                if function.name in defined:
                    function.linkage = "internal"
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()  # variables into registers
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        ptx: str = machine.emit_assembly(module)
    return ptx
