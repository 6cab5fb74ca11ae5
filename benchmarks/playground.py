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
    print_heading("Run", "In jvec", "From ONNX, in C MuJoCo")
    for folder in runs:
        learner, state = jvec.learn.open_run(folder, weights_only=True)
        env, policy = learner.env, learner.policy(state)
        if isinstance(env, jvec.envs.PandaPickCube):
            misses = learner.evaluate(state, TEST_SEEDS).info["target_error"]
            print_row(folder.name, f"{np.mean(misses < ON_TARGET):.0%} end on the target", "")
            continue
        start = jvec.reset(env, TEST_SEEDS[0], WORLDS, memory=learner.initial_memory)
        _, traj = jvec.rollout(env, policy, start, STEPS)
        ours, theirs = show(traj.info["tracking_error"], traj.terminated), ""
        if env.replace(randomize=False) == jvec.envs.QuadrupedJoystick():
            with tempfile.TemporaryDirectory() as scratch:
                jvec.learn.export(learner, state, file := Path(scratch, "policy.onnx"))
                session = onnxruntime.InferenceSession(file)
            theirs = show(*in_mujoco(session, *jax.device_get((start.world, traj.obs[..., -3:]))))
        print_row(folder.name, ours, theirs)


def in_mujoco(policy: Any, starts: Any, commands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors and falls `[step, world]`, from jvec's starts and commands, with the file's solver."""
    model, rng = playground_spec("go1").compile(), np.random.default_rng(0)
    errors, falls = np.zeros((STEPS, WORLDS)), np.zeros((STEPS, WORLDS), bool)
    standing = model.key("home").qpos[7:]
    for world in range(WORLDS):
        data, actions = mujoco.MjData(model), [np.zeros(model.nu)] * 2
        data.qpos, data.qvel, data.ctrl = starts.qpos[world], starts.qvel[world], standing
        mujoco.mj_forward(model, data)
        linvel, gyro = (data.sensor(name).data for name in ("local_linvel", "gyro"))
        up = data.site("imu").xmat[6:]
        for step, command in enumerate(commands[:, world]):
            seen = [
                linvel,
                gyro,
                -up,
                data.qpos[7:] - standing,
                data.qvel[6:],
                actions[-2],
                command,
            ]
            obs = np.hstack(seen) + rng.uniform(-NOISE, NOISE)
            actions.append(policy.run(["action"], {"obs": np.float32([obs])})[0][0])
            data.ctrl = standing + 0.5 * actions[-1]
            mujoco.mj_step(model, data, 5)
            errors[step, world] = np.hypot(*command[:2] - linvel[:2])
            falls[step, world] = up[2] < 0
    return errors, falls


def show(errors: Any, falls: Any) -> str:
    """The mean error counts each world's steps up to its first fall."""
    counts = np.cumsum(falls, 0) - falls == 0
    return f"{np.mean(errors, where=counts):.3f} m/s, {np.any(falls, 0).mean():.1%} fall"


if __name__ == "__main__":
    tyro.cli(main)
