"""Whether models load, and how far single steps in x64 are from those of converged MuJoCo."""

from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np
import tyro

from jvec import physics

from harness import print_heading, print_row

INPUTS = "qpos", "qvel", "ctrl", "act", "mocap_pos", "mocap_quat"
OUTPUTS = "qpos", "qvel", "act", "sensordata"


def main(files: tuple[Path, ...], /, states: int = 48) -> None:
    """An error is relative to 1 + the size of MuJoCo's number.

    Args:
        files: MJCF files, or `.mjb` files from `mujoco.mj_saveModel`.
        states: How many to compare, from MuJoCo's own runs under random controls.
    """
    jax.config.update("jax_enable_x64", True)
    print_heading("Model", "Steps within 1e-6", "Worst error")
    for file in files:
        read = getattr(mujoco.MjModel, f"from_{'binary' if file.suffix == '.mjb' else 'xml'}_path")
        try:
            model = physics.load(reference := read(str(file)))
        except ValueError as error:
            print_row(file.stem, error, "")
            continue
        errors = compare(model, reference, states)
        print_row(file.stem, f"{(errors <= 1e-6).sum()} of {states}", f"{errors.max():.0e}")
        jax.clear_caches()


def compare(model: physics.Model, reference: Any, states: int) -> np.ndarray:
    option = reference.opt
    option.solver, option.tolerance, option.iterations = mujoco.mjtSolver.mjSOL_NEWTON, 0, 100
    option.ls_tolerance, option.ls_iterations = 1e-8, 100
    option.ccd_tolerance, option.ccd_iterations = 1e-14, 1000

    rng, data, inputs, expected = np.random.default_rng(0), mujoco.MjData(reference), [], []
    low, high = np.nan_to_num(model.ctrlrange, posinf=1, neginf=-1).T
    for index in range(states):
        if index % 12 == 0:
            mujoco.mj_resetDataKeyframe(reference, data, 0)
            data.qvel = rng.normal(0, 0.3, model.nv)
        data.ctrl = rng.uniform(low, high)
        mujoco.mj_step(reference, data, rng.integers(10, 60))
        inputs.append({name: getattr(data, name).copy() for name in INPUTS})
        mujoco.mj_step(reference, data)
        expected.append(np.concatenate([getattr(data, name) for name in OUTPUTS]))

    def step(inputs: dict[str, Any]) -> jax.Array:
        data = physics.step(model, **inputs)
        return jax.numpy.concatenate([getattr(data, name) for name in OUTPUTS])

    got = jax.jit(jax.vmap(step))(jax.tree.map(lambda *x: np.stack(x), *inputs))
    return np.max(abs(np.array(got) - expected) / (1 + np.abs(expected)), 1)


if __name__ == "__main__":
    tyro.cli(main)
