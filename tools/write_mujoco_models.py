"""Rewrite envs/mujoco/models from the installed Gymnasium's MJCF files. It needs the extra `test`."""

from pathlib import Path

import gymnasium

import jvec

MODELS = Path(__file__).parents[1] / "envs" / "mujoco" / "models"

for id in jvec.list_envs():
    if str(getattr(gymnasium.registry.get(id), "entry_point", "")).startswith(
        "gymnasium.envs.mujoco"
    ):
        module = gymnasium.spec(id).entry_point.partition(":")[0]
        name = module.rpartition(".")[2].removesuffix("_v5").replace("standup", "_standup")
        model = jvec.physics.load(gymnasium.make(id).unwrapped.fullpath)
        jvec.physics.save(model, MODELS / f"{name}.json")
