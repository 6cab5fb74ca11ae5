"""Rewrite envs/mujoco/models from Gymnasium's MJCF files. It needs the extra `test`."""

from pathlib import Path

import gymnasium

import jvec

MODELS = Path(__file__).parents[1] / "envs" / "mujoco" / "models"

for name in jvec.envs.__all__:
    task = getattr(jvec.envs, name)
    if task.__module__.startswith("jvec.envs.mujoco."):
        model = jvec.physics.load(gymnasium.make(f"{name}-v5").unwrapped.fullpath)
        jvec.physics.save(model, MODELS / f"{task.__module__.rpartition('.')[2]}.json")
