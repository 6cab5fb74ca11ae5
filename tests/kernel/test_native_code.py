"""Processors, threads, processes, bounds and the lifetime of machine code."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

import jvec
from jvec._kernel import Kernel
from jvec._kernel.cpu import launch, machine, runtime
from jvec._kernel.dense import emitter
from jvec._kernel.dense.stack import LayerShape, Stack

from helpers import assert_same
from kernel_checks import assert_close, in_kernel, kernel_of, narrower

pytestmark = pytest.mark.slow

IDS = ["Pendulum-v1", "MPE/simple_formation_v2", "MinAtar/Breakout-v1"]


def player(env, length, worlds):
    """A function that compiles and runs a rollout and an evaluation. They are traced only once."""
    policy, state = jvec.random_policy(env), jvec.reset(env, 0, worlds)

    def both(state):
        return jvec.rollout(env, policy, state, length), jvec.evaluate(env, policy, range(worlds))

    return lambda: jax.jit(lambda state: both(state))(state)


@pytest.mark.parametrize("id", IDS)
def test_narrower_vectors_give_the_same_bits(id, monkeypatch):
    run = player(jvec.make(id, max_steps=9), 20, 37)
    expected = run()
    for target in narrower(8), narrower(4):
        monkeypatch.setattr(machine, "host", lambda target=target: target)
        assert_same(run(), expected, 0)


def test_thread_count_changes_no_bit(monkeypatch):
    run, prepare, planned = (
        player(jvec.make("Acrobot-v1", max_steps=20), 50, 1001),
        launch.prepare,
        [],
    )

    def noted(*arguments):
        kernel, plan = prepare(*arguments)
        planned.append(plan.threads)
        return kernel, plan

    expected = run()
    monkeypatch.setattr(launch, "prepare", noted)
    monkeypatch.setattr(launch, "_WORK_FOR_A_THREAD", 1)
    for threads in (1, 3, 50):
        monkeypatch.setattr(launch, "count_cores", lambda threads=threads: threads)
        assert_same(run(), expected, 0)
    assert planned == [1, 1, 3, 3, 50, 50]


def test_a_small_batch_takes_no_other_thread():
    kernel = kernel_of(jnp.sin, (np.zeros(1, np.float32),))
    assert kernel.suits_host((64,))
    assert kernel.suits_host((10**7,)) == (launch.count_cores() == 1)


def fenced(array, side):
    """A copy that touches an inaccessible page, so that one byte too far is a crash."""
    page = mmap.PAGESIZE
    inside = -(-array.nbytes // page) * page
    pages = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for start in (0, page + inside):
        address = ctypes.c_void_p(pages.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if side == "before" else page + inside - array.nbytes
    copy = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_no_buffer_is_overrun(dtype):
    sizes = (1, 3, 8, 9, 13, 16, 21, 64, 77)
    table = np.arange(99).astype(dtype)

    def rows(table, index):
        return [table[index + jnp.arange(size)] for size in sizes]

    like = jax.ShapeDtypeStruct((), np.int32)
    kernel = Kernel(lambda table, index, _: (None, rows(table, index)), "map", table, like)
    for worlds in (1, 16, 35):
        indices = np.resize(np.array([3, 98, 2**31 - 90, -(2**31), -100], np.int32), worlds)
        expected = jax.vmap(rows, (None, 0))(jnp.asarray(table), indices)
        for side in ("before", "after"):
            outputs = [fenced(np.zeros((worlds, size), dtype), side) for size in sizes]
            kernel.on_host((worlds,), fenced(table, side), fenced(indices, side), outputs)()
            assert_close(outputs, expected)


@pytest.mark.parametrize("side", ["before", "after"])
def test_no_buffer_of_a_dense_kernel_is_overrun(side):
    stack = Stack((LayerShape(3, 21, "swish", True), LayerShape(21, 7, "tanh", False)))
    rng, members, rows = np.random.default_rng(0), 2, 301

    def draw(*shape):
        return fenced(rng.normal(size=(members, *shape)).astype("f"), side)

    x, given, result = draw(rows, 3), draw(rows, 7), draw(rows, 3)
    weights = [draw(m, n) if m > 1 else draw(n) for m, n in stack.weight_shapes]
    kept = [draw(rows, width) for width in stack.kept_widths]
    forward = emitter.prepare(emitter.Forward(stack, keeps=True), members, rows, 1)
    launch.bind(forward.kernel, forward.launch, [x, *weights, *kept])()
    backward = emitter.prepare(emitter.Backward(stack, True, True), members, rows, 1)
    shares = draw(backward.shares, stack.num_weights)
    launch.bind(backward.kernel, backward.launch, [x, *weights, *kept, given, result, shares])()

    y, pull_back = jax.vjp(stack.apply, x, *weights)
    of_x, *of_weights = pull_back(given)
    of_weights = np.concatenate([each.reshape(members, -1) for each in of_weights], 1)
    assert_same((kept[-1], result, shares.sum(1)), (y, of_x, of_weights), 2e-4)


def test_python_threads_compile_and_run_at_once():
    def run(i):
        env = jvec.make("CartPole-v1")
        policy, state = jvec.random_policy(env), jvec.reset(env, 0, 2000)
        return [jvec.rollout(env, policy, state, 30 + i % 3)[1].obs[:30] for _ in range(5)]

    with ThreadPoolExecutor(6) as pool:
        first, *others = (obs for results in pool.map(run, range(6)) for obs in results)
    for obs in others:
        np.testing.assert_array_equal(obs, first)


def returns():
    env = jvec.make("CartPole-v1")
    assert jvec.explain(env).startswith("kernel")
    return jvec.evaluate(env, jvec.random_policy(env), range(50)).returns.tolist()


def test_a_spawned_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(returns).result(120) == returns()


def run_python(program, *arguments, **variables):
    command, environment = [sys.executable, "-c", program, *arguments], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


ROLLOUT = """
import pathlib, pickle, sys, jax, jvec
from jax.experimental import serialize_executable
env, saved, events = jvec.make("CartPole-v1"), pathlib.Path(sys.argv[1]), []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
state = jvec.reset(env, 0, 20)
if saved.exists():
    jvec.explain(env)
    try:
        serialize_executable.deserialize_and_load(*pickle.loads(saved.read_bytes()))(state)
    except jax.errors.JaxRuntimeError as error:
        print(error, file=sys.stderr)
