"""Loading kernels, and keeping each for as long as an executable can call it."""

import ctypes
import dataclasses
import functools
import hashlib
import importlib.resources
import sys
import threading
import weakref
from typing import Any

import jax

from jvec._kernel.codegen.llvm import Module
from jvec._kernel.cpu import interrupts, machine
from jvec._kernel.errors import Unsupported

FFI_TARGET = "jvec_kernel"
_EXPORTS = (
    "entries",
    "execute",
    "instantiate",
    "is_linux",
    "populate",
    "run",
    "type_id",
    "type_info",
)

_FLUSH_DENORMALS = {
    "x86": """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define internal i64 @flush_denormals() {
  %word = alloca i64
  store i64 0, ptr %word
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %mode = load i64, ptr %word
  %flushing = or i64 %mode, 32832  ; flush to zero, and denormals are zero
  call void @restore_mode(i64 %flushing)
  ret i64 %mode
}
define internal void @restore_mode(i64 %mode) {
  %word = alloca i64
  store i64 %mode, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}""",
    "arm": """
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
define internal i64 @flush_denormals() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  %flushing = or i64 %mode, 16777216  ; flush to zero
  call void @restore_mode(i64 %flushing)
  ret i64 %mode
}
define internal void @restore_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}""",
}


class _Entry(ctypes.Structure):
    """`%Entry` in runtime.ll. Entries are reused and never freed, as XLA may be searching them."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("next", "hash", "users", "run", "populate")
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A claim on loaded code, which covers the time until an executable takes its own."""

    hash: int
    entry: int  # the address


def ffi_source() -> str:
    return importlib.resources.files("jvec._kernel.codegen").joinpath("ffi.ll").read_text("utf-8")


def source(target: machine.Target) -> str:
    """The runtime's IR."""
    fixed = importlib.resources.files(__package__).joinpath("runtime.ll").read_text("utf-8")
    family = "x86" if target.triple.startswith("x86") else "arm"
    parts = ffi_source(), interrupts.SOURCE, fixed, _FLUSH_DENORMALS[family]
    return "\n".join([*parts, str(_copies(target.width))])


def _copies(width: int) -> Module:
    """Element by element between lanes and the rows of some worlds, for each size of element.

    A load fills `count` lanes from `valid` rows, by repeating the last.
    """
    module = Module(width)
    for itemsize in (1, 2, 4, 8):
        element = f"i{8 * itemsize}"
        for name, extra in (("load", ", i64 %valid"), ("store", "")):
            parameters = f"ptr %lanes, ptr %rows, i64 %size, i64 %width, i64 %count{extra}"
            code = module.define(f"jvec_{name}{8 * itemsize}", parameters, "")
            last = code.integer("sub", "%valid" if extra else "%count", 1)
            with code.count(0, "%size") as i:
                lanes = code.address("%lanes", code.integer("mul", i, "%width"), itemsize)
                column = code.address("%rows", i, itemsize)
                with code.count(0, "%count") as lane:
                    row = code.integer("mul", code.minimum(lane, last), "%size")
                    places = [
                        code.address(lanes, lane, itemsize),
                        code.address(column, row, itemsize),
                    ]
                    target, origin = places if extra else places[::-1]
                    value = code.let(f"load {element}, ptr {origin}, align 1")
                    code.do(f"store {element} {value}, ptr {target}, align 1")
    return module


class Runtime:
    def __init__(self) -> None:
        target = machine.host()
        exports = [
            *(f"jvec_{name}" for name in _EXPORTS + interrupts.EXPORTS),
            *_copies(target.width).functions,
        ]
        library = self._library = machine.Library(machine.assemble(source(target), target), exports)
        # XLA calls into the runtime as it destroys executables, even after Python has finalised.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        ctypes.c_bool.from_address(library.addresses["jvec_is_linux"]).value = (
            sys.platform == "linux"
        )
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        signature = ctypes.CFUNCTYPE(ctypes.c_bool, pointer, pointer, pointer, pointer, number)
        self.run = signature(library.addresses["jvec_run"])
        self.listener = interrupts.Listener(library.addresses)
        self._first_entry = ctypes.c_int64.from_address(library.addresses["jvec_entries"])
        self._loaded: dict[int, tuple[_Entry, machine.Library]] = {}
        self._claims: weakref.WeakValueDictionary[int, Kernel] = weakref.WeakValueDictionary()
        self._free: list[_Entry] = []
        self._register()

    def _register(self) -> None:
        def capsule(name: str) -> Any:
            return jax.ffi.pycapsule(ctypes.c_void_p(self._library.addresses[f"jvec_{name}"]))

        try:
            jax.devices("cpu")  # until the back end has started, JAX only queues registrations
            jax.ffi.register_ffi_type(
                FFI_TARGET, {"type_id": capsule("type_id"), "type_info": capsule("type_info")}
            )
            handlers = {stage: capsule(stage) for stage in ("instantiate", "execute")}
            jax.ffi.register_ffi_target(FFI_TARGET, handlers)
        except RuntimeError as error:
            raise Unsupported(f"this XLA refuses jvec's kernels ({error})") from error

    def load(self, code: bytes) -> Kernel:
        """Link an object file, unless it is loaded already."""
        hash = int.from_bytes(hashlib.sha256(code).digest()[:8], signed=True) | 1
        with _lock:
            if hash not in self._loaded:
                self.unload_unused()
                library = machine.Library(code, ("run", "populate"), self._library)
                entry = self._free.pop() if self._free else self._new_entry()
                self._loaded[hash] = entry, library
                entry.run, entry.populate = library.addresses["run"], library.addresses["populate"]
                entry.hash = hash
            kernel = Kernel(hash, ctypes.addressof(self._loaded[hash][0]))
            return self._claims.setdefault(hash, kernel)

    def unload_unused(self) -> int:
        """Return how many kernels are still loaded."""
        with _lock:
            for hash, (entry, _) in list(self._loaded.items()):
                if hash not in self._claims and not entry.users:
                    entry.hash = 0
                    self._free.append(self._loaded.pop(hash)[0])
            return len(self._loaded)

    def _new_entry(self) -> _Entry:
        entry = _Entry(next=self._first_entry.value)
        self._first_entry.value = ctypes.addressof(entry)
        return entry


_lock = threading.RLock()
_make_runtime = functools.cache(Runtime)


def get() -> Runtime:
    """Raises `Unsupported` where kernels cannot run."""
    with _lock:
        return _make_runtime()
