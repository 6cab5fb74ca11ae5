"""The GPU's per-thread code, run on the CPU. tests/gpu assembles it."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec._core.engine import backends
from jvec._kernel import Kernel
from jvec._kernel.cpu import machine, runtime
from jvec._kernel.cuda import launch

import cuda_emulator
from helpers import Squad, Walk, assert_same, play
from kernel_checks import kernel_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _threads():
    with cuda_emulator.emulated():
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


def test_with_a_network_each_step_is_one_launch_and_the_results_are_the_same():
    env, weights = (
        jvec.make("CartPole-v1", max_steps=5),
        jax.random.normal(jax.random.key(0), (4, 200)),
    )

    def run(length, state, backend="kernel"):
        def policy(key, obs):
            return (obs @ weights).max() > 0.1

        return jvec.rollout(env, policy, state, length, backend=backend)

    state, run = jvec.reset(env, 0, 35), jax.jit(run, static_argnums=(0, 2))
    assert run.lower(11, state).as_text().count(launch.FFI_TARGET) == 2  # one is before the loop
    assert_same(run(11, state), run(11, state, "xla"))
    assert_same(run(11, run(11, state)[0])[0], run(22, state)[0], 0)


def test_an_evaluation_with_a_network_observes_ahead_even_as_slots_take_new_seeds(monkeypatch):
    env, weights = jvec.make("CartPole-v1"), jax.random.normal(jax.random.key(0), (4, 200))

    def run():
        """The lengths, and the calls of a kernel in each loop that has any."""

        def policy(key, obs):
            return (obs @ weights)[::2].max() > (obs @ weights)[1::2].max()

        play = jax.jit(lambda: jvec.evaluate(env, policy, range(50), num_envs=8, backend="kernel"))
        loops = play.lower().as_text().split("stablehlo.while")
        return play().lengths, [count for x in loops if (count := x.count(launch.FFI_TARGET))]

    lengths, calls = run()
    monkeypatch.setattr(backends, "is_on_accelerator", lambda: False)
    wanted, calls_without = run()
    assert (calls, calls_without) == ([1, 1], [2])  # the first is before the loop over steps
    assert_same(lengths, wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("size", [4, 8, 12, 33, 144, 400])
def test_rows_of_any_width_in_buffers_that_are_aligned_only_to_their_elements(dtype, size):
    """A wide move from a wrong address would crash, on x86 as on a card."""
    worlds, row = 71, jax.ShapeDtypeStruct((size,), dtype)
    kernel = Kernel(lambda _, x, __: (None, x[::-1] + 1), "map", None, row)
    function = ctypes.c_void_p(cuda_emulator.load(kernel._call()))
    for shifts in (0, 0), (1, 0), (0, 1):
        given, made = (np.zeros(worlds * size + 65, dtype) for _ in shifts)
        starts = [
            -x.ctypes.data % 16 // x.itemsize + n
            for x, n in zip((given, made), shifts, strict=True)
        ]
        rows, results = (
            x[i : i + worlds * size] for x, i in zip((given, made), starts, strict=True)
        )
        rows[:] = np.random.default_rng(0).integers(0, 100, rows.size)
        values = np.array([rows.ctypes.data, results.ctypes.data, worlds, 1])
        parameters = (values.ctypes.data + np.array([0, 16, 24])).ctypes
        grid = 2, 1, 1, 64, 1, 1, 0, None
        assert cuda_emulator.driver().cuLaunchKernel(function, *grid, parameters, None) == 0
        np.testing.assert_array_equal(
            results.reshape(worlds, -1), rows.reshape(worlds, -1)[:, ::-1] + 1
        )
        assert np.count_nonzero(made) == results.size  # nothing was written beside them


@pytest.mark.parametrize(
    ("status", "name"), [(701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"), (12345, "an error")]
)
def test_a_refused_launch_gives_the_drivers_error(status, name):
    run = jax.jit(lambda: play(Walk(), 2, 3, backend="kernel")).lower().compile()
    ctypes.c_int.in_dll(cuda_emulator.driver(), "next_status").value = status
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=rf"launch a kernel with {name} \({status}\)"
    ):
        jax.block_until_ready(run())


def test_the_handler_tells_xla_that_it_may_be_recorded_in_a_cuda_graph():
    """The structs are XLA_FFI_Metadata, its extension, and the start of a call frame."""
    code = machine.assemble(launch.source(), machine.host())
    library, metadata = machine.Library(code, ["jvec_launch"]), np.zeros(7, np.int64)
    extension = np.array([32, 1, 0, metadata.ctypes.data])
    frame = np.array([168, extension.ctypes.data])
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(library.addresses["jvec_launch"])
    assert handler(frame.ctypes.data) is None
    assert metadata.view(np.int32)[6:9].tolist() == [0, 3, 1]  # the version, and the trait


def test_a_world_too_large_for_a_thread_is_refused():
    with pytest.raises(ValueError, match="a GPU's thread has room for 500 and 65,536"):
        in_kernel_for_cuda(jvec.make("Flocking-v0", num_agents=128))


def test_a_process_with_no_cpu_back_end(monkeypatch):
    """As with JAX_PLATFORMS=cuda."""

    def devices(backend=None, real=jax.devices):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return real(backend)

    monkeypatch.setattr(jax, "devices", devices)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(backends, "has_gpu", lambda: True)
    monkeypatch.setattr(runtime, "_make_runtime", runtime.Runtime)
    assert launch.FFI_TARGET in in_kernel_for_cuda(jvec.make("MountainCar-v0")).as_text()
    assert not kernel_of(jnp.sin, (jnp.zeros(3),)).suits_host((3,))


def in_kernel_for_cuda(env):
    return (
        jax.jit(lambda: play(env, 2, 3, backend="kernel"))
        .trace()
        .lower(lowering_platforms=("cuda",))
    )