run = jax.jit(lambda state: jvec.rollout(env, jvec.random_policy(env), state, 50)[1].obs)
run = run.lower(state).compile()
saved.write_bytes(pickle.dumps(serialize_executable.serialize(run)))
print(float(run(state).sum(axis=0)[7, 2]), any("cache_misses" in event for event in events))
"""


def test_another_process_can_use_the_persistent_cache_but_not_an_executable(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    cold, warm = (run_python(ROLLOUT, str(tmp_path / "program"), **cache) for _ in range(2))
    total, missed = cold.stdout.split()
    assert (missed, warm.stdout.split()) == ("True", [total, "False"])
    assert "a kernel runs only in the process that compiled it" in warm.stderr


def forget():
    jax.clear_caches()
    gc.collect()
    return runtime.get().unload_unused()


def test_code_lives_as_long_as_its_executable():
    x, before = np.arange(40, dtype=np.int32), forget()
    compiled = jax.jit(lambda x: in_kernel(lambda x: x * 12345, x)).lower(x).compile()
    executable = compiled.runtime_executable()  # XLA's own, without what JAX keeps beside it
    del compiled
    assert forget() == before + 1
    result = executable.execute_sharded([jnp.asarray(x)])
    np.testing.assert_array_equal(result.disassemble_into_single_device_arrays()[0][0], x * 12345)
    del executable, result
    assert forget() == before


def test_hundreds_of_compiles_leak_nothing():
    x, process = np.arange(20, dtype=np.int32), psutil.Process()

    def compile_many(factors):
        for factor in factors:
            assert in_kernel(lambda x, factor=factor: x * factor, x)[1] == factor
        return forget(), len(process.memory_maps(grouped=False)), process.memory_info().rss

    loaded, mappings, resident = compile_many(range(2, 62))
    for start in range(62, 242, 60):
        now = compile_many(range(start, start + 60))
    print(now[1] - mappings, now[2] - resident)
    assert now[0] == loaded
    assert now[1] < mappings + 45  # each kernel that stayed would hold two or more
    assert now[2] < resident + 9e6  # 50 kB for each


def test_code_loads_when_free_pages_are_far_apart():
    """Code reaches its constants by 32-bit offsets, so they must be mapped side by side."""
    program = """
import mmap
from jvec._kernel.cpu import machine, runtime
code = machine.assemble(runtime.source(machine.host()), machine.host())
page = lambda: mmap.mmap(-1, mmap.PAGESIZE)
filled = [page() for _ in range(20_000)]  # every gap that there was
apart = [(mmap.mmap(-1, 2**32 + mmap.PAGESIZE, mmap.MAP_PRIVATE, 0), page()) for _ in range(8)]
for _, gap in apart:
    gap.close()
machine.Library(code, ["jvec_run"])
"""
    assert run_python(program).returncode == 0
