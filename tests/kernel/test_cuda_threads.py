"""The GPU's per-thread code, run on the CPU. tests/gpu assembles it."""

import json

import jax
import jax.numpy as jnp
import pytest

import jvec
from jvec._cli import main
from jvec._kernel.cuda import launch

from cuda_emulator import emulated
from helpers import Squad, Walk, assert_same, play

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _threads():
    with emulated():
        yield


@pytest.mark.parametrize("worlds", [1, 33, 2**14 + 5])
def test_batches_that_do_not_fill_a_block(worlds):
    def run(backend):
        return play(Walk(), 7, worlds, backend=backend)

    assert launch.FFI_TARGET in jax.jit(run, static_argnums=0).lower("kernel").as_text()
    assert_same(run("kernel"), run("xla"))


@pytest.mark.parametrize("id", ["InvertedDoublePendulum-v5", "Ant-v5"])
def test_physics(id):
    """test_environments.py has the other families."""
    assert_same(*(play(jvec.make(id), 2, 5, backend=each) for each in ("kernel", "xla")), 1e-3)


def test_step_evaluate_and_parameters_for_each_world():
    def run(scale, backend):
        env, state = Walk(scale=scale), jvec.reset(Walk(), 0, (2, 5))
        stepped = jvec.step(env, state, jnp.ones((2, 5, 3)), backend=backend)
        return stepped, jvec.evaluate(env, jvec.random_policy(env), range(37), backend=backend)

    mapped = jax.jit(jax.vmap(run, (0, None)), static_argnums=1)
    assert_same(*(mapped(jnp.array([0.5, 3.0]), backend) for backend in ("kernel", "xla")))
    assert_same(*(play(Squad(), 9, 3, backend=backend) for backend in ("kernel", "xla")))


def test_lowering_for_cuda_needs_no_cuda_and_is_opted_into():
    def lowered(backend, platform="cuda"):
        traced = jax.jit(lambda: play(jvec.make("CartPole-v1"), 9, 64, backend=backend)).trace()
        return traced.lower(lowering_platforms=(platform,)).as_text()

    assert lowered("kernel").count(launch.FFI_TARGET) == 1
    assert "custom_call" not in lowered("auto") + lowered("kernel", "tpu")


def test_verify_writes_a_report_and_notices_a_wrong_kernel(tmp_path, monkeypatch, capsys):
    command = ["bench", "Catch-v0", "--verify", "--batch-sizes", "8", "--repeats", "1", "--report"]
    main([*command, str(tmp_path / "good.json")])
    (row,) = json.loads((tmp_path / "good.json").read_text())["results"]
    assert (row["agrees"], row["worst_error"], row["kernel"]["steps_per_second"] > 0) == (
        True,
        0,
        True,
    )

    def skewed(*arguments, backend, rollout=jvec.rollout, **options):
        state, traj = rollout(*arguments, backend=backend, **options)
        return state.replace(episode_return=state.episode_return + (backend == "xla")), traj

    monkeypatch.setattr(jvec, "rollout", skewed)
    for cause in ("do not agree on Catch-v0", "bad.json exists"):
        with pytest.raises(SystemExit) as raised:
            main([*command, str(tmp_path / "bad.json")])
        assert cause in capsys.readouterr().err + str(raised.value)
