"""Loading PTX through CUDA's driver, and launching it from XLA on XLA's stream."""

import ctypes
import functools
import hashlib
import importlib.resources
import threading

import jax
import numpy as np
from jax.extend.backend import get_backend

from jvec._kernel import cache
from jvec._kernel.cpu import machine, runtime
from jvec._kernel.cuda import ptx, rows, thread
from jvec._kernel.program import Call

FFI_TARGET = "jvec_cuda_kernel"
_FEW_WORLDS = 2**14  # up to this many, a block is one warp, so that the worlds reach every core
_DRIVER_FUNCTIONS = "cuLaunchKernel", "cuGetErrorName"  # those that the handler calls

_lock = threading.Lock()


class _Entry(ctypes.Structure):
    """`%Loaded` in launch.ll."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("next", "hash", "kernel"))


def has_gpu() -> bool:
    """Whether JAX's default device is one of NVIDIA's."""
    return jax.default_backend() == "gpu" and "cuda" in get_backend().platform_version.lower()


def compile_ptx(call: Call) -> str:
    program, libdevice = call.program, ptx.find_libdevice()
    form = program.num_carried, call.is_shared, call.is_wanted, call.length is None
    key = "ptx", program.digest, form, libdevice
    if (code := cache.read(key) if program.is_cached else None) is None:
        code = ptx.translate(thread.generate(call), libdevice).encode()
        if program.is_cached:
            cache.write(key, code)
    return code.decode()


def prepare(call: Call, worlds: int) -> np.ndarray:
    """Compile the call, load it if there is a GPU, and return its attribute."""
    code = compile_ptx(call)
    hash = int.from_bytes(hashlib.sha256(code.encode()).digest()[:8], signed=True)
    with _lock:
        launcher = _launcher()
        if has_gpu() and hash not in launcher.entries:
            launcher.add(hash, _load(code), _driver())
    return describe(hash, call, worlds)


def describe(hash: int, call: Call, worlds: int) -> np.ndarray:
    """`%Grid` in launch.ll."""
    threads = rows.WARP if worlds <= _FEW_WORLDS else rows.MAX_BLOCK
    return np.array([hash, worlds, call.length or 1, -(-worlds // threads), threads], np.int64)


def source() -> str:
    """The IR of the handler that XLA calls."""
    own = importlib.resources.files(__package__).joinpath("launch.ll").read_text("utf-8")
    return f"{runtime.ffi_source()}\n{own}"


class Launcher:
    """The handler, and the kernels that it knows. None of them is ever unloaded."""

    def __init__(self, text: str, platform: str) -> None:
        exports = [f"jvec_{name}" for name in ("launch", "loaded", *_DRIVER_FUNCTIONS)]
        self._library = machine.Library(machine.assemble(text, machine.host()), exports)
        self.entries: dict[int, _Entry] = {}
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # XLA may outlive Python's finalising
        handler = jax.ffi.pycapsule(ctypes.c_void_p(self._library.addresses["jvec_launch"]))
        jax.ffi.register_ffi_target(FFI_TARGET, handler, platform=platform)

    def add(self, hash: int, kernel: int, driver: ctypes.CDLL) -> None:
        def variable(name: str) -> ctypes.c_void_p:
            return ctypes.c_void_p.from_address(self._library.addresses[f"jvec_{name}"])

        for name in _DRIVER_FUNCTIONS:
            variable(name).value = ctypes.cast(driver[name], ctypes.c_void_p).value
        first = variable("loaded")
        self.entries[hash] = _Entry(first.value or 0, hash, kernel)
        first.value = ctypes.addressof(self.entries[hash])


@functools.cache
def _launcher() -> Launcher:
    return Launcher(source(), "CUDA")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _load(code: str) -> int:
    """A kernel that belongs to no context, and so runs on any device's stream."""
    if "__nv_" in code and ptx.find_libdevice() is None:
        raise RuntimeError('this kernel needs NVIDIA\'s libdevice: pip install "jax[cuda13]"')
    driver, library, kernel = _driver(), ctypes.c_void_p(), ctypes.c_void_p()
    no_options = None, None, 0
    status = driver.cuLibraryLoadData(ctypes.byref(library), code.encode(), *no_options * 2)
    status = status or driver.cuLibraryGetKernel(
        ctypes.byref(kernel), library, thread.NAME.encode()
    )
    if status:
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        raise RuntimeError(
            f"CUDA refused a kernel with {(name.value or b'error').decode()} ({status}). Kernels "
            'need CUDA 12 and compute capability 8.0, or newer; backend="xla" runs without them'
        )
    return kernel.value or 0
