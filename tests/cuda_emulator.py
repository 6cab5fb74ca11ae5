"""Runs the GPU's per-thread code on the CPU, through the real handler and a mock of CUDA."""

import contextlib
import ctypes
import functools
import itertools
import re

import jax
import pytest

from jvec._kernel import primitive
from jvec._kernel.cpu import machine
from jvec._kernel.cuda import launch, thread

# The mock takes a kernel for a function of its parameters' addresses, and loops over the grid.
_GRID = """
@ctaid = internal global i32 0
@ntid = internal global i32 0
@tid = internal global i32 0
define void @grid(i32 %blocks, i32 %threads, ptr %parameters) {{
start:
  %places = load [3 x ptr], ptr %parameters
  %p0 = extractvalue [3 x ptr] %places, 0
  %p1 = extractvalue [3 x ptr] %places, 1
  %p2 = extractvalue [3 x ptr] %places, 2
  %buffers = load {buffers}, ptr %p0
  %worlds = load i64, ptr %p1
  %length = load i64, ptr %p2
  %total = mul i32 %blocks, %threads
  store i32 %threads, ptr @ntid
  br label %run
run:
  %left = phi i32 [%total, %start], [%index, %run]
  %index = sub i32 %left, 1
  %block = udiv i32 %index, %threads
  %thread = urem i32 %index, %threads
  store i32 %block, ptr @ctaid
  store i32 %thread, ptr @tid
  call void @jvec_run({buffers} %buffers, i64 %worlds, i64 %length)
  %goes_on = icmp ne i32 %index, 0
  br i1 %goes_on, label %run, label %leave
leave:
  ret void
}}"""
_LAUNCH_KERNEL = """
define i32 @launch_kernel(ptr %kernel, i32 %blocks, i32, i32, i32 %threads, i32, i32,
                          i32, ptr, ptr %parameters, ptr) {
  call void %kernel(i32 %blocks, i32 %threads, ptr %parameters)
  ret i32 0
}"""
_hashes, _kept = itertools.count(1), []


def _load(text, name):
    _kept.append(machine.Library(machine.assemble(text, machine.host()), [name]))
    return _kept[-1].addresses[name]


@functools.cache
def _launcher():
    """A CPU has no stream, so the handler gets a null one."""
    asks = "call ptr @call_api(ptr %frame, i32 4, ptr %request)"
    assert asks in launch.source()
    jax.devices()
    launcher = launch.Launcher(launch.source().replace(asks, "inttoptr i64 0 to ptr"), "cpu")
    return launcher, ctypes.c_void_p(_load(_LAUNCH_KERNEL, "launch_kernel"))


def _prepare(context, call, worlds):
    text = thread.generate(call).replace("ptx_kernel ", "").replace("@__nv_", "@")
    text = re.sub(r"declare i32 @llvm\.nvvm.*", "", text)
    text = re.sub(
        r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)", r"load i32, ptr @\1", text
    )
    buffers = re.search(r"(\[\d+ x ptr\]) %given", text)[1]
    (launcher, launch_kernel), hash = _launcher(), next(_hashes)
    launcher.add(hash, _load(text + _GRID.format(buffers=buffers), "grid"), launch_kernel)
    return launch.FFI_TARGET, launch.describe(hash, call, worlds)


@contextlib.contextmanager
def emulated():
    """Inside, every kernel that is lowered for the CPU is the GPU's instead."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(primitive.TARGETS, "cpu", _prepare)
        jax.clear_caches()
        yield
    jax.clear_caches()


def compile_for_threads(function, *arguments):
    """`function` with the GPU's kernels. Unlike `emulated`, it keeps what JAX has traced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(primitive.TARGETS, "cpu", _prepare)
        lowered = jax.jit(lambda *x: function(*x)).lower(*arguments)
    assert launch.FFI_TARGET in lowered.as_text()
    return lowered.compile()
