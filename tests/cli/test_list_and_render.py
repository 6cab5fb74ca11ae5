import contextlib
import json

import gymnasium
import mujoco
import numpy as np
import pytest
from PIL import Image

from jvec._cli import main

from manual_runner import ROOT


def test_list_as_text(capsys):
    main(["list", "CartPole-v1"])
    output = capsys.readouterr().out
    assert all(fact in output for fact in ("Balance a pole", "Discrete(2)", "500", "gravity=9.8"))


def test_list_as_json(capsys):
    main(["list", "MPE/simple_spread_v4", "--json"])
    (entry,) = json.loads(capsys.readouterr().out)
    assert (entry["agents"], entry["max_steps"], entry["static_options"]["N"]) == (3, 25, 3)
    assert entry["action_space"] == "Discrete(5, shape=(3,))"


def test_render(tmp_path):
    main(
        [
            "render",
            "Pendulum-v1",
            "--out",
            str(tmp_path / "a.gif"),
            "--worlds",
            "4",
            "--length",
            "5",
        ]
    )
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size) == (5, (516, 516))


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "Taxi-v3"], "Did you mean 'Taxi-v4'"),
        (
            ["render", "Pendulum-v1", "--out", "a.gif", "--worlds", "0"],
            "--worlds must be at least 1",
        ),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments)
