"""Runs contenders side by side: each in its own process and Python environment, taking turns."""

import collections
import contextlib
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / "build" / "peers"
TEST_SEEDS = range(10_000, 10_100)  # no training or tuning has seen them

# Peers pin one another out, so each has an environment of its own, with the JAX that jvec runs on.
_SAME_JAX = [f"jax=={version('jax')}", f"jaxlib=={version('jaxlib')}"]
_BRAX = ["brax==0.14.*", "mujoco<4", "mujoco-mjx<4"]
REQUIREMENTS = {
    "brax": [*_BRAX, *_SAME_JAX],
    "brax_training": [*_BRAX, "flax<0.12.7", "jax==0.9.*", "jaxlib==0.9.*"],  # it fails on JAX 0.10
    "envpool": ["envpool==1.2.*"],
    "gymnasium": ["gymnasium==1.4.*"],
    "gymnax": ["gymnax==1.1.*", "-e", str(HERE.parent), *_SAME_JAX],  # for from_gymnax too
    "jaxmarl": ["jaxmarl==0.2.*", "six", *_SAME_JAX],
    "jumanji": ["dm-tree", "jumanji==1.1.*", *_SAME_JAX],
    "mujoco": ["gymnasium==1.4.*", "imageio", "mujoco==4.2.*", "mujoco-mjx==4.2.*", *_SAME_JAX],
    "navix": ["navix==0.7.*", *_SAME_JAX],
    "pgx": ["pgx==2.6.*", *_SAME_JAX],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9", *_BRAX, *_SAME_JAX],
    "sb3": ["gymnasium[box2d,mujoco]", "sbx-rl==0.28.*", "torch==2.13.0", *_SAME_JAX],
}
FRESH = {"JVEC_CACHE": "off", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclasses.dataclass
class Contender:
    """`function(**arguments)` in `contenders/` returns a `Work`. `peer` names its environment."""

    name: str
    function: str  # "module:name"
    arguments: dict[str, Any]
    peer: str | None = None
    environment: dict[str, str] = dataclasses.field(default_factory=dict)
    cores: int | None = None  # pin the process to this many


@dataclasses.dataclass
class Result:
    seconds: list[float] = dataclasses.field(default_factory=list)
    compile_seconds: float = 0  # once, in a fresh process
    kept_bytes: int = 0
    grown_bytes: int = 0  # how far resident memory rose during one run
    peak_bytes: int = 0  # of the whole process


def race(contenders: Sequence[Contender], rounds: int) -> dict[str, Result]:
    """Compile, and run `rounds` times, one contender at a time, in turns.

    Contenders with one name are forms of the same work, and the fastest form is the result.
    """
    results = [Result() for _ in contenders]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_worker(contender)) for contender in contenders]
        for worker in workers:  # they start together, and nothing is timed until all have
            _ask(worker, "ready")
        for i, worker in enumerate(workers):
            seconds = _ask(worker, "compile")
            results[i] = Result([], seconds, **_ask(worker, "memory"))  # also the warm-up
        for _ in range(rounds):
            for result, worker in zip(results, workers, strict=True):
                result.seconds.append(_ask(worker, "run"))
    forms = collections.defaultdict(list)
    for contender, result in zip(contenders, results, strict=True):
        forms[contender.name].append(result)
    return {
        name: min(each, key=lambda result: statistics.median(result.seconds))
        for name, each in forms.items()
    }


def in_both_forms(contender: Contender) -> list[Contender]:
    """A hand-written scan that draws its actions in each step, and one that draws them ahead."""
    return [
        dataclasses.replace(contender, arguments=contender.arguments | {"draws_ahead": ahead})
        for ahead in (False, True)
    ]


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """Pairing each turn with its neighbour in time cancels slow drift in the machine's speed."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def time_training(
    arguments: str, seed: int, folder: Path, checkout: Path = HERE.parent, cache: str = "off"
) -> float:
    """Seconds of `jvec train`, from the start of the process. By default nothing is cached."""
    shutil.rmtree(folder, ignore_errors=True)
    flags = [f"--seed={seed}", f"--out={folder.resolve()}", "--quiet"]
    command = [sys.executable, "-P", "-m", "jvec", "train", *arguments.split(), *flags]
    variables = os.environ | {"JVEC_CACHE": cache, "PYTHONPATH": str(checkout.resolve())}
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr, env=variables)
    return time.perf_counter() - started


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*headings: str) -> None:
    print_row(*headings)
    print_row(*["---"] * len(headings))


def python_of(peer: str | None) -> Path:
    """The interpreter for a peer, installed from PyPI on first use."""
    if peer is None:
        return Path(sys.executable)
    home, wanted = PEERS / peer, " ".join(REQUIREMENTS[peer])
    python, stamp = home / "bin" / "python", home / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {wanted}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        install = [str(python), "-m", "pip", "install", "-qq", "--no-compile", *REQUIREMENTS[peer]]
        subprocess.run(install, check=True)
        stamp.write_text(wanted)
    return python


@contextlib.contextmanager
def _worker(contender: Contender) -> Iterator[subprocess.Popen[str]]:
    job = json.dumps([contender.function, contender.arguments, contender.cores])
    with subprocess.Popen(
        [python_of(contender.peer), HERE / "worker.py", job],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | FRESH | contender.environment,
    ) as process:  # leaving closes its input, which ends it
        yield process


def _ask(worker: subprocess.Popen[str], command: str) -> Any:
    assert worker.stdin
    assert worker.stdout
    print(command, file=worker.stdin, flush=True)
    answer = worker.stdout.readline()
    if not answer:
        raise RuntimeError(f"a benchmark worker failed: {worker.args!r}")
    return json.loads(answer)
