"""Timing compiled work on any kind of device."""

import dataclasses
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import jvec
from jvec.extend import Backend, check_fits, count_bytes, place_worlds
from jvec.learn.extend import Entry, find_algorithm, initial_state

_TURN_SECONDS = 0.05  # shorter work is repeated, or waking the threads would be most of its time


class Job(NamedTuple):
    """What to time, but for the back end."""

    env: str
    env_options: dict[str, Any]
    algorithm: str | None  # None for a rollout
    batch_size: int
    length: int
    chunk_size: int | None = None

    def as_row(self, backend: Backend) -> dict[str, Any]:
        work = "train" if self.algorithm else "rollout"
        return self._asdict() | {"work": work, "backend": backend}


class Work(NamedTuple):
    run: Callable[[Any, Any], tuple[Any, Any]]
    """`(parameters, state) -> state, kept`."""
    parameters: Any
    state: Any


def over_sizes(
    job: Job,
    sizes: Sequence[int],
    backends: Sequence[Backend],
    devices: Any,
    repeats: int,
    time_limit: float,
    skips_slow: bool,
) -> Iterator[dict[str, Any]]:
    """`measure` at each batch size. One is slow if the last size's speed says that a run is."""
    speeds = dict.fromkeys(backends, math.inf)
    for worlds in sizes:
        job, quick = job._replace(batch_size=worlds), []
        for backend, speed in speeds.items():
            if skips_slow and (seconds := worlds * job.length / speed) > time_limit:
                error = f"too slow: a run would take {seconds:,.0f} s; see --time-limit"
                yield job.as_row(backend) | {"error": error}
            else:
                quick.append(backend)
        for row in measure(job, quick, devices, repeats, time_limit):
            speeds[row["backend"]] = row.get("steps_per_second", speeds[row["backend"]])
            yield row


def measure(
    job: Job, backends: Sequence[Backend], devices: Any, repeats: int, time_limit: float
) -> list[dict[str, Any]]:
    """A row for each back end. They take `repeats` turns each, or fewer after `time_limit` s."""
    rows = {backend: job.as_row(backend) for backend in backends}
    timers, make_work = {}, _updates if job.algorithm else _rollouts
    for backend in backends:
        try:
            timers[backend] = Timer(make_work(job, devices, backend), len(devices or [None]))
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if getattr(error, "error_code_string", "RESOURCE_EXHAUSTED") != "RESOURCE_EXHAUSTED":
                raise
            rows[backend]["error"] = f"out of memory: {str(error).splitlines()[0].strip()}"
        except ValueError as error:
            if not timers:  # or else XLA took this work, and only the kernel refuses it
                raise
            rows[backend]["error"] = f"no kernel: {error}"
    deadline = time.perf_counter() + time_limit
    for _ in range(repeats):
        for timer in timers.values():
            timer.take_turn()
        if time.perf_counter() > deadline:
            break
    for backend, timer in timers.items():
        speeds = [job.batch_size * job.length / seconds for seconds in timer.seconds]
        rows[backend] |= timer.facts | {"steps_per_second": statistics.median(speeds)}
        rows[backend] |= {"slowest": min(speeds), "fastest": max(speeds), "turns": speeds}
    return list(rows.values())


class Timer:
    """Compiles the work, and runs it once to warm up.

    On one device, each run writes over the last one's results, as in a compiled training loop.
    Fresh memory would cost page faults, whose time is erratic and can outweigh the work.
    """

    def __init__(self, work: Work, device_count: int) -> None:
        run, self._parameters, self._state = work
        started, run = time.perf_counter(), jax.jit(run)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A trajectory of")  # what is kept is checked below
            results = run.eval_shape(self._parameters, self._state)
        check_fits(results, "its result", "")
        self._reuses = device_count == 1
        self._spare = jax.tree.map(jnp.zeros_like, results[1]) if self._reuses else None
        reusing = jax.jit(lambda *given: run(*given[:2]), donate_argnums=2, keep_unused=True)
        lowered = reusing.lower(self._parameters, self._state, self._spare)
        self._compiled = lowered.compile()
        compile_seconds = time.perf_counter() - started

        memory: Any = self._compiled.memory_analysis()
        parts = ("argument_size_in_bytes", "output_size_in_bytes", "temp_size_in_bytes")
        memory_bytes = sum(getattr(memory, part) for part in parts) - memory.alias_size_in_bytes
        # An accelerator would raise, but a host might kill the process instead.
        more = memory_bytes * device_count - count_bytes(self._spare)
        check_fits(jax.ShapeDtypeStruct((more,), "uint8"), "the program", "")
        self.facts = {
            "ran_on": "kernel" if "custom_call @jvec_" in lowered.as_text() else "xla",
            "compile_seconds": compile_seconds,
            "kept_bytes": count_bytes(results[1]),
            "memory_bytes": memory_bytes * device_count,
        }
        self.seconds: list[float] = []
        self._run()

    def take_turn(self) -> None:
        started, runs = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < _TURN_SECONDS or not runs:
            self._run()
            runs += 1
        self.seconds.append(seconds / runs)

    def _run(self) -> None:
        results = self._compiled(self._parameters, self._state, self._spare)
        self._state, kept = jax.block_until_ready(results)
        self._spare = kept if self._reuses else None


def _rollouts(job: Job, devices: Any, backend: Backend) -> Work:
    def keep(step: jvec.Step) -> Any:
        return step.obs, step.action, step.reward, step.terminated, step.truncated

    def run(env: jvec.Env, state: jvec.State) -> Any:
        options: Mapping[str, Any] = {"devices": devices, "chunk_size": job.chunk_size}
        policy = jvec.random_policy(env)
        return jvec.rollout(env, policy, state, job.length, record=keep, backend=backend, **options)

    env = jvec.make(job.env, **job.env_options)
    state = jvec.reset(env, 0, job.batch_size)
    if devices:
        return Work(run, env, place_worlds(state, devices))
    return Work(run, jax.device_put(env), state)  # or every call would send the parameters


def _updates(job: Job, devices: Any, backend: Backend) -> Work:
    algorithm, frames = str(job.algorithm), job.batch_size * job.length
    options: Any = {"num_envs": job.batch_size, "rollout_length": job.length}
    options |= {"anneal": False, "backend": backend}
    if isinstance(found := find_algorithm(algorithm), Entry):
        own: Any = {field.name: field.default for field in dataclasses.fields(found.cls)}
        options = {name: value for name, value in options.items() if name in own}
        if "buffer_size" in own:
            options["buffer_size"] = max(own["buffer_size"], frames)
            options |= {"warmup_frames": 0} if "warmup_frames" in own else {}
    learner = jvec.learn.make(job.env, algorithm, env_options=job.env_options, **options)
    if learner.frames_per_update != frames:
        raise ValueError(f"{algorithm} needs the options num_envs and rollout_length to be timed")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check_fits(jax.eval_shape(lambda: initial_state(learner, 0)), "the state", "")
    state = initial_state(learner, 0)
    if devices:
        state = place_worlds(state, devices)
    return Work(lambda own, state: own.update(state, devices=devices), learner, state)
