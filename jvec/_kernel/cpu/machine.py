"""Compiling LLVM's IR for a processor, and loading it. Only this module imports llvmlite."""

import contextlib
import functools
import platform
import sys
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jvec._kernel.errors import Unsupported


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    width: int  # float32 lanes in a vector register

    @property
    def registers(self) -> int:
        """How many of those it has."""
        return 16 if self.triple.startswith("x86") and self.width < 16 else 32


@functools.cache
def binding() -> Any:
    try:
        from llvmlite import binding as llvm
    except (ImportError, OSError) as error:
        raise Unsupported(f"llvmlite cannot be imported ({error})") from error
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@contextlib.contextmanager
def _or_unsupported(task: str) -> Iterator[None]:
    """llvmlite raises `RuntimeError` for every failure, such as a ban on executable memory."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise Unsupported(f"LLVM cannot {task} ({error})") from error


@functools.cache
@_or_unsupported("describe this processor")
def host() -> Target:
    """Raises `Unsupported` where kernels cannot run."""
    llvm = binding()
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
    family = binding().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, **options)


@_or_unsupported("compile the code")
def assemble(text: str, target: Target) -> bytes:
    """An object file. The graph is already simplified, so LLVM only chooses instructions."""
    llvm = binding()
    # A context keeps every constant that it has seen, so each module has its own.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.verify()
        with _machine(target) as machine:
            code: bytes = machine.emit_object(module)
    return code


@functools.cache
def _linker() -> Any:
    """JITLink maps code beside its constants. MCJIT may map them out of reach, and then aborts."""
    return binding().create_lljit_compiler(use_jit_link=True)


class Library:
    """An object file in executable memory, until this is collected.

    It can call the C library, and what `base` exports.
    """

    @_or_unsupported("link the code")
    def __init__(self, code: bytes, exports: Iterable[str], base: "Library | None" = None) -> None:
        builder = binding().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in base.addresses.items() if base else ():
            builder.import_symbol(name, address)
        exports = list(exports)
        for name in exports:
            builder.export_symbol(name)
        self._loaded = builder.link(_linker(), uuid.uuid4().hex)
        self._linker = _linker()  # it must outlive the code
        self.addresses: dict[str, int] = {name: self._loaded[name] for name in exports}
