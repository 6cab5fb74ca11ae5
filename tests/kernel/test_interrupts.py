"""Ctrl-C during a call. The long calls here would take hours, or never end."""

import faulthandler
import os
import signal
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jvec
from jvec._kernel import Kernel

from helpers import Counter, constant
from kernel_checks import in_kernel

LONG = 2**31 - 1
STAY = constant(0)


@pytest.fixture(autouse=True)
def _python_handles_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)  # rather than hang
    yield
    faulthandler.cancel_dump_traceback_later()
    signal.signal(signal.SIGINT, before)


def press_soon():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()


def assert_stops(call):
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        press_soon()
        jax.block_until_ready(call())


def count_down(n):
    """It never ends from an odd number."""
    return lax.while_loop(lambda c: c[0] != 0, lambda c: (c[0] - 2, c[1] + 1), (n, 0))[1]


def test_a_rollout_and_an_evaluation_stop_in_each_cell_of_a_notebook():
    env = Counter(max_steps=None)
    state = jvec.reset(env, 0, 50_000)
    calls = [
        lambda: jvec.rollout(env, STAY, state, LONG, record=lambda _: None),
        lambda: jvec.evaluate(env, STAY, range(50_000), step_cap=LONG),
    ]
    for call in calls:
        compiled = jax.jit(call).lower().compile()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as before each cell
        assert_stops(compiled)
    assert (jvec.rollout(env, STAY, state, 3)[0].world == 3).all()


def test_an_endless_loop_stops_and_its_results_cannot_be_read():
    def beside_a_product(n, matrix):  # whose cost makes JAX return before the call is over
        return in_kernel(count_down, n), matrix @ matrix

    even, matrix, kept = np.arange(0, 80, 2, np.int32), np.ones((99, 99), np.float32), []
    run = jax.jit(beside_a_product).lower(even, matrix).compile()
    assert_stops(lambda: kept.append(run(even + (even == 50), matrix)[0]) or kept)
    with pytest.raises(jax.errors.JaxRuntimeError, match="Ctrl-C stopped this call"):
        np.asarray(kept[0])
    np.testing.assert_array_equal(run(even, matrix)[0], even // 2)


def test_a_call_without_jax_stops():
    n, steps = np.ones(3, np.int32), np.zeros(3, np.int32)
    kernel = Kernel(lambda _, n, __: (None, count_down(n)), "map", None, jnp.int32(0))
    call = kernel.on_host((3,), None, n, steps)
    assert_stops(call)
    n[:] = 8
    call()
    assert steps.tolist() == [4, 4, 4]


def test_a_program_with_its_own_handler_keeps_its_results():
    pressed = []
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    n = np.full(1, 2**30, np.int32)
    run = jax.jit(lambda n: in_kernel(count_down, n)).lower(n).compile()
    press_soon()
    while not pressed:
        assert run(n)[0] == 2**29
