"""What every built-in environment must do."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest

import jvec
from jvec._cli import main

from helpers import one_id_for_each_class


@pytest.mark.slow
@pytest.mark.parametrize("id", one_id_for_each_class())
def test_the_contract_and_the_pictures(id):
    """The x64 check plays with 64-bit types on, and the others with them off."""
    env = jvec.make(id)
    jvec.testing.check_env(env)

    # The same sizes as check_env's, so that nothing compiles again.
    start = jvec.reset(env, jax.random.key(0), 8)
    later, _ = jvec.rollout(env, jvec.random_policy(env, legal=True), start, 64)
    before, after = jvec.render(env, start), jvec.render(env, later)
    assert (before.dtype, before.shape[2], before.shape) == (np.uint8, 3, after.shape)
    assert (before != after).any()
    jax.clear_caches()  # or the programs of all the environments add up to gigabytes


@pytest.mark.parametrize("id", jvec.list_envs())
def test_unknown_and_impossible_options_are_refused_by_name(id):
    with pytest.raises(TypeError, match="no parameter 'no_such_option'"):
        jvec.make(id, no_such_option=1)
    env = jvec.make(id)
    for field in dataclasses.fields(env):
        value = getattr(env, field.name)
        if type(value) in (int, float) and "seed" not in field.name:
            with pytest.raises((ValueError, TypeError), match=field.name):
                jvec.make(id, **{field.name: -1 if type(value) is int else np.nan})


def test_every_class_is_exported():
    assert {type(jvec.make(id)).__name__ for id in jvec.list_envs()} == set(jvec.envs.__all__)


def test_the_catalogue_page_is_current(capsys):
    main(["list", "--markdown"])
    page = Path(__file__).parents[2] / "docs" / "environments" / "catalogue.md"
    assert page.read_text() == capsys.readouterr().out, "run `make docs`"
