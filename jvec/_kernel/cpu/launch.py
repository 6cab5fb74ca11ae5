"""Sharing a batch among threads."""

import functools
import math
import os
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jvec import _cgroups
from jvec._kernel import cache
from jvec._kernel.cpu import driver, machine, runtime
from jvec._kernel.program import Call, Program

_WORK_FOR_A_THREAD = 400_000  # instructions; they take about as long as waking one
_LONG_WORK = 50_000_000  # instructions; beside them, a look at the handler of Ctrl-C is free
_GROUP_BYTES = 2**17  # of worlds' inputs, which should stay in a core's own cache
_GROUP_WORLDS = 512
_JOBS_FOR_A_THREAD = 4  # so that one that starts late takes fewer
_EPISODE = 64  # steps, assumed where each world runs until it is finished
_SIZES = struct.Struct("3q")  # those of a `Source`, which begin an entry of the cache

_compiled: weakref.WeakKeyDictionary[Program, dict[Any, tuple[runtime.Kernel, driver.Source]]]
_compiled = weakref.WeakKeyDictionary()


class Launch(NamedTuple):
    """`%Launch` in runtime.ll."""

    hash: int
    worlds: int
    length: int
    group: int
    job: int
    threads: int
    scratch_bytes: int
    is_long: bool

    def as_array(self) -> np.ndarray:
        return np.array(self, np.int64)


def count_cores() -> int:
    """Those that this process may run on, and has the quota for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cgroups.cpu_quota()))


def describe_processor() -> str:
    target = machine.host()
    return f"up to {count_cores()} cores ({target.cpu}) with {target.width} worlds to a vector"


def prepare(call: Call, worlds: int, cores: int) -> tuple[runtime.Kernel, Launch]:
    """Compile the call, and plan it for at most `cores` threads. Raises `Unsupported`."""
    target = machine.host()
    if call.program.has_doubles and target.width > 4:  # or each value would need two registers
        target = target._replace(width=target.width // 2)
    compiled, key = _compiled.setdefault(call.program, {}), (target, call.is_shared, call.is_wanted)
    if key not in compiled:
        compiled[key] = _load(call, target)
    kernel, source = compiled[key]

    blocks, length = -(-worlds // target.width), call.length or _EPISODE
    work = blocks * length * source.work
    threads = max(1, min(cores, blocks, work // _WORK_FOR_A_THREAD))
    job = -(-blocks // (threads * _JOBS_FOR_A_THREAD if threads > 1 else 1))
    group = min(job, _GROUP_WORLDS // target.width, _GROUP_BYTES // max(source.block_bytes, 1))
    group = max(group, 1) if length > 1 and call.length else 1
    scratch_bytes = source.scratch_bytes + group * source.block_bytes + 64  # with room to align
    sizes = group * target.width, job * target.width
    is_long = call.length is None or work > _LONG_WORK
    runtime.get().listener.listen()
    return kernel, Launch(kernel.hash, worlds, length, *sizes, threads, scratch_bytes, is_long)


def _load(call: Call, target: machine.Target) -> tuple[runtime.Kernel, driver.Source]:
    program = call.program
    key: object
    key = program.digest, program.num_carried, call.is_shared, call.is_wanted, call.length is None
    key = key if program.is_cached else None
    return load(key, target, lambda: driver.generate(call, target.width))


def load(
    key: object, target: machine.Target, generate: Callable[[], driver.Source]
) -> tuple[runtime.Kernel, driver.Source]:
    """From the disk cache if there is a `key`, or else by compiling. The source has no text."""
    entry = cache.read((key, target)) if key else None
    if entry is None:
        text, *sizes = generate()
        entry = _SIZES.pack(*sizes) + _assemble(text, target)
        if key:
            cache.write((key, target), entry)
    return runtime.get().load(entry[_SIZES.size :]), driver.Source("", *_SIZES.unpack_from(entry))


@functools.lru_cache(16)  # calls that differ in batch shape or length give the same text
def _assemble(text: str, target: machine.Target) -> bytes:
    return machine.assemble(text, target)


def bind(kernel: runtime.Kernel, plan: Launch, arrays: Sequence[np.ndarray]) -> Callable[[], None]:
    """A function that runs the kernel on the caller's thread, with `arrays` as its buffers."""
    assert all(array.flags.c_contiguous for array in arrays)
    pointers = np.array([array.ctypes.data for array in arrays], np.uintp)
    owned = plan.as_array(), pointers, np.empty(plan.scratch_bytes, np.uint8)
    run = functools.partial(
        runtime.get().run, kernel.entry, *(x.ctypes.data for x in owned), plan.worlds
    )

    def run_whole() -> None:
        if run():
            raise KeyboardInterrupt

    run_whole.keeps_alive = kernel, owned, arrays  # type: ignore[attr-defined]
    return run_whole
