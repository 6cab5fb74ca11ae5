"""Runs the GPU's per-thread code on the CPU, through the real handler and a mock of CUDA."""

import contextlib
import ctypes
import functools
import itertools
import re
import subprocess
import tempfile
import types
from pathlib import Path

import jax
import pytest

from jvec._core.engine import backends
from jvec._kernel import primitive
from jvec._kernel.cpu import machine
from jvec._kernel.cuda import launch, thread

_ENTRY = """
define void @entry(ptr %parameters) {{
  %places = load [3 x ptr], ptr %parameters
  %p0 = extractvalue [3 x ptr] %places, 0
  %p1 = extractvalue [3 x ptr] %places, 1
  %p2 = extractvalue [3 x ptr] %places, 2
  %buffers = load {buffers}, ptr %p0
  %worlds = load i64, ptr %p1
  %length = load i64, ptr %p2
  call void @jvec_run({buffers} %buffers, i64 %worlds, i64 %length)
  ret void
}}"""
_FOR_THE_CPU = {
    r"ptx_kernel |addrspace\(3\) ": "",
    "addrspacecast": "bitcast",
    "@__nv_": "@",
    r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x": r"read_\1",
    r"llvm\.nvvm\.bar\.warp\.sync": "sync_warp",
}
_hashes, _kept = itertools.count(1), []


@functools.cache
def driver():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("mock_cuda.c"), f"{folder}/mock_cuda.so"
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(built)


def load(call):
    """The address of a call's kernel, as the mock takes it."""
    text = thread.generate(call)
    for pattern, replacement in _FOR_THE_CPU.items():
        text = re.sub(pattern, replacement, text)
    text += _ENTRY.format(buffers=re.search(r"(\[\d+ x ptr\]) %given", text)[1])
    names = "read_ctaid", "read_ntid", "read_tid", "sync_warp"
    addresses = {name: ctypes.cast(driver()[name], ctypes.c_void_p).value for name in names}
    base = types.SimpleNamespace(addresses=addresses)
    _kept.append(machine.Library(machine.assemble(text, machine.host()), ["entry"], base))
    return _kept[-1].addresses["entry"]


@functools.cache
def _launcher():
    """A CPU has no stream, so the handler gets a null one."""
    asks = "call ptr @call_api(ptr %frame, i32 4, ptr %request)"
    assert asks in launch.source()
    jax.devices()
    return launch.Launcher(launch.source().replace(asks, "inttoptr i64 0 to ptr"), "cpu")


def prepare(context, call, worlds):
    _launcher().add(hash := next(_hashes), load(call), driver())
    return launch.FFI_TARGET, launch.describe(hash, call, worlds)


@contextlib.contextmanager
def emulated():
    """Inside, every kernel that is lowered for the CPU is the GPU's instead."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(primitive.TARGETS, "cpu", prepare)
        patch.setattr(backends, "is_on_accelerator", lambda: True)
        jax.clear_caches()
        yield
    jax.clear_caches()


def compile_for_threads(function, *arguments):
    """`function` with the GPU's kernels. Unlike `emulated`, it keeps what JAX has traced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(primitive.TARGETS, "cpu", prepare)
        lowered = jax.jit(lambda *x: function(*x)).lower(*arguments)
    assert launch.FFI_TARGET in lowered.as_text()
    return lowered.compile()
