"""HalfCheetah-v5."""

from typing import Any, ClassVar

from jvec.envs.mujoco._locomotion import Runner


class HalfCheetah(Runner, kw_only=True):
    """Run on two legs in a vertical plane. Falling over ends nothing."""

    _name = "half_cheetah"
    _gymnasium_file = "half_cheetah.xml"
    _camera: ClassVar[dict[str, Any]] = {"distance": 3.2, "height": 0.55}
    _normal_speeds = True
