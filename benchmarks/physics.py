"""The MuJoCo tasks beside MuJoCo and its other front ends, as Markdown tables."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, Literal

import tyro

import jvec

from harness import Contender, median_ratio, print_heading, print_row, race

IDS = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5")
# One task stands for each of dm_control's models.
_DM_CONTROL = """acrobot-swingup ball_in_cup-catch cartpole-swingup cheetah-run finger-spin
fish-swim hopper-hop humanoid-walk manipulator-bring_ball pendulum-swingup point_mass-easy
reacher-easy swimmer-swimmer6 swimmer-swimmer15 walker-walk"""
SUITES = (
    *(id for id in jvec.list_envs() if id.startswith("Playground/")),
    *(f"dm_control/{task}-v0" for task in _DM_CONTROL.split()),
)
# MJX is far behind on a CPU, and slow to compile, so it runs only these.
ON_MJX = "Go1JoystickFlat", "G1Joystick", "cartpole", "cheetah", "walker"
LENGTH = 50

# Name, function in contenders/robots.py, peer, worlds, further arguments. jvec comes first.
Entry = tuple[str, str, str | None, int, dict[str, Any]]
RACES: dict[str, list[Entry]] = {
    "kernel": [
        ("jvec", "with_jvec", None, 1024, {"backend": "kernel"}),
        ("MuJoCo", "with_mujoco", "mujoco", 64, {}),
        ("EnvPool", "with_envpool", "envpool", 64, {}),
        ("Gymnasium", "with_gymnasium", "mujoco", 16, {"mode": "sync"}),
        ("Gymnasium", "with_gymnasium", "mujoco", 16, {"mode": "async"}),
    ],
    "robots": [
        ("jvec", "with_jvec", None, 1024, {"backend": "kernel"}),
        ("MuJoCo", "with_mujoco", None, 64, {}),
    ],
    "suites": [
        ("jvec", "with_jvec", None, 1024, {"backend": "kernel"}),
        ("MuJoCo", "with_mujoco", None, 64, {}),
        ("EnvPool", "with_envpool", "envpool", 64, {}),
        ("Playground's MJX", "with_playground", None, 32, {}),
    ],
    "xla": [
        ("jvec on XLA", "with_jvec", None, 32, {"backend": "xla"}),
        ("MJX", "with_mjx", "mujoco", 32, {}),
        ("Brax, generalized", "with_brax", "brax", 32, {"pipeline": "generalized"}),
        ("Brax, positional", "with_brax", "brax", 32, {"pipeline": "positional"}),
    ],
}
FIRST_ROLLOUT = """
import sys, time
started = time.perf_counter()
import jax, jvec
env = jvec.make(sys.argv[1])
imported = time.perf_counter()
jax.block_until_ready(jvec.rollout(env, jvec.random_policy(env), jvec.reset(env, 0, 64), 1))
print(imported - started, time.perf_counter() - imported)
"""


def main(
    table: Literal["kernel", "robots", "suites", "xla", "start"],
    /,
    ids: tuple[str, ...] = (),
    rounds: int = 7,
) -> None:
    """Measure one table.

    Args:
        table: `kernel` compares the kernel with simulators in C, and `robots` with MuJoCo alone.
            `suites` has the tasks of dm_control and Playground. `xla` compares the XLA path with
            simulators in JAX. `start` times the start of a process.
        ids: The tasks. For `robots` they may be MJCF files.
        rounds: Timed turns for each contender.
    """
    ids = ids or (SUITES if table == "suites" else IDS)
    if table == "start":
        time_starts(ids, rounds)
        return
    worlds = {name: count for name, _, _, count, _ in RACES[table]}
    print_heading("Task", *worlds)
    for id in ids:
        contenders = [
            Contender(name, f"robots:{how}", {"id": id, "worlds": n, "length": LENGTH} | more, peer)
            for name, how, peer, n, more in RACES[table]
            if how != "with_playground" or any(name in id for name in ON_MJX)
        ]
        results = race(contenders, rounds)
        times = {
            name: [s / worlds[name] / LENGTH for s in r.seconds] for name, r in results.items()
        }
        ours, cells = next(iter(times.values())), []
        for name, theirs in times.items():
            ratio = f" ({median_ratio(theirs, ours):.3g}x)" * (theirs is not ours)
            seconds = results[name].compile_seconds
            cells.append(
                f"{1 / median(theirs):,.0f}{ratio}" + f", {seconds:.1f} s" * (seconds > 0.1)
            )
        print_row(Path(id).name, *cells, *[""] * (len(worlds) - len(cells)))


def time_starts(ids: tuple[str, ...], rounds: int) -> None:
    """Seconds to import, and then to the first result of `reset` and `rollout`."""
    print_heading("Task", "Imports, s", "First process, s", "Later processes, s")
    for id in ids:
        with tempfile.TemporaryDirectory() as cache:
            command, variables = [sys.executable, "-c", FIRST_ROLLOUT, id], {"JVEC_CACHE": cache}
            runs = (
                subprocess.check_output(command, env=os.environ | variables)
                for _ in range(1 + rounds)
            )
            imports, (first, *later) = zip(*(map(float, run.split()) for run in runs), strict=True)
        print_row(id, *(f"{seconds:.1f}" for seconds in (median(imports), first, median(later))))


if __name__ == "__main__":
    tyro.cli(main)
