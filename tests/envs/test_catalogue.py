"""What every built-in environment must do."""

import dataclasses
import typing
from pathlib import Path

import jax
import numpy as np
import pytest

import jvec
from jvec._cli import main
from jvec._core.support import limits
from jvec._core.support.node import is_static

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


@pytest.mark.parametrize("id", one_id_for_each_class())
def test_every_integer_has_a_limit_or_a_check(id, monkeypatch):
    """A traced one must fit in int32. A static one is a size, which must fit in memory."""
    monkeypatch.setattr(limits, "available_bytes", lambda devices: 16 * 10**9)
    for field in dataclasses.fields(jvec.make(id)):
        if int in (field.type, *typing.get_args(field.type)) and "seed" not in field.name:
            huge = 2**31 + 1 if field.name == "n_obstacles" or not is_static(field) else 10**9 + 1
            with pytest.raises((ValueError, TypeError, MemoryError), match=field.name):
                jvec.make(id, **{field.name: huge})


def test_a_crowd_is_refused_by_its_memory(monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda devices: 16 * 10**9)
    assert jvec.make("MPE/simple_spread_v4", N=10_000).N == 10_000
    assert jvec.make("MPE/simple_tag_v4", num_obstacles=10**6).num_obstacles == 10**6
    with pytest.raises(MemoryError, match=r"SimpleSpread with N=100,000 needs 1\.2 TB, but 16 GB"):
        jvec.make("MPE/simple_spread_v4", N=np.int32(100_000))


def test_every_class_is_exported():
    assert {type(jvec.make(id)).__name__ for id in jvec.list_envs()} == set(jvec.envs.__all__)


def test_the_catalogue_page_is_current(capsys):
    main(["list", "--markdown"])
    page = Path(__file__).parents[2] / "docs" / "environments" / "catalogue.md"
    assert page.read_text() == capsys.readouterr().out, "run `make docs`"
