"""Drawing a robot with MuJoCo's own renderer, which shows its meshes and textures."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import jvec

_WIDTH, _HEIGHT = 640, 480


class _Drawn(jvec.Wrapper):
    draw: Callable[[np.ndarray], np.ndarray] = jvec.parameter(static=True)

    def render(self, world: Any) -> np.ndarray:
        env = self.env
        while isinstance(env, jvec.Wrapper):
            env, world = env.inner(world)
        if not hasattr(world, "qpos"):
            raise ValueError(f"--mjcf needs a world with qpos, which {type(env).__name__} lacks")
        return self.draw(world.qpos)


@contextlib.contextmanager
def drawn_by_mujoco(env: jvec.Env, file: Path) -> Iterator[jvec.Env]:
    """`env`, pictured by the file's first camera, or else by one that follows its first body."""
    try:
        import mujoco
    except ImportError as error:
        raise ImportError('--mjcf needs MuJoCo: in a clone, pip install ".[mujoco]"') from error
    model = mujoco.MjModel.from_xml_path(str(file))
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    model.vis.global_.offwidth, model.vis.global_.offheight = _WIDTH, _HEIGHT
    try:
        renderer = mujoco.Renderer(model, _HEIGHT, _WIDTH)
    except mujoco.FatalError as error:
        raise ValueError(
            f"MuJoCo cannot draw. With no display, set MUJOCO_GL=egl: {error}"
        ) from None

    def draw(qpos: np.ndarray) -> np.ndarray:
        if len(qpos) != model.nq:
            raise ValueError(
                f"{file} has {model.nq} numbers in qpos, and the world has {len(qpos)}"
            )
        data.qpos = qpos
        mujoco.mj_fwdKinematics(model, data)
        camera.lookat = data.subtree_com[1]
        renderer.update_scene(data, 0 if model.ncam else camera)
        return np.array(renderer.render())

    with renderer:
        yield _Drawn(env, draw)
