"""Checks for your own environments."""

from jvec.testing._check_env import EnvCheckError, check_env

__all__ = ["EnvCheckError", "check_env"]
