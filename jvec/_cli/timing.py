"""Timing compiled work on any kind of device."""

import dataclasses
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

import jvec
from jvec.extend import Backend, check_fits, count_bytes, place_worlds
from jvec.learn.extend import Entry, find_algorithm, initial_state


class Work(NamedTuple):
    run: Callable[[Any, Any], tuple[Any, Any]]
    """`(parameters, state) -> state, kept`."""
    parameters: Any
    state: Any


def rollouts(
    id: str, worlds: int, length: int, devices: Any, chunk_size: int | None, backend: Backend
) -> Work:
    def keep(step: jvec.Step) -> Any:
        return step.obs, step.action, step.reward, step.terminated, step.truncated

    def run(env: jvec.Env, state: jvec.State) -> Any:
        options = {"record": keep, "devices": devices, "chunk_size": chunk_size}
        return jvec.rollout(env, jvec.random_policy(env), state, length, backend=backend, **options)

    env = jvec.make(id)
    state = jvec.reset(env, 0, worlds)
    if devices:
        state = place_worlds(state, devices)
    return Work(run, env, state)


def updates(
    id: str, algorithm: str, worlds: int, length: int, devices: Any, backend: Backend
) -> Work:
    options: Any = {
        "num_envs": worlds,
        "rollout_length": length,
        "anneal": False,
        "backend": backend,
    }
    if isinstance(found := find_algorithm(algorithm), Entry):
        own: Any = {field.name: field.default for field in dataclasses.fields(found.cls)}
        options = {name: value for name, value in options.items() if name in own}
        if "buffer_size" in own:
            options["buffer_size"] = max(own["buffer_size"], worlds * length)
            options |= {"warmup_frames": 0} if "warmup_frames" in own else {}
    learner = jvec.learn.make(id, algorithm, **options)
    if learner.frames_per_update != worlds * length:
        raise ValueError(f"{algorithm} needs the options num_envs and rollout_length to be timed")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check_fits(jax.eval_shape(lambda: initial_state(learner, 0)), "the state", "")
    state = initial_state(learner, 0)
    if devices:
        state = place_worlds(state, devices)
    return Work(lambda own, state: own.update(state, devices=devices), learner, state)


def measure(work: Work, repeats: int, time_limit: float, device_count: int) -> dict[str, Any]:
    """The median seconds of `repeats` runs, or of fewer if they take `time_limit` seconds."""
    run, parameters, state = work
    started = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A trajectory of")  # what is kept is checked below
        traced = jax.jit(run).trace(parameters, state)
    check_fits(traced.out_info, "its result", "")
    compiled = traced.lower().compile()
    compile_seconds = time.perf_counter() - started

    memory: Any = compiled.memory_analysis()
    parts = ("argument_size_in_bytes", "output_size_in_bytes", "temp_size_in_bytes")
    memory_bytes = sum(getattr(memory, part) for part in parts) * device_count
    # An accelerator would raise, but a host might kill the process instead.
    check_fits(jax.ShapeDtypeStruct((memory_bytes,), "uint8"), "the program", "")

    seconds: list[float] = []  # the first run warms up
    while len(seconds) < 2 or (len(seconds) <= repeats and sum(seconds) < time_limit):
        started = time.perf_counter()
        state = jax.block_until_ready(compiled(parameters, state))[0]
        seconds.append(time.perf_counter() - started)
    return {
        "seconds": statistics.median(seconds[1:]),
        "compile_seconds": compile_seconds,
        "kept_bytes": count_bytes(traced.out_info[1]),
        "memory_bytes": memory_bytes,
    }
