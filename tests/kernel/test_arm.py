"""Kernels for 64-bit Arm, run under qemu. It needs Debian's qemu-user and gcc-aarch64-linux-gnu."""

import itertools
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import jvec
from jvec._core.engine import rollout as engine
from jvec._kernel import primitive
from jvec._kernel.cpu import driver, launch, machine, runtime

pytestmark = pytest.mark.slow

ARM = machine.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4)
WORLDS, LENGTH = 37, 20


@pytest.fixture(scope="module")
def arm_runtime(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "runtime.o"
    path.write_bytes(machine.assemble(runtime.source(ARM), ARM))
    return path


def rollout_call(env, state, monkeypatch):
    """A rollout's kernel call, its inputs, and the results of this machine's own kernel."""
    calls, bind = [], primitive.kernel_p.bind

    def run(state):
        jvec.rollout(env, jvec.random_policy(env), state, LENGTH, backend="kernel")
        return calls[-1][1:]

    def record(*operands, call, **options):
        results = bind(*operands, call=call, **options)
        calls.append((call, operands[: len(call.is_shared)], results))
        return results

    monkeypatch.setattr(primitive.kernel_p, "bind", record)
    monkeypatch.setattr(
        engine, "_rollout", engine._rollout.__wrapped__
    )  # so that tracers can leave
    inputs, results = jax.device_get(jax.jit(run)(state))
    # Which resets have been drawn ahead depends on the vectors' width, and rollout drops those.
    call = calls[-1][0]
    drawn_ahead = range(len(jax.tree.leaves(state)), call.program.num_carried)
    is_wanted = tuple(i not in drawn_ahead for i in range(len(results)))
    return call._replace(is_wanted=is_wanted), inputs, list(itertools.compress(results, is_wanted))


@pytest.mark.parametrize(
    "id",
    [
        "Pendulum-v1",
        "MPE/simple_formation_v2",
        "MinAtar/Breakout-v1",
        "Othello-v0",
        "InvertedPendulum-v5",
    ],
)
def test_arm_gives_the_bits_of_this_processor(id, arm_runtime, tmp_path, monkeypatch):
    env = jvec.make(id, max_steps=9)
    call, inputs, expected = rollout_call(env, jvec.reset(env, 0, WORLDS), monkeypatch)
    source = driver.generate(call, ARM.width)
    (tmp_path / "kernel.o").write_bytes(machine.assemble(source.text, ARM))
    main = Path(__file__).with_name("arm_main.c")
    link = ["aarch64-linux-gnu-gcc", "-static", main, "kernel.o", arm_runtime, "-lm"]
    subprocess.run(link, cwd=tmp_path, check=True)

    scratch_bytes = source.scratch_bytes + 2 * source.block_bytes + 64
    plan = launch.Launch(0, WORLDS, LENGTH, 2 * ARM.width, WORLDS, 1, scratch_bytes, False)
    buffers = plan.as_array(), *inputs, *map(np.zeros_like, expected)
    given = b"".join(np.int64(x.nbytes).tobytes() + x.tobytes() for x in buffers)
    got = subprocess.check_output(["qemu-aarch64", "a.out"], input=given, cwd=tmp_path, timeout=60)
    assert got == b"".join(x.tobytes() for x in (*inputs, *expected))
