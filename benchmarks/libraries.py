"""Other libraries' environments in jvec and in their own loops, as a Markdown table.

It needs the packages of tests/neighbours/requirements.txt.
"""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import jax
import numpy as np
import tyro

import jvec

from contenders.compiled import compiled_work
from contenders.libraries import in_own_library
from contenders.with_jvec import keep
from harness import FRESH, HERE, median_ratio, print_heading, print_row
from worker import timed_turn

PACKAGES = "craftax", "gymnax", "jaxmarl", "jumanji", "pgx", "xminigrid"
WORLDS, LENGTH = 256, 32
LONGEST = 6  # s of timed turns, after which no further round begins


def main(
    names: tuple[str, ...] = PACKAGES,
    /,
    rounds: int = 3,
    results: Path = HERE.parent / "build" / "libraries.json",
) -> None:
    """Measure, and print all the results so far.

    Args:
        names: Ids or packages. A package stands for one id of each of its classes.
        rounds: Timed turns for each contender.
        results: Where results gather, so that environments can be measured a few at a time.
    """
    os.environ |= FRESH
    known = json.loads(results.read_text()) if results.exists() else {}
    with contextlib.redirect_stdout(sys.stderr):
        for id, env in environments(names):
            known[id] = measure(id, env, rounds)
            print(id, known[id], flush=True)
            results.write_text(json.dumps(known))
            jax.clear_caches()
    print_heading(
        "Id", "Steps/s", "Times its own loop", "Times XLA", "Compile s", "Worlds that agree"
    )
    for id, row in sorted(known.items()):
        versus = "" if row["refusal"] else f"{row['xla']:.2g}"
        agreement = row["refusal"] or f"{row['agreement']:.0%}"
        figures = f"{row['rate']:,.0f}", f"{row['own']:.3g}", versus, f"{row['compile']:.0f}"
        print_row(f"`{id}`".replace("|", r"\|"), *figures, agreement)
    kernels = sum(not row["refusal"] for row in known.values())
    mean = geometric_mean(row["own"] for row in known.values())
    print(f"\n{kernels} of {len(known)} run as kernels. The geometric mean is {mean:.1f}.")


def environments(names: tuple[str, ...]) -> Iterator[tuple[str, jvec.Env]]:
    seen = set()
    for name in names:
        for id in [name] if "/" in name else jvec.list_envs(name):
            try:
                env: Any = jvec.make(id)
            except Exception as error:  # it needs a download, another package or an argument
                print(f"{id} is left out: {error}")
                continue
            if "/" in name or type(env.native) not in seen:
                seen.add(type(env.native))
                yield id, env


def measure(id: str, env: jvec.Env, rounds: int) -> dict[str, Any]:
    """Ratios are the other's time over that of `backend="auto"`."""

    def play(backend: Any) -> Any:
        policy = jvec.random_policy(env)
        return lambda env, state: jvec.rollout(
            env, policy, state, LENGTH, record=keep, backend=backend
        )

    state = jvec.reset(env, 0, WORLDS)
    started, ours = time.perf_counter(), compiled_work(play("auto"), env, state)
    ours.compile()
    row: dict[str, Any] = {"compile": time.perf_counter() - started, "agreement": None}
    refusal = re.match("xla: .* because (.*?)(, at .*|[.]$)", jvec.explain(env))
    on_xla = [] if refusal else [compiled_work(play("xla"), env, state)]
    works = [ours, *on_xla, *in_own_library(id, env, WORLDS, LENGTH)]
    for work in works[1:]:
        work.compile()
    kept = [list(map(np.array, work.run())) for work in works]  # the next run writes over them
    seconds: list[list[float]] = []
    while len(seconds) < rounds and np.sum(seconds) < LONGEST:
        seconds.append([timed_turn(work.run) for work in works])
    own, *others = np.transpose(seconds).tolist()
    ratios = [median_ratio(theirs, own) for theirs in others]
    if on_xla:
        row |= {"xla": ratios.pop(0), "agreement": agreement(*kept[:2])}
    rate = WORLDS * LENGTH / median(own)
    return row | {"rate": rate, "own": min(ratios), "refusal": refusal and refusal[1]}


def agreement(ours: Any, theirs: Any) -> float:
    """The share of worlds whose whole trajectories agree, with floats to 1e-3."""
    pairs = zip(ours, theirs, strict=True)
    flags = (np.isclose(a, b, 1e-3, 1e-3, equal_nan=True).swapaxes(0, 1) for a, b in pairs)
    return float(np.all([x.reshape(WORLDS, -1).all(1) for x in flags], 0).mean())


if __name__ == "__main__":
    tyro.cli(main)
