"""What a step costs on an H100, in launches, as XLA's GPU compiler makes it. It needs no GPU.

Run it with JAX_PLATFORMS=cpu, in the environment of `make test-gpu-code` with pgx added, and
gymnax 1.1 for `peers` or rejax for `update`.
"""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import tyro

import jvec
from jvec._kernel.cuda import launch

from contenders import training, with_jvec
from gpu_compiler import Counts, assemble, compile_for_h100, count_launches
from harness import print_heading, print_row

WORLDS, LENGTH = 4096, 128
RIVALS = {
    "CartPole-v1": {"gymnax": "CartPole-v1"},
    "Acrobot-v1": {"gymnax": "Acrobot-v1"},
    "MinAtar/Breakout-v1": {"gymnax": "Breakout-MinAtar", "pgx": "minatar-breakout"},
}


@contextlib.contextmanager
def recorded_ptx() -> Iterator[list[str]]:
    """The PTX of each kernel that is lowered inside."""
    texts, compile_ptx = list[str](), launch.compile_ptx

    def record(call: Any) -> str:
        texts.append(compile_ptx(call))
        return texts[-1]

    with mock.patch.object(launch, "compile_ptx", record):
        yield texts


def count_rollout(id: str, backend: str) -> Counts:
    return count_launches(compile_for_h100(*with_jvec.rollout(id, WORLDS, LENGTH, backend).program))


def peers() -> None:
    """Launches in each step of a rollout, beside the fewest of each rival's two forms."""
    print_heading(
        "Work", "Kernel", "XLA", "Of which copies", "Rival", "Its launches", "XLA / rival"
    )
    for id, rivals in RIVALS.items():
        kernel, ours = (count_rollout(id, backend) for backend in ("kernel", "xla"))
        for name, own_id in rivals.items():
            rollout = importlib.import_module(f"contenders.with_{name}").rollout
            forms = (rollout(own_id, WORLDS, length=LENGTH, draws_ahead=x) for x in (False, True))
            theirs = min(count_launches(compile_for_h100(*x.program)).launches for x in forms)
            each = (f"{x / LENGTH:.1f}" for x in (ours.launches, ours.copies))
            rival = name, f"{theirs / LENGTH:.1f}", f"{ours.launches / theirs:.2f}"
            print_row(id, f"{kernel.launches:.0f} / {LENGTH}", *each, *rival)


def update() -> None:
    """Launches in one update of PPO on CartPole."""
    print_heading("Learner", "Collecting, each step", "Whole update", "Synchronisations")
    for backend in ("kernel", "xla"):
        learner = jvec.learn.make("CartPole-v1", num_envs=WORLDS, backend=backend)
        state = jax.eval_shape(learner.init, 0)
        collect, whole = (
            count_launches(compile_for_h100(function, learner, state))
            for function in (type(learner).collect, type(learner).update)
        )
        print_row(backend, f"{collect.launches / LENGTH:.1f}", whole.launches, whole.synchronised)
    rival = count_launches(compile_for_h100(*training.with_rejax(WORLDS, LENGTH, 1).program))
    print_row("rejax", "", rival.launches, rival.synchronised)


def kernels(ids: tuple[str, ...] = (), /) -> None:
    """What `ptxas` makes of each rollout's kernel. By default, for one id of each class."""
    print_heading("Work", "Launches", "Registers, sm_80 : sm_90", "Spilled bytes", "Local bytes")
    for id in ids or {type(jvec.make(id)): id for id in jvec.list_envs()}.values():
        with recorded_ptx() as texts:
            counts = count_rollout(id, "kernel")
        old, new = (assemble(texts[-1], architecture) for architecture in ("sm_80", "sm_90"))
        print_row(id, counts.launches, *(f"{a:,} : {b:,}" for a, b in zip(old, new, strict=True)))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"peers": peers, "update": update, "kernels": kernels})
