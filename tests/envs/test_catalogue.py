"""What every built-in environment must do."""

import pytest

import jvec


@pytest.mark.parametrize("id", jvec.list_envs())
def test_check_env(id):
    """The x64 check plays with 64-bit types on, and the others with them off."""
    jvec.testing.check_env(jvec.make(id))
