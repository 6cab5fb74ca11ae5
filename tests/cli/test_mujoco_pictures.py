"""`jvec render --mjcf`."""

import contextlib

import gymnasium
import mujoco
import numpy as np
import pytest
from PIL import Image

from manual_runner import ROOT


def test_mujoco_draws_each_pose_of_a_file(command, monkeypatch):
    """Its renderer needs OpenGL, so a stand-in notes the poses."""
    poses = []

    class Renderer(contextlib.nullcontext):
        def __init__(self, model, height, width):
            super().__init__()
            self.shape = height, width, 3

        def update_scene(self, data, camera):
            poses.append(tuple(data.xipos[-1]))

        def render(self):
            return np.full(self.shape, 50 * [*dict.fromkeys(poses)].index(poses[-1]), np.uint8)

    monkeypatch.setattr(mujoco, "Renderer", Renderer)
    arguments = "render InvertedPendulum-v5 --out a.gif --length 3 --backend xla --mjcf"
    command(arguments, gymnasium.make("InvertedPendulum-v5").unwrapped.fullpath)
    with Image.open("a.gif") as gif:
        assert (gif.n_frames, gif.size) == (3, (640, 480))
    assert len(np.unique(poses, axis=0)) == 3
    with pytest.raises(SystemExit, match="has 19 numbers in qpos, and the world has 2"):
        command(arguments, ROOT / "examples" / "dog.xml")
