"""`jvec bench --verify --import tests/rehearsal.py` runs the GPU's code, on the mock driver.

It also has environments that go wrong as a new card might.
"""

import ctypes
import os

import jvec
from jvec._core.engine import backends
from jvec._kernel import primitive

import cuda_emulator

primitive.TARGETS["cpu"], backends.is_on_accelerator = cuda_emulator.prepare, lambda: True


class Crashes(jvec.envs.Catch):
    def step(self, key, world, action):
        os.abort()


class Refused(jvec.envs.Catch):
    def step(self, key, world, action):
        ctypes.c_int.in_dll(cuda_emulator.driver(), "next_status").value = 701
        return super().step(key, world, action)
