"""Rewrite the built-in physics models from the reference packages. It needs the extra `test`."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import mujoco
import numpy as np

import jvec

from reference_models import SCENES, dm_control_task, playground_spec

ENVS = Path(__file__).parents[1] / "envs"
LIGHT, DARK = (0.8, 0.82, 0.85, 1), (0.25, 0.27, 0.3, 1)
SHAPES = mujoco.mjtGeom


def models() -> Iterator[tuple[Path, mujoco.MjModel]]:
    """Each file, and what it should hold."""
    ids = {}
    for id in jvec.list_envs():
        env = jvec.make(id)
        if id.endswith("-v5") or id.startswith("dm_control/"):
            ids[Path(env._models.parent.name, "models", f"{env._name}.json")] = id
    for path, id in ids.items():
        is_gymnasium = id.endswith("-v5")
        yield path, gymnasium.make(id).unwrapped.model if is_gymnasium else dm_control_model(id)
    for name in SCENES:
        yield Path("playground", "models", f"{name}.json"), playground_model(name)


def dm_control_model(id: str) -> mujoco.MjModel:
    """In its materials' colours. Walls are hidden, and so are targets, which the tasks draw."""
    model = dm_control_task(id).physics.model.ptr
    is_plain = (model.geom_matid >= 0) & (model.geom_rgba[:, 3] > 0)
    model.geom_rgba[is_plain] = model.mat_rgba[model.geom_matid[is_plain]]
    for geom in map(model.geom, range(model.ngeom)):
        geom.rgba[3] *= not geom.name.startswith(("target", "wall_"))
    return model


def playground_model(name: str) -> mujoco.MjModel:
    """With simple shapes in place of the meshes."""
    spec = playground_spec(name)
    for geom in spec.geoms:
        is_foot = geom.name in ("FR", "FL", "RR", "RL", "left_foot", "right_foot")
        is_hidden = geom.parent.mocap or (name == "g1" and not is_foot)
        if geom.name not in ("floor", "box"):
            geom.rgba = np.multiply(DARK if is_foot else LIGHT, [1, 1, 1, not is_hidden])
    if name == "g1":
        add_limbs(
            spec.body("pelvis"), lambda body: 0.045 if "_hip" in body or "knee" in body else 0.032
        )
        add_shape(
            spec.body("pelvis"),
            DARK,
            SHAPES.mjGEOM_ELLIPSOID,
            (0.07, 0.11, 0.08),
            pos=(0, 0, -0.06),
        )
        torso = spec.body("torso_link")
        add_shape(torso, LIGHT, SHAPES.mjGEOM_ELLIPSOID, (0.08, 0.115, 0.17), pos=(0, 0, 0.16))
        add_shape(torso, DARK, SHAPES.mjGEOM_ELLIPSOID, (0.075, 0.065, 0.09), pos=(0.01, 0, 0.39))
        for side in "left", "right":
            hand = spec.body(f"{side}_wrist_yaw_link")
            add_shape(hand, DARK, SHAPES.mjGEOM_ELLIPSOID, (0.07, 0.025, 0.04), pos=(0.08, 0, 0))
    if name == "panda_cube":
        add_limbs(
            spec.body("link0"),
            lambda body: 0.055 * body.startswith("link") - 0.015 * (body == "link7"),
        )
        for body in itertools.islice(spec.body("link0").find_all("body"), 1, 6, 2):
            add_shape(body, DARK, SHAPES.mjGEOM_CYLINDER, (0.06, 0.07, 0))
    return spec.compile()


def add_limbs(root: mujoco.MjsBody, radius_of: Callable[[str], float]) -> None:
    """A capsule from each body to each of its children."""
    for body in [root, *root.find_all("body")]:
        for child in body.bodies:
            if (radius := radius_of(body.name)) and child.pos.any():
                add_shape(
                    body, LIGHT, SHAPES.mjGEOM_CAPSULE, (radius, 0, 0), fromto=(0, 0, 0, *child.pos)
                )


def add_shape(body: mujoco.MjsBody, rgba: tuple, kind: int, size: tuple, **place: tuple) -> None:
    body.add_geom(type=kind, size=size, rgba=rgba, contype=0, conaffinity=0, density=0, **place)


if __name__ == "__main__":
    for path, model in models():
        jvec.physics.save(jvec.physics.load(model), ENVS / path)
