"""How well runs on Playground's tasks do them, and a Go1's exported policy in C MuJoCo."""

import tempfile
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np
import onnxruntime
import tyro

import jvec

from harness import TEST_SEEDS, print_heading, print_row
from reference_models import playground_spec

WORLDS, STEPS = 256, 500
ON_TARGET = 0.05  # m
NOISE = np.repeat([0.1, 0.2, 0.05, 0.03, 1.5, 0], [3, 3, 3, 12, 12, 15])  # the Go1's half-widths


def main(runs: tuple[Path, ...], /) -> None:
    """It needs the extra `test`. The policies are greedy, and their observations have noise.

    Args:
        runs: Their folders, such as those that `learning.py` leaves in `build/learning`.
    """
    print_heading("Run", "In jvec", "In C MuJoCo, with the file's 1 iteration", "With 2")
    for folder in runs:
        learner, state = jvec.learn.open_run(folder, weights_only=True)
        env, policy = learner.env, learner.policy(state)
        if isinstance(env, jvec.envs.PandaPickCube):
            misses = learner.evaluate(state, TEST_SEEDS).info["target_error"]
            print_row(folder.name, f"{np.mean(misses < ON_TARGET):.0%} end on the target", "", "")
            continue
        start = jvec.reset(env, TEST_SEEDS[0], WORLDS, memory=learner.initial_memory)
        _, traj = jvec.rollout(env, policy, start, STEPS)
        ours, theirs = show(traj.info["tracking_error"], traj.terminated), ["", ""]
        if env.replace(randomize=False) == jvec.envs.QuadrupedJoystick():
            with tempfile.TemporaryDirectory() as scratch:
                jvec.learn.export(learner, state, file := Path(scratch, "policy.onnx"))
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1  # others would spin while MuJoCo steps
                session = onnxruntime.InferenceSession(file, options)
            starts, commands = jax.device_get((start.world, traj.obs[..., -3:]))
            theirs = [show(*in_mujoco(session, starts, commands, count)) for count in (1, 2)]
        print_row(folder.name, ours, *theirs)


def in_mujoco(
    policy: Any, starts: Any, commands: np.ndarray, iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Errors and falls `[step, world]`, from jvec's starts and commands."""
    model, rng = playground_spec("go1").compile(), np.random.default_rng(0)
    model.opt.iterations, standing = iterations, model.key("home").qpos[7:]
    worlds = [mujoco.MjData(model) for _ in range(WORLDS)]
    for data, qpos, qvel in zip(worlds, starts.qpos, starts.qvel, strict=True):
        data.qpos, data.qvel, data.ctrl = qpos, qvel, standing
        mujoco.mj_forward(model, data)

    def sense(data: Any) -> np.ndarray:
        motion = data.sensor("local_linvel").data, data.sensor("gyro").data
        return np.r_[*motion, -data.site("imu").xmat[6:], data.qpos[7:] - standing, data.qvel[6:]]

    senses, actions = np.array(list(map(sense, worlds))), [np.zeros((WORLDS, model.nu))] * 2
    errors, falls = [], []
    for command in commands:
        obs = np.hstack([senses, actions[-2], command]) + rng.uniform(-NOISE, NOISE, (WORLDS, 48))
        actions.append(policy.run(["action"], {"obs": obs.astype(np.float32)})[0])
        for data, action in zip(worlds, actions[-1], strict=True):
            data.ctrl = standing + 0.5 * action
            mujoco.mj_step(model, data, 5)
        senses = np.array(list(map(sense, worlds)))
        errors.append(np.linalg.norm((command - senses[:, :3])[:, :2], axis=1))
        falls.append(senses[:, 8] > 0)  # gravity points up its back
    return np.array(errors), np.array(falls)


def show(errors: Any, falls: Any) -> str:
    """The mean error counts each world's steps up to its first fall."""
    counts = np.cumsum(falls, 0) - falls == 0
    return f"{np.mean(errors, where=counts):.3f} m/s, {np.any(falls, 0).mean():.1%} fall"


if __name__ == "__main__":
    tyro.cli(main)
