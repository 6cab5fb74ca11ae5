import gc
import os
import signal
from unittest import mock

import jax
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_num_cpu_devices", 8)  # simulated, for the tests of sharding
gc.set_threshold(100_000, 20, 100)  # tracing makes many objects, and few of them are garbage
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--quick-compiles",
        action="store_true",
        help="halve compile times, which are most of a test's, by making slower machine code",
    )


def pytest_configure(config):
    # Workers, stages and the processes that tests start all compile many of the same programs.
    cache = {
        "jax_compilation_cache_dir": str(config.rootpath / "build/jax-cache"),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    os.environ["JVEC_CACHE"] = str(config.rootpath / "build/kernel-cache")
    os.environ["JVEC_VERIFY"] = "1"  # check every kernel's IR after each pass
    os.environ["XDG_STATE_HOME"] = str(config.rootpath / "build/state")  # not the real home
    for name, value in cache.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    if config.getoption("--quick-compiles"):
        jax.config.update("jax_disable_most_optimizations", True)
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for the processes that tests start
        if jax.__version_info__ < (0, 11):  # XLA aborts on a flag that it has dropped
            flags = os.environ.get("XLA_FLAGS", "")
            os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_use_fusion_emitters=false".strip()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    """Each program maps memory, and a process may hold only so many mappings."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True, scope="module")
def _forget_registered_ids():
    """Other modules expect the built-in ids alone."""
    from jvec._core.world import registry  # only now, as `pytest_configure` sets its variables

    with mock.patch.dict(registry._entries()):
        yield
