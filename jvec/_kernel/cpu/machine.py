"""Compiling LLVM's IR for a processor, and loading it. Only this module imports llvmlite."""

import functools
import platform
import sys
from typing import Any, NamedTuple

from jvec._kernel.errors import Unsupported


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    width: int  # float32 lanes in a vector register


@functools.cache
def _llvm() -> Any:
    try:
        from llvmlite import binding
    except (ImportError, OSError) as error:
        raise Unsupported(f"llvmlite cannot be imported ({error})") from error
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def host() -> Target:
    """Raises `Unsupported` where kernels cannot run."""
    llvm = _llvm()
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    width = None
    if triple.startswith(("aarch64", "arm64")):
        width = 4
    elif triple.startswith("x86_64") and features["avx2"] and features["fma"]:
        width = 16 if all(features[f"avx512{part}"] for part in ("bw", "dq", "vl")) else 8
    if width is None or sys.platform not in ("linux", "darwin"):
        raise Unsupported(
            "kernels need Linux or macOS, on x86-64 with AVX2 or on 64-bit Arm; this is "
            f"{platform.system()} on {llvm.get_host_cpu_name()}"
        )
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), width)


def _machine(target: Target) -> Any:
    options = {"opt": 2, "reloc": "pic", "codemodel": "small"}
    family = _llvm().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, **options)


def assemble(text: str, target: Target) -> bytes:
    """An object file. The graph is already simplified, so LLVM only chooses instructions."""
    llvm = _llvm()
    # A context keeps every constant that it has seen, so each module has its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.verify()
        with _machine(target) as machine:
            code: bytes = machine.emit_object(module)
    return code


class Library:
    """An object file in executable memory, until this is collected."""

    def __init__(self, code: bytes) -> None:
        llvm = _llvm()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        address: int = self._engine.get_global_value_address(name)
        assert address, name
        return address

    def share(self, name: str) -> None:
        """Let the libraries that are loaded later call this function."""
        _llvm().add_symbol(name, self.address(name))
