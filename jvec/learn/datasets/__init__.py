"""Whole episodes in NumPy arrays, for offline learning and imitation. They need no learner."""

from jvec.learn.datasets._collect import collect
from jvec.learn.datasets._dataset import Dataset
from jvec.learn.datasets._minari import from_minari, make_env, to_minari
from jvec.learn.datasets._npz import load, save

__all__ = ["Dataset", "collect", "from_minari", "load", "make_env", "save", "to_minari"]
