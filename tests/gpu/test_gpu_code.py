"""NVIDIA's assembler and XLA's GPU compiler take what jvec makes. Nothing here runs on a GPU."""

import re

import jax
import jax.numpy as jnp
import pytest
from launches import LENGTH, count_rollout, recorded_ptx

import jvec
from jvec._kernel.cuda.launch import FFI_TARGET

from gpu_compiler import assemble, compile_for_h100, count_launches


@pytest.mark.parametrize("id", ["CartPole-v1", "MinAtar/Breakout-v1", "Othello-v0", "Hopper-v5"])
def test_a_rollout_is_one_launch(id):
    with recorded_ptx() as texts:
        assert count_rollout(id, "kernel") == (1, 0, 0)
    assert ".extern" not in texts[0]
    for architecture in ("sm_80", "sm_90"):
        assembled = assemble(texts[0], architecture)
        assert id == "Hopper-v5" or assembled.spilled_bytes == 0
        assert id != "CartPole-v1" or assembled.stack_bytes == 0  # all in registers


def test_the_mathematical_library_is_linked():
    def policy(key, obs):
        return jnp.arctan2(obs[:1], obs[1]) ** obs[2]

    env = jvec.make("Pendulum-v1")
    with jax.enable_x64(True), recorded_ptx() as texts:
        compile_for_h100(
            lambda keys: jvec.evaluate(env, policy, keys, backend="kernel"), jnp.arange(70)
        )
    assert "__nv_atan2" in texts[0]
    assert assemble(texts[0], "sm_90").registers > 0


def test_with_a_network_the_step_is_a_kernel():
    learner = jvec.learn.make("CartPole-v1", backend="kernel", rollout_length=7, minibatches=1)
    with recorded_ptx() as texts:
        program = compile_for_h100(type(learner).collect, learner, jax.eval_shape(learner.init, 0))
    assert texts
    assert program.count(f'custom_call_target="{FFI_TARGET}"') == 1 + 7  # and one to observe first
    counts = count_launches(program)
    assert counts.synchronised == 0
    assert counts.kernels <= 10 * 7  # three more a step if sampling does not fuse


def test_words_are_moved_whole_and_wide_rows_through_shared_memory():
    with recorded_ptx() as texts:
        count_rollout("Othello-v0", "kernel")
    assert len(re.findall(r"\s(?:ld|st)\.", texts[0])) < 700  # byte by byte, they are over 1,400
    assert "st.shared" in texts[0]


@pytest.mark.parametrize(("id", "most"), [("CartPole-v1", 4), ("MinAtar/Breakout-v1", 5)])
def test_xlas_own_steps_are_few_launches(id, most):
    counts = count_rollout(id, "xla")
    assert counts.synchronised == 0
    assert 1 <= counts.launches / LENGTH <= most
