"""Run jvec's policies on simulators that JAX cannot trace. Unlike the core, this is impure."""

from jvec.interop.host._env import HostEnv
from jvec.interop.host._pool import Pool
from jvec.interop.host._workers import SimulatorError

__all__ = ["HostEnv", "Pool", "SimulatorError"]
