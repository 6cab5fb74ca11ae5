"""MuJoCo's dynamics for one world, in plain `jax.numpy`."""

from jvec.physics._data import Data
from jvec.physics._files import load, save
from jvec.physics._model import Keyframe, Model
from jvec.physics._picture import render
from jvec.physics._pipeline import forward, step

__all__ = ["Data", "Keyframe", "Model", "forward", "load", "render", "save", "step"]
