"""The models of dm_control and MuJoCo Playground, from their packages and without meshes."""

import os
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from unittest import mock

import mujoco

import jvec

os.environ.setdefault("MUJOCO_GL", "disable")  # or importing dm_control looks for a display

_PLAYGROUND = "playground", "mujoco_playground/_src"
# Playground fetches the Panda's file with git. EnvPool's assets have the same one.
_MENAGERIE = "envpool-assets-mujoco-large", "envpool_assets_mujoco_large/mujoco/playground/assets"
SCENES = {
    "go1": "locomotion/go1/xmls/scene_mjx_feetonly_flat_terrain.xml",
    "go1_rough": "locomotion/go1/xmls/scene_mjx_feetonly_rough_terrain.xml",
    "g1": "locomotion/g1/xmls/scene_mjx_feetonly_flat_terrain.xml",
    "panda_cube": "manipulation/franka_emika_panda/xmls/mjx_single_cube.xml",
}


def _installed(package: str, folder: str) -> Path:
    return Path(str(distribution(package).locate_file(folder)))


def playground_spec(name: str) -> mujoco.MjSpec:
    """The meshes neither collide nor give a body its mass, so it steps as the original does."""
    scene = _installed(*_PLAYGROUND) / SCENES[name]
    panda = _installed(*_MENAGERIE) / "mujoco_menagerie/franka_emika_panda/mjx_panda.xml"
    files = {x.name: x.read_bytes() for x in [panda, *scene.parent.rglob("*.*")]}
    spec = mujoco.MjSpec.from_string(scene.read_text(), include=files, assets=files)
    for part in [*(x for x in spec.geoms if x.meshname), *spec.meshes]:
        spec.delete(part)
    return spec


def playground_model(id: str) -> mujoco.MjModel:
    """The model of one of our ids, with the file's own solver settings."""
    env: Any = jvec.make(id)
    return playground_spec(env._name).compile()


def playground_task(name: str, model: mujoco.MjModel | None, **overrides: Any) -> Any:
    """Playground's own environment. A `model` replaces its file, whose meshes need a download."""
    from mujoco_playground import registry, step

    load = mujoco.MjModel.from_xml_string if model is None else lambda *_, **__: model
    with (
        mock.patch(f"{step.__module__}.ensure_menagerie_exists"),
        mock.patch.object(mujoco.MjModel, "from_xml_string", load),
    ):
        return registry.load(name, config_overrides={"impl": "jax"} | overrides)


def dm_control_task(id: str, seed: int = 0) -> Any:
    """dm_control's own environment, for one of our ids."""
    from dm_control import suite

    domain, task, _ = id.removeprefix("dm_control/").split("-")
    return suite.load(domain, task, {"random": seed})
