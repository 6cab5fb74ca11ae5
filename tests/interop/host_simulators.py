"""Simulators for the tests of pools. Workers import this module, so it imports no JAX."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces


class Tally(gymnasium.Env):
    """Observes its steps and the sum of its actions. It falls once that sum reaches 5.

    It reuses its buffer, as engines do, and at step 4 it says truncated even if it has fallen.
    """

    observation_space = spaces.Box(0, 100, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, index):
        self.index, self.obs = index, np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = 0
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.obs += (1, action)
        return self.obs, 0.5 + action, self.obs[1] >= 5, self.obs[0] >= 4, self.info()

    def info(self):
        return {"index": self.index, "pid": os.getpid(), "has_jax": "jax" in sys.modules}


class Nested(gymnasium.Env):
    """Observes noise and its last action, in every kind of space, with keys out of order."""

    def __init__(self, index):
        self.index = index
        self.action_space = spaces.Dict(
            [
                ("turn", spaces.Discrete(3, start=-1)),
                ("push", spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Box(1, 2, ())])),
                ("keys", spaces.MultiBinary(3)),
                ("dials", spaces.MultiDiscrete([2, 5])),
            ]
        )
        noise = [spaces.Box(0, 255, (5, 3), np.uint8), spaces.Box(0, 1, (2,), np.float64)]
        self.observation_space = spaces.Dict(
            [("noise", spaces.Tuple(noise)), ("echo", self.action_space)]
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space.seed(int(self.np_random.integers(1000)))
        return self.observe(self.action_space.sample()), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        info = {"index": self.index, "pid": os.getpid(), "has_jax": "jax" in sys.modules}
        draws = self.np_random.random(3)
        return self.observe(action), draws[0], draws[1] < 0.2, draws[2] < 0.2, info

    def observe(self, action):
        image = self.np_random.integers(256, size=(5, 3), dtype=np.uint8)
        return {"noise": (image, self.np_random.random(2)), "echo": action}


class Logged(Tally):
    """Writes each seed down. Seed 0's first step waits until `waits_for` seeds have begun."""

    def __init__(self, index, log, waits_for):
        super().__init__(index)
        self.log, self.waits_for = log, waits_for

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        with self.log.open("a") as file:
            file.write(f"{self.index} {seed}\n")
        return super().reset(seed=seed)

    def step(self, action):
        while self.seed == 0 and len(self.log.read_text().splitlines()) < self.waits_for:
            time.sleep(0.02)
        return super().step(action)


class Faulty(Tally):
    """Starts an engine that it never stops. World 1 does `fault` in the method `place`.

    The folder gets a file for each process started, each world closed, and the fault.
    """

    def __init__(self, index, folder, place=None, fault=None):
        super().__init__(index)
        self.folder, self.place, self.fault = folder, place, fault
        if multiprocessing.parent_process():
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            self.engine = subprocess.Popen(["sleep", "300"], start_new_session=place != "factory")
            for process in [psutil.Process(), *psutil.Process().children()]:
                (folder / f"process {process.pid} {process.create_time()}").touch()
        self.maybe_fail("factory")

    def reset(self, *, seed=None, options=None):
        self.maybe_fail("reset")
        return super().reset(seed=seed)

    def step(self, action):
        self.maybe_fail("step")
        return super().step(action)

    def close(self):
        self.maybe_fail("close")
        (self.folder / f"closed {self.index}").touch()

    def maybe_fail(self, place):
        if (self.index, place) == (1, self.place):
            (self.folder / "fault").touch()
            FAULTS[self.fault]()


class EngineError(Exception):
    """Its two arguments keep it from being unpickled."""

    def __init__(self, part, state):
        super().__init__(f"{part} is {state}")


def _raise():
    raise EngineError("the engine", "on fire")


def _hang():
    """As a stuck engine would: deaf to polite signals, and holding the interpreter's lock."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.PyDLL(None).sleep(300)


FAULTS = {
    "raise": _raise,
    "exit": lambda: os._exit(3),
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": _hang,
}
