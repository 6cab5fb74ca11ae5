"""Swimmer-v5."""

from typing import Any, ClassVar

from jvec.envs.mujoco._locomotion import Runner


class Swimmer(Runner, kw_only=True):
    """Wriggle three links through a thick fluid."""

    _name = "swimmer"
    _gymnasium_file = "swimmer.xml"
    _camera: ClassVar[dict[str, Any]] = {"distance": 5, "elevation": 55}
    _ground_axes = 2

    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-4
