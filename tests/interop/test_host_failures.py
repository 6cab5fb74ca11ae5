"""Whatever goes wrong, the error names the worker and no process is left.

Faults last for 300 s. No bound here is a speed target: each only tells an end from a hang.
"""

import contextlib
import functools
import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from host_simulators import EngineError, Faulty

from jvec.interop.host import Pool, SimulatorError

pytestmark = pytest.mark.slow

PATIENCE = 100  # seconds


def stay(key, obs):
    return 0


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def survivors(folder):
    found = []
    for path in folder.glob("process *"):
        _, pid, created = path.name.split()
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            is_same = abs(process.create_time() - float(created)) < 2
            if is_same and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def assert_nothing_is_left(folder):
    assert len(list(folder.glob("process *"))) >= 3  # a worker, its watchdog and its engine
    wait_until(lambda: not survivors(folder))


def closed_worlds(folder):
    return sorted(int(path.name.split()[1]) for path in folder.glob("closed *"))


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for process in survivors(tmp_path):  # of a test that failed
        process.kill()


def faulty_pool(folder, place=None, fault=None, num_envs=2, workers=2, **options):
    factory = functools.partial(Faulty, folder=folder, place=place, fault=fault)
    return Pool(factory, num_envs, workers, **options)


def live_a_life(*arguments, evaluates=False, **options):
    """With no `with`, so that a failure has to clean up by itself."""
    pool = faulty_pool(*arguments, **options)
    if evaluates:
        pool.evaluate(stay, range(9))
    pool.reset(0)
    pool.rollout(stay, 2)
    pool.close()


@pytest.mark.parametrize(
    ("place", "fault", "options", "message"),
    [
        ("factory", "raise", {}, "raised EngineError.*on fire.* while making world 1"),
        ("step", "raise", {}, "(?s:raised .* while stepping world 1.*Traceback.*in maybe_fail)"),
        ("close", "raise", {}, "raised .* while closing world 1"),
        ("factory", "exit", {}, r"died while starting \(exit code 3\)"),
        ("reset", "die", {}, r"died while resetting \(signal 9"),
        ("step", "die", {"evaluates": True}, "died while stepping"),
        ("step", "hang", {"timeout": 5}, "hung while stepping.* 5 s.* pool's timeout"),
    ],
)
def test_a_failing_worker_is_named_and_nothing_is_left(folder, place, fault, options, message):
    started = time.monotonic()
    with pytest.raises(SimulatorError, match=rf"^worker 1 \(world 1\) {message}") as failure:
        live_a_life(folder, place, fault, **options)
    assert time.monotonic() - started < PATIENCE
    assert_nothing_is_left(folder)
    del failure  # until now, its traceback kept the pool from being collected


def test_a_factory_that_hangs_is_named(folder):
    with pytest.raises(SimulatorError, match=r"worker 0 \(worlds 0 to 1\) hung.*start_timeout"):
        faulty_pool(folder, "factory", "hang", workers=1, start_timeout=4)
    assert_nothing_is_left(folder)


def test_a_worker_interrupted_while_idle_is_named(folder):
    pool = faulty_pool(folder, workers=1)
    (worker,) = (each for each in survivors(folder) if each.ppid() == os.getpid())
    worker.send_signal(signal.SIGINT)
    wait_until(lambda: closed_worlds(folder) == [0, 1])
    with pytest.raises(SimulatorError, match=r"worker 0 \(worlds 0 to 1\) died"):
        pool.reset(0)
    assert_nothing_is_left(folder)


@pytest.mark.parametrize(
    ("place", "closed"),
    [("factory", [0]), ("reset", [0, 1, 2]), ("step", [0, 1, 2]), ("close", [0, 2])],
)
def test_in_process_the_world_is_named_and_the_rest_are_closed(folder, place, closed):
    with pytest.raises(SimulatorError, match=r"on fire.* world 1") as failure:
        live_a_life(folder, place, "raise", num_envs=3, workers=0)
    assert isinstance(failure.value.__cause__, EngineError)
    assert closed_worlds(folder) == closed


def test_a_failure_to_close_does_not_hide_the_users_error(folder):
    with pytest.raises(KeyError), faulty_pool(folder, "close", "raise", workers=0):
        raise KeyError


def test_closing_closes_every_world_and_is_final(folder):
    with faulty_pool(folder, num_envs=3, workers=1) as pool:
        assert len(survivors(folder)) == 5
    assert closed_worlds(folder) == [0, 1, 2]
    assert_nothing_is_left(folder)
    pool.close()
    with pytest.raises(RuntimeError, match="closed"):
        pool.reset(0)


def test_a_forgotten_pool_closes_itself(folder):
    faulty_pool(folder, workers=1)
    gc.collect()
    assert closed_worlds(folder) == [0, 1]
    assert_nothing_is_left(folder)


# It has no `if __name__ == "__main__"`, defines its simulator itself, and never closes its pools.
SCRIPT = """
import os, signal, sys, time
from pathlib import Path
from host_simulators import Faulty
from jvec.interop.host import Pool

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
os.register_at_fork(before=lambda: Path("forked").touch())

class Mine(Faulty):
    def __init__(self, index):
        super().__init__(index, Path("hung"), "reset", "hang")

idle = Pool(lambda index: Faulty(index, Path("idle")), 1, 1)
try:
    Pool(Mine, 2, 1, timeout=None).reset(0)
except KeyboardInterrupt:
    idle.reset(0)  # Ctrl-C passed its worker by
    print("interrupted")
"""


@pytest.mark.parametrize("ending", ["Ctrl-C", "killed"])
def test_no_process_outlives_the_parent(tmp_path, ending):
    hung, idle = tmp_path / "hung", tmp_path / "idle"
    hung.mkdir()
    idle.mkdir()
    (tmp_path / "script.py").write_text(SCRIPT)
    path = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])])
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        try:
            wait_until(lambda: (hung / "fault").exists() or parent.poll() is not None)
            assert parent.poll() is None
            if ending == "Ctrl-C":
                os.killpg(parent.pid, signal.SIGINT)  # as a terminal does
                assert parent.communicate(timeout=PATIENCE)[0] == "interrupted\n"
                assert parent.returncode == 0
        finally:
            parent.kill()
    assert_nothing_is_left(hung)
    assert_nothing_is_left(idle)
    assert closed_worlds(idle) == [0]
    assert not (tmp_path / "forked").exists()
