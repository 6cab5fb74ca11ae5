"""Compiling for an H100 without one, and reading the result. It needs `JAX_PLATFORMS=cpu`."""

import collections
import functools
import importlib.util
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies

# The published figures of the SXM card with 80 GB, under the names of XLA's GpuDeviceInfoProto.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 80 * 10**9,
    "memory_bandwidth": 3350 * 10**9,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 }",
}
_LAUNCHED = r" (fusion|custom-call|copy|sort|while|conditional|call|[a-z-]+-start)\("


@functools.cache
def _card() -> Any:
    facts = " ".join(f"{name}: {value}" for name, value in _H100.items())
    config = (
        f'gpu_device_info {{ {facts} }} platform_name: "CUDA" dnn_version_info {{ major: 9 }} '
        'device_description_str: "NVIDIA H100"'
    )
    topology = topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1")
    return jax.sharding.NamedSharding(jax.sharding.Mesh(topology.devices[:1], "card"), jax.P())


def compile_for_h100(function: Callable[..., Any], *arguments: Any) -> str:
    """The optimised program, as text."""

    def on_card(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_card())

    shapes = jax.tree.map(on_card, jax.eval_shape(lambda: arguments))
    with mock.patch("jvec._core.engine.backends.is_on_accelerator", return_value=True):
        return jax.jit(function).lower(*shapes).compile().as_text() or ""


class Counts(NamedTuple):
    kernels: float
    copies: float
    synchronised: int
    """Branches and loops that depend on data, for which the host must wait."""

    @property
    def launches(self) -> float:
        return self.kernels + self.copies


def count_launches(program: str) -> Counts:
    """In one call. A loop of unknown length counts once, as does each side of a branch."""
    blocks = re.findall(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", program, re.S | re.M)
    bodies = {name: body for _, name, body in blocks}

    def count(name: str) -> collections.Counter[str]:
        total = collections.Counter[str]()
        for line in bodies[name].splitlines():
            if not (found := re.search(_LAUNCHED, line)):
                continue
            if found[1] not in ("while", "conditional", "call", "async-start"):
                total["copies" if found[1].startswith("copy") else "kernels"] += 1
                continue
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            total["synchronised"] += found[1] in ("while", "conditional") and not trips
            called = re.findall(r"(?:body|to_apply|calls|_computations?)=(\{.*?\}|%[\w.\-]+)", line)
            for inner in re.findall(r"%([\w.\-]+)", " ".join(called)):
                total.update(
                    {k: n * int(trips[1] if trips else 1) for k, n in count(inner).items()}
                )
        return total

    total = count(next(name for entry, name, _ in blocks if entry))
    return Counts(total["kernels"], total["copies"], total["synchronised"])


class Assembled(NamedTuple):
    registers: int
    spilled_bytes: int
    stack_bytes: int
    """Local memory of each thread, spills included."""


def assemble(ptx: str, architecture: str) -> Assembled:
    """By NVIDIA's `ptxas`, from the package nvidia-cuda-nvcc."""
    package: Any = importlib.util.find_spec("nvidia")
    tools = (Path(folder).glob("*/bin/ptxas") for folder in package.submodule_search_locations)
    ptxas = next(path for found in tools for path in found)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [str(ptxas), "-v", f"-arch={architecture}", "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"ptxas failed: {done.stderr}")
    patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"
    return Assembled(*(max(map(int, re.findall(x, done.stderr))) for x in patterns))
